"""Decodes an object's bytes as a viewer would display them. The format is detected from the content, not the name."""

import io
import threading
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import NamedTuple

from PIL import Image, UnidentifiedImageError

from camu_lib.media import limits
from camu_lib.media.color import composite_alpha
from camu_lib.media.frame_selection import (
    MAX_KEY_FRAMES,
    MAX_TIMELINE_FRAMES,
    EdgeMap,
    compute_edge_map,
    has_novel_edges,
    sample_frames,
    select_key_frames,
)
from camu_lib.media.image_reader import ImageReader
from camu_lib.media.pillow_adapter import ignore_damage
from camu_lib.media.reader import MAX_DECODED_PIXELS, RawFrame, Reader
from camu_lib.media.resize import downscale_image
from camu_lib.types import RejectedError, summarize_error
from camu_lib.utils.file_signatures import find_browser_media_type, identify_media

MAX_CONCURRENT_DECODE_PIXELS = 30_000_000  # larger images are decoded one at a time
_large_image_lock = threading.Lock()


class TimedFrame(NamedTuple):
    """A frame of an animation or a video. It is compressed, so that hundreds fit in memory."""

    jpeg: bytes
    seconds: float | None  # None for a page of a TIFF file

    def decode_image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg)).convert("RGB")


class Frames(NamedTuple):
    """Upright RGB images. Most memes have one."""

    images: list[Image.Image]  # the key frames in display order, or a still image on each background
    primary_index: int  # of the image with the most edges
    is_downscaled: bool = False
    timeline: tuple[TimedFrame, ...] = ()  # the frames to search for text; empty for a still image
    is_partial: bool = False  # part of the content is missing or corrupt
    has_skipped_frames: bool = False  # a viewer can see frames that the timeline does not represent

    @property
    def primary_image(self) -> Image.Image:
        return self.images[self.primary_index]


def decode_frames(content: bytes, max_pixels: int = MAX_DECODED_PIXELS) -> Frames:
    """Decode in this process, which must be a worker. Key frames are downscaled to `max_pixels` in total."""
    if not content:
        raise RejectedError("empty", "the file has no bytes")
    try:
        return _decode_media(content, max_pixels)
    except RejectedError:
        raise
    except Image.DecompressionBombError as error:
        raise limits.build_limit_error(limits.MAX_CAMERA_PIXELS, "pixels") from error
    except Exception as error:  # decoders raise many exception types on corrupt data
        is_unidentified = isinstance(error, UnidentifiedImageError)  # its message has a memory address
        detail = "the header is corrupt" if is_unidentified else summarize_error(error)
        raise RejectedError("damaged", detail, may_be_viewable=True) from error


def _decode_media(content: bytes, max_pixels: int) -> Frames:
    match identify_media(content):
        case "video":
            from camu_lib.media.video_reader import VideoReader

            return _read_frames(VideoReader(content), max_pixels)
        case "jpeg_xl":
            from camu_lib.media.jpeg_xl_reader import JpegXlReader

            return _read_frames(JpegXlReader(content), max_pixels)
    try:
        return _read_frames(ImageReader(content), max_pixels)
    except RejectedError, MemoryError:
        raise
    except Exception:
        pass  # the retry is outside the handler, whose traceback holds the first attempt's pixels
    if find_browser_media_type(content) == "image/avif":
        from camu_lib.media.avif_reader import AvifReader

        return _read_frames(AvifReader(content), max_pixels)
    with ignore_damage():
        return _read_frames(ImageReader(content, is_damaged=True), max_pixels)


def _read_frames(reader: Reader, max_pixels: int) -> Frames:
    with _large_image_lock if reader.frame_pixels > MAX_CONCURRENT_DECODE_PIXELS else nullcontext():
        frames = (_read_still if reader.is_still else _read_sequence)(reader, max_pixels)
    if reader.is_partial and all(low == high for low, high in [frames.primary_image.convert("L").getextrema()]):
        raise ValueError("no pixel could be decoded")
    has_skipped_frames = frames.has_skipped_frames or reader.has_skipped_frames
    return frames._replace(is_partial=reader.is_partial or has_skipped_frames, has_skipped_frames=has_skipped_frames)


def _composite_frames(frames: Iterable[RawFrame]) -> Iterator[RawFrame]:
    return (RawFrame(image, frame.seconds) for frame in frames for image in composite_alpha(frame.image))


def _read_still(reader: Reader, max_pixels: int) -> Frames:
    images = [frame.image for frame in _composite_frames(reader.iterate_frames(max_pixels))]
    indices = select_key_frames(list(map(compute_edge_map, images))) if len(images) > 1 else [0]
    key_images = [images[index] for index in sorted(indices)]
    return Frames(key_images, sorted(indices).index(indices[0]), reader.frame_pixels > max_pixels)


def _read_sequence(reader: Reader, max_pixels: int) -> Frames:
    frames, edge_maps, total_bytes = list[TimedFrame](), list[EdgeMap](), 0
    for image, seconds in _composite_frames(reader.iterate_frames(MAX_DECODED_PIXELS)):
        edge_map = compute_edge_map(image)
        if not edge_maps or has_novel_edges(edge_map, edge_maps[-1]):
            image.save(buffer := io.BytesIO(), "JPEG", quality=90, subsampling=0, comment=b"")
            frames.append(TimedFrame(buffer.getvalue(), seconds))
            edge_maps.append(edge_map)
            total_bytes += buffer.tell() + edge_map.nbytes
            limits.enforce_limit(total_bytes, limits.MAX_TIMELINE_BYTES, "bytes of distinct frames")
    if not frames:
        raise ValueError("no frame could be decoded")
    indices = select_key_frames(edge_maps)
    images = [downscale_image(frames[index].decode_image(), max_pixels // len(indices)) for index in sorted(indices)]
    # Fewer key frames than the maximum have every edge of the other frames.
    samples = sample_frames([frame.seconds for frame in frames]) if len(indices) == MAX_KEY_FRAMES else []
    timeline = tuple(frames[index] for index in sorted({*indices, *samples[:MAX_TIMELINE_FRAMES]}))
    primary_index = sorted(indices).index(indices[0])
    return Frames(images, primary_index, timeline=timeline, has_skipped_frames=len(samples) > MAX_TIMELINE_FRAMES)
