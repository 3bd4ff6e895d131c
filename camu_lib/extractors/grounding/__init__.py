"""Image tagging and object detection."""
