"""The interface of a reader, which decodes one family of formats."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from PIL.Image import Image

MAX_DECODED_PIXELS = 2048**2  # only OCR uses more, and only for a still image


class RawFrame(NamedTuple):
    image: Image  # RGB or RGBA, upright, and in sRGB
    seconds: float | None = None  # from the start of an animation or a video


class Reader(ABC):
    """The constructor parses the header, and raises RejectedError if that exceeds a limit."""

    frame_pixels: int  # before any downscaling
    is_still: bool
    is_partial = False  # set during the iteration, if part of the content is missing or corrupt
    has_skipped_frames = False  # a viewer can see frames that `iterate_frames` omits

    @abstractmethod
    def iterate_frames(self, max_pixels: int) -> Iterator[RawFrame]:
        """Yield the frames in display order, each downscaled to `max_pixels`."""
