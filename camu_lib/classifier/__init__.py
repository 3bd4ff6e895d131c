"""The encoders, the caption scorer, the linear path and the fusion head."""
