"""Reads a video's frames at regular times. Audio is not decoded."""

import io
import math
from collections.abc import Iterator

import av
from PIL import Image

from camu_lib.media import limits
from camu_lib.media.frame_selection import compute_sample_interval
from camu_lib.media.reader import RawFrame, Reader
from camu_lib.media.resize import fit_size
from camu_lib.types import RejectedError

# An allowlist, because FFmpeg's playlist formats open other files and URLs.
CONTAINER_OPTIONS = {"format_whitelist": "mov,matroska,avi,flv,ogg,mpeg,mpegts,asf", "protocol_whitelist": "none"}
DECODER_OPTIONS = {"max_pixels": str(4 * limits.MAX_VIDEO_FRAME_PIXELS)}
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders drop the alpha channel
MAX_SAMPLE_PIXELS = 1280 * 720
DECODER_THREAD_COUNT = 2
MAX_TRAILING_SECONDS = 2  # after the last frame, in which only audio plays


def open_container(content: bytes) -> av.container.InputContainer:
    return av.open(io.BytesIO(content), "r", options=DECODER_OPTIONS, container_options=CONTAINER_OPTIONS)


class VideoReader(Reader):
    is_still = False

    def __init__(self, content: bytes, stream_index: int | None = None) -> None:
        self.container = open_container(content)
        streams = [
            item for item in self.container.streams.video if not item.disposition & item.disposition.attached_pic
        ]
        if not (streams := [item for item in streams if stream_index in (None, item.index)]):
            raise RejectedError("not_a_picture", "the content has no video track, and audio is not classified")
        self.stream, self.has_skipped_frames = streams[0], len(streams) > 1
        self.frame_pixels = self.stream.cctx.width * self.stream.cctx.height
        self.duration = (self.container.duration or 0) / av.time_base
        limits.enforce_frame_size((self.stream.cctx.width, self.stream.cctx.height), limits.MAX_VIDEO_FRAME_PIXELS)
        self._enforce_limits(
            self.duration, self.stream.frames or round(self.duration * (self.stream.average_rate or 0))
        )

    def iterate_frames(self, max_pixels: int) -> Iterator[RawFrame]:
        """Yield each frame that is on screen at a multiple of the sample interval, and the last, which stays there."""
        interval, max_pixels = compute_sample_interval(self.duration), min(max_pixels, MAX_SAMPLE_PIXELS)
        previous, previous_seconds, start_seconds = None, 0.0, None
        with self.container:
            for frame_count, frame in enumerate(self._decode_frames(), 1):
                start_seconds = frame.time if start_seconds is None else start_seconds
                seconds = max(round((frame.time or 0) - (start_seconds or 0), 3), 0.0)
                self.frame_pixels = max(self.frame_pixels, frame.width * frame.height)
                self._enforce_limits(seconds, frame_count)  # a header can understate them
                # Without increasing timestamps, the time for which a player shows a frame is unknown.
                is_sampled = math.ceil(previous_seconds / interval) * interval < seconds or seconds <= previous_seconds
                if previous and is_sampled:
                    yield RawFrame(self._render_frame(previous, max_pixels), previous_seconds)
                previous, previous_seconds = frame, seconds
            if previous:
                self.is_partial |= previous_seconds < self.duration - MAX_TRAILING_SECONDS
                yield RawFrame(self._render_frame(previous, max_pixels), previous_seconds)

    def _enforce_limits(self, seconds: float, frame_count: int) -> None:
        limits.enforce_limit(seconds, limits.MAX_VIDEO_SECONDS, "seconds")
        limits.enforce_limit(frame_count, limits.MAX_VIDEO_FRAMES, "frames")
        limits.enforce_limit(frame_count * self.frame_pixels, limits.MAX_VIDEO_PIXELS, "pixels across all frames")

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        decoder = self.stream.cctx
        if "1" in (self.stream.metadata.get("alpha_mode"), self.stream.metadata.get("ALPHA_MODE")):
            decoder = av.CodecContext.create(ALPHA_DECODERS.get(decoder.name, decoder.name), "r")  # type: ignore[assignment]
        decoder.thread_type, decoder.thread_count, decoder.options = "AUTO", DECODER_THREAD_COUNT, dict(DECODER_OPTIONS)
        packet_count = 0
        try:
            for packet in self.container.demux(self.stream):
                packet_count += bool(packet.size)
                self.is_partial |= packet.is_corrupt
                try:
                    frames = decoder.decode(packet)
                except av.FFmpegError:  # a player continues with the next packet
                    self.is_partial = True
                    continue
                for frame in frames:
                    frame.time_base = self.stream.time_base or frame.time_base
                    yield frame
        except av.FFmpegError:
            self.is_partial = self.has_skipped_frames = True
        self.is_partial |= packet_count < self.stream.frames

    def _render_frame(self, frame: av.VideoFrame, max_pixels: int) -> Image.Image:
        display_width = max(1, round(frame.width * (self.stream.sample_aspect_ratio or 1)))
        width, height = fit_size((display_width, frame.height), max_pixels)
        pixel_format = "rgba" if any(component.is_alpha for component in frame.format.components) else "rgb24"
        image = Image.fromarray(frame.to_ndarray(width=width, height=height, format=pixel_format, interpolation="AREA"))
        return image.rotate(frame.rotation, expand=True) if frame.rotation else image
