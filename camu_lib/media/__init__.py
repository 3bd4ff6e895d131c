"""Image decoding, frame selection, resizing and border cropping."""
