"""Reads the formats that Pillow decodes."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image

from camu_lib.media import limits
from camu_lib.media.color import convert_to_8_bit, render_colors
from camu_lib.media.pillow_adapter import seek_without_decoding
from camu_lib.media.reader import RawFrame, Reader
from camu_lib.media.resize import downscale_image, fit_size
from camu_lib.types import RejectedError

# An allowlist, because some of Pillow's other plugins run external programs.
PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "BMP", "TIFF", "ICO", "CUR")
CAMERA_FORMATS = ("JPEG", "MPO", "HEIF")  # their other frames are previews and depth maps, which no viewer shows
MIN_FRAME_MILLISECONDS, DEFAULT_FRAME_MILLISECONDS = 11, 100  # browsers show a shorter frame for the default time
MAX_WEBP_PADDING_FACTOR = 10
TRANSPOSE_BY_EXIF_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pi_heif.register_heif_opener()
logging.getLogger("PIL").addHandler(logging.NullHandler())  # it logs some errors that it also raises
warnings.filterwarnings("ignore", module=r"PIL\.")  # about corrupt metadata, and about sizes within the limits


class ImageReader(Reader):
    def __init__(self, content: bytes, *, is_damaged: bool = False) -> None:
        """With `is_damaged`, an error after the first frame ends the animation."""
        self.content = _pad_truncated_webp(content) if is_damaged else content
        self.is_partial = is_damaged
        with self._open_image() as image:
            _enforce_frame_size(image)
            self.frame_pixels, self.frame_count = image.width * image.height, self._count_frames(image)
        self.is_still = self.frame_count == 1
        limits.enforce_animation_size(self.frame_count, self.frame_count * self.frame_pixels)

    def iterate_frames(self, max_pixels: int) -> Iterator[RawFrame]:
        with self._open_image() as image:
            total_pixels, milliseconds = 0, 0.0
            for frame_index in range(self.frame_count):
                try:
                    if frame_index:  # a HEIC file opens at its primary image, whose index may not be 0
                        image.seek(frame_index)
                    _enforce_frame_size(image)  # a later frame can be larger than the first
                    total_pixels += image.width * image.height
                    limits.enforce_animation_size(frame_index + 1, total_pixels)
                    renderings = self._render_frame(image, max_pixels)
                except Exception as error:  # decoders raise many exception types on corrupt data
                    if isinstance(error, RejectedError) or not (self.is_partial and frame_index):
                        raise
                    self.has_skipped_frames = frame_index < self.frame_count - 1  # a browser may be more lenient
                    return
                seconds = None if self.is_still or image.format == "TIFF" else milliseconds / 1000
                yield from (RawFrame(rendering, seconds) for rendering in renderings)
                duration = image.info.get("duration") or 0
                milliseconds += duration if duration >= MIN_FRAME_MILLISECONDS else DEFAULT_FRAME_MILLISECONDS

    def _open_image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.content), formats=PILLOW_FORMATS)

    def _count_frames(self, image: Image.Image) -> int:
        """Parse only the headers."""
        if image.format not in ("GIF", "TIFF"):
            return 1 if image.format in CAMERA_FORMATS else getattr(image, "n_frames", 1)
        # These formats store no frame count, and `n_frames` would iterate over millions of frames.
        for frame_index in range(1, limits.MAX_FRAMES + 1):
            try:
                seek_without_decoding(image, frame_index)
            except Exception as error:
                if not (isinstance(error, EOFError) or self.is_partial):
                    raise
                return frame_index
        return limits.MAX_FRAMES + 1

    def _render_frame(self, frame: Image.Image, max_pixels: int) -> list[Image.Image]:
        if frame.format == "HEIF":
            image = _decode_heif(self.content, max_pixels)
        else:
            frame.draft(None, fit_size(frame.size, max_pixels))
            frame.load()
            mode = "RGBA" if frame.has_transparency_data else "CMYK" if frame.mode == "CMYK" else "RGB"
            image = convert_to_8_bit(frame)
            image = downscale_image(image if image.mode == mode else image.convert(mode), max_pixels)
            image = image.copy() if image is frame else image  # the next frame overwrites this buffer
            image = _apply_orientation(image, frame)
        return render_colors(image, frame.info)


def _enforce_frame_size(frame: Image.Image) -> None:
    is_photograph = frame.format in CAMERA_FORMATS and frame.mode == "RGB" and not frame.info.get("progressive")
    limits.enforce_frame_size(frame.size, limits.MAX_CAMERA_PIXELS if is_photograph else limits.MAX_PIXELS)


def _apply_orientation(image: Image.Image, frame: Image.Image) -> Image.Image:
    """Browsers ignore the orientation of a WebP file, and any in XMP, which `Image.getexif` would read."""
    if frame.format == "WEBP":
        return image
    with suppress(Exception):  # they also ignore corrupt EXIF metadata
        (exif := Image.Exif()).load(frame.info["exif"])
        return image.transpose(TRANSPOSE_BY_EXIF_ORIENTATION[exif[ExifTags.Base.Orientation]])
    return image


def _decode_heif(content: bytes, max_pixels: int) -> Image.Image:
    """Pillow's plugin would copy the pixels at full size, which takes 0.8 GB more for 200 million of them."""
    pixels = np.asarray(file := pi_heif.open_heif(io.BytesIO(content)))
    image = Image.fromarray(cv2.resize(pixels, fit_size(file.size, max_pixels), interpolation=cv2.INTER_AREA))
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _pad_truncated_webp(content: bytes) -> bytes:
    """Pillow refuses a WebP file that is shorter than its header states, while browsers show the part that arrived."""
    stated_size = int.from_bytes(content[4:8], "little") + 8
    is_truncated = content[8:12] == b"WEBP" and stated_size < MAX_WEBP_PADDING_FACTOR * len(content)
    return content.ljust(stated_size, b"\0") if is_truncated else content
