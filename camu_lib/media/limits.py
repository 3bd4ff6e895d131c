"""The limits on an upload's size. A reader checks them against the header, and again as it decodes."""

from camu_lib.types import RejectedError

MAX_PIXELS, MAX_SIDE = 120_000_000, 65_535
MAX_CAMERA_PIXELS = 210_000_000  # in JPEG and HEIC, which have one opaque frame and need less memory
MAX_FRAMES, MAX_ANIMATED_PIXELS = 10_000, 1_000_000_000
MAX_VIDEO_SECONDS, MAX_VIDEO_FRAMES = 360, 45_000
MAX_VIDEO_FRAME_PIXELS, MAX_VIDEO_PIXELS = 4096**2, 12_000_000_000
MAX_TIMELINE_BYTES = 256 * 2**20


def enforce_limit(value: float, maximum: int, unit: str) -> None:
    if value > maximum:
        raise build_limit_error(maximum, unit)


def enforce_frame_size(size: tuple[int, int], max_pixels: int = MAX_PIXELS) -> None:
    enforce_limit(size[0] * size[1], max_pixels, "pixels")
    enforce_limit(max(size), MAX_SIDE, "pixels per side")


def enforce_animation_size(frame_count: int, total_pixels: int) -> None:
    enforce_limit(frame_count, MAX_FRAMES, "frames")
    enforce_limit(total_pixels, MAX_ANIMATED_PIXELS, "pixels across all frames")


def build_limit_error(maximum: int, unit: str) -> RejectedError:
    return RejectedError("too_large", f"the upload exceeds the limit of {maximum:,} {unit}", may_be_viewable=True)
