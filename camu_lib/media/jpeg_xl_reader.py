"""Reads JPEG XL, which Pillow does not decode."""

from collections.abc import Iterator

import imagecodecs
import numpy as np
from PIL import Image

from camu_lib.media import limits
from camu_lib.media.color import render_colors
from camu_lib.media.reader import RawFrame, Reader
from camu_lib.media.resize import downscale_image

MAX_TOTAL_PIXELS = 50_000_000  # the decoder returns all frames at once, and can use 16 bytes for a pixel
MAX_SAMPLES = 4 * MAX_TOTAL_PIXELS


class JpegXlReader(Reader):
    def __init__(self, content: bytes) -> None:
        self.content, self.info = content, imagecodecs.jpegxl_info(content)
        self.is_still = self.info["frames"] == 1
        height, width = self.info["shape"][not self.is_still :][:2]
        self.frame_pixels = width * height
        limits.enforce_frame_size((width, height))
        limits.enforce_limit(self.info["frames"], limits.MAX_FRAMES, "frames")
        limits.enforce_limit(self.info["frames"] * self.frame_pixels, MAX_TOTAL_PIXELS, "pixels in JPEG XL")
        limits.enforce_limit(np.prod(self.info["shape"], dtype=float), MAX_SAMPLES, "samples in JPEG XL")

    def iterate_frames(self, max_pixels: int) -> Iterator[RawFrame]:
        frames = imagecodecs.jpegxl_decode(self.content, planar=False, hasalpha=True)
        channel_count = 2 if self.info["colorspace"] == imagecodecs.JPEGXL.COLOR_SPACE.GRAY else 4
        scale = 255 if frames.dtype.kind == "f" else 255 / (2 ** self.info["bitspersample"] - 1)
        for frame in [frames] if self.is_still else frames:
            pixels = frame[..., :channel_count]
            pixels = pixels if scale == 1 else (pixels * np.float32(scale)).clip(0, 255).astype(np.uint8)
            image = downscale_image(Image.fromarray(pixels).convert("RGBA"), max_pixels)
            yield from map(RawFrame, render_colors(image, {"icc_profile": self.info["iccprofile"]}))
