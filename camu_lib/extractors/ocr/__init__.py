"""Text detection and recognition."""
