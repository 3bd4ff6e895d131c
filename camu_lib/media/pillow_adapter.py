"""The only use of Pillow's private API and global settings, which any release may change."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from PIL import Image, ImageFile
from PIL.GifImagePlugin import GifImageFile

from camu_lib.media.limits import MAX_CAMERA_PIXELS

_is_lenient = ContextVar("is_lenient", default=False)


class _LeniencyFlag:
    """Pillow's flag is global, but only the thread that retries a damaged file may ignore errors."""

    def __init__(self, default: bool) -> None:
        self.default = default

    def __bool__(self) -> bool:
        return _is_lenient.get() or self.default


ImageFile.LOAD_TRUNCATED_IMAGES = _LeniencyFlag(ImageFile.LOAD_TRUNCATED_IMAGES)  # type: ignore[assignment]
if Image.MAX_IMAGE_PIXELS:  # Pillow refuses an image of twice this size
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_CAMERA_PIXELS // 2)


@contextmanager
def ignore_damage() -> Iterator[None]:
    """Decode truncated data, and skip corrupt or oversized metadata, as browsers do."""
    with _is_lenient.set(True):
        yield


def seek_without_decoding(image: Image.Image, frame_index: int) -> None:
    """Advance to the next frame, whose index is `frame_index`. Raise EOFError if it does not exist."""
    if isinstance(image, GifImageFile):
        image._seek(frame_index, update_image=False)  # the public `seek` decodes the previous frame
    else:
        image.seek(frame_index)
