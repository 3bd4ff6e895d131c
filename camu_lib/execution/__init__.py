"""The Stage interface, its executors, devices and pretrained weights."""
