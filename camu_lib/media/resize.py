"""Downscales images to a maximum pixel count."""

import io
import math

from PIL import Image


def fit_size(size: tuple[int, int], max_pixels: int) -> tuple[int, int]:
    """Limit the area, not the longer side, so that a long screenshot stays legible."""
    scale = min(1.0, math.sqrt(max_pixels / (size[0] * size[1])))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def downscale_image(image: Image.Image, max_pixels: int) -> Image.Image:
    size = fit_size(image.size, max_pixels)
    return image if size == image.size else image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)


def encode_upload(image: Image.Image, max_pixels: int) -> bytes:
    """Return a JPEG for another service. It has none of the original's metadata."""
    downscale_image(image, max_pixels).save(buffer := io.BytesIO(), "JPEG", quality=90, comment=b"", xmp=b"")
    return buffer.getvalue()
