"""The contract with Pillow's private API. If it fails after an upgrade, only pillow_adapter.py needs to change."""

import io

import pytest
from PIL import Image, ImageFile

from camu_lib.media.pillow_adapter import seek_without_decoding
from fixtures.image_variants import encode_animation


@pytest.mark.parametrize("format", ["GIF", "TIFF"])
def test_seek_reaches_last_frame_without_decoding(format, monkeypatch):
    content = encode_animation([Image.new("RGB", (8, 8), color) for color in ("red", "green", "blue")], format)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("a frame was decoded"))
    with Image.open(io.BytesIO(content)) as image:
        for frame_index in (1, 2):
            seek_without_decoding(image, frame_index)
        with pytest.raises(EOFError):
            seek_without_decoding(image, 3)
