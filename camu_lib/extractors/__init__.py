"""The stages that extract evidence from a meme: OCR text, tags, boxes and captions."""
