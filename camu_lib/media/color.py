"""Converts decoded pixels to the colors that a browser displays."""

import io
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageCms

DISPLAY_GAMMA = 2.2
# The mean change of a pixel, of 255. A camera's profile stays far below it, and one that hides content is above it.
MIN_CONCEALING_DIFFERENCE = 16


def convert_to_8_bit(frame: Image.Image) -> Image.Image:
    """Rescale the values, which `Image.convert` would clip."""
    if frame.mode.startswith("I;16"):
        values = np.asarray(frame)
        gray = Image.fromarray((values >> 8).astype(np.uint8))
        if "transparency" in frame.info:
            gray.putalpha(Image.fromarray(values != frame.info["transparency"]))
        return gray
    if frame.mode in ("I", "F"):  # these modes have no defined range
        values = np.nan_to_num(np.asarray(frame, np.float32), posinf=0).clip(0)
        return Image.fromarray((values / max(float(values.max()), 1e-9) * 255).astype(np.uint8))
    return frame


def render_colors(image: Image.Image, info: Mapping[Any, Any]) -> list[Image.Image]:
    """Apply the ICC profile or the PNG gamma in `info` to an RGB, RGBA or CMYK image.

    If that changes it much, also return it unmanaged, as it appears wherever a platform strips the metadata.
    """
    managed = unmanaged = image.convert("RGB") if image.mode == "CMYK" else image
    if profile := info.get("icc_profile"):
        with suppress(ImageCms.PyCMSError, OSError):  # browsers ignore a corrupt profile
            managed = _apply_profile(image, profile)
    elif (gamma := info.get("gamma")) and "srgb" not in info:
        curve = (np.linspace(0, 1, 256) ** (1 / (gamma * DISPLAY_GAMMA)) * 255).round().astype(int).tolist()
        managed = image.point(curve * 3 + list(range(256)) * (image.mode == "RGBA"))
    if managed is unmanaged or image.mode == "CMYK":
        return [managed]
    if image.mode == "RGBA":
        managed.putalpha(image.getchannel("A"))
    first, second = (np.asarray(item.resize((64, 64), Image.Resampling.NEAREST), int) for item in (managed, image))
    return [managed, image] if np.abs(first - second).mean() > MIN_CONCEALING_DIFFERENCE else [managed]


def composite_alpha(image: Image.Image) -> Iterator[Image.Image]:
    """Composite onto white and onto black, because each background can hide text that the other reveals."""
    if image.mode == "RGB" or (alpha := image.getchannel("A")).getextrema() == (255, 255):
        yield image if image.mode == "RGB" else image.convert("RGB")
        return
    for color in ("white", "black"):
        background = Image.new("RGB", image.size, color)
        background.paste(image, mask=alpha)
        yield background


def _apply_profile(image: Image.Image, profile: bytes) -> Image.Image:
    transform = _build_transform(profile)
    return transform.apply(image.convert(transform.input_mode)) if transform else image


@lru_cache(maxsize=16)
def _build_transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """Return None for a profile that is equivalent to sRGB, as most are."""
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    mode = {"GRAY": "L", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip(), "RGB")
    transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    probe = Image.fromarray(np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8))
    is_identity = mode == "RGB" and np.abs(np.asarray(transform.apply(probe), int) - np.asarray(probe)).max() <= 3
    return None if is_identity else transform
