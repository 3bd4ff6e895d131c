"""Reads an AVIF file whose container libavif refuses, as it does for some early encoders' files with alpha."""

from collections.abc import Iterator

from camu_lib.media.reader import RawFrame, Reader
from camu_lib.media.video_reader import VideoReader, open_container


class AvifReader(Reader):
    is_partial = True

    def __init__(self, content: bytes) -> None:
        with open_container(content) as container:
            frame_count = max(stream.frames for stream in container.streams.video)
            streams = [stream for stream in container.streams.video if stream.frames == frame_count]
            streams.sort(key=lambda stream: "gray" in str(stream.cctx.pix_fmt))  # the color precedes the alpha
            self._readers = [VideoReader(content, stream.index) for stream in streams[:2]]
        self.is_still, self.frame_pixels = frame_count <= 1, self._readers[0].frame_pixels
        self.has_skipped_frames = len(streams) > 2  # the tiles of a grid

    def iterate_frames(self, max_pixels: int) -> Iterator[RawFrame]:
        for color, *alphas in zip(*(reader.iterate_frames(max_pixels) for reader in self._readers), strict=True):
            for alpha in alphas:
                color.image.putalpha(alpha.image.convert("L").resize(color.image.size))
            yield color
