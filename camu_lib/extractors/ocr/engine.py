"""Extracts a meme's OCR text, and reports whether it also has unreadable text."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

from PIL.Image import Image

from camu_lib.extractors.ocr.image_text import ImageTextReader
from camu_lib.extractors.ocr.network import INT8_CPU_BACKEND, Backend
from camu_lib.extractors.ocr.timeline import select_text_frames
from camu_lib.media.decode import Meme, decoder
from camu_lib.types import MAX_TEXT_LENGTH, OcrResult, RejectedError, Rejection
from camu_lib.utils.cpu import get_thread_count, map_in_threads

MAX_OCR_PIXELS = 4096**2
MAX_READ_FRAMES = 120
GPU_THREAD_COUNT = 16

type TimedResult = tuple[OcrResult, float | None]


class OcrEngine:
    def __init__(
        self, scripts: Sequence[str] = (), language_files: Sequence[Path] = (), backend: Backend = INT8_CPU_BACKEND
    ) -> None:
        self.reader = ImageTextReader(scripts, language_files, backend)
        # On a GPU, threads mostly wait, and their requests form its batches.
        self._thread_count = get_thread_count() if backend.device == "cpu" else GPU_THREAD_COUNT

    def __call__(self, memes: Sequence[Meme]) -> list[OcrResult | Rejection]:
        """Threads divide the still images, and then the frames of each other meme."""
        stills = [meme for meme in memes if not meme.frames.timeline]
        stills.sort(key=lambda meme: -meme.image.width * meme.image.height)  # so that no thread finishes far later
        results = dict(zip(stills, map_in_threads(self._read_still, stills, self._thread_count), strict=True))
        return [results[meme] if meme in results else self._read_timeline(meme) for meme in memes]

    def recognize_image(self, image: Image) -> OcrResult:
        return self.reader.recognize_image(image)

    def _read_still(self, meme: Meme) -> OcrResult | Rejection:
        try:
            frames = decoder.decode_frames(meme.content, MAX_OCR_PIXELS) if meme.frames.is_downscaled else meme.frames
        except RejectedError as error:
            return error.rejection
        results = list(map(self.recognize_image, frames.images))
        result = results[0] if len(results) == 1 else _merge_results([(item, None) for item in results])
        return _mark_omissions(result._replace(boxes=results[frames.primary_index].boxes), meme)

    def _read_timeline(self, meme: Meme) -> OcrResult:
        selected = select_text_frames(self.reader.detector, meme.frames.timeline)
        results: list[TimedResult] = []
        for frames in batched(selected[:MAX_READ_FRAMES], 2 * get_thread_count(), strict=False):
            results += map_in_threads(
                lambda frame: (self.recognize_image(frame.decode_image()), frame.seconds), frames, self._thread_count
            )
            if sum(len(result.text) for result, _ in results) > MAX_TEXT_LENGTH:
                break
        return _mark_omissions(_merge_results(results), meme, is_incomplete=len(results) < len(selected))


def _merge_results(results: Sequence[TimedResult]) -> OcrResult:
    """Each frame's new lines form a passage, so a line that persists across frames appears once."""
    seen_lines: set[str] = set()
    passages: list[tuple[str, float | None]] = []
    for result, seconds in results:
        lines = result.text.split("\n")
        new_text = "\n".join(line for line in lines if line not in seen_lines)
        passages += [(passage.strip(), seconds) for passage in new_text.split("\n\n") if passage.strip()]
        seen_lines.update(filter(None, lines))
    return OcrResult(
        "\n\n".join(passage for passage, _ in passages),
        max((result.boxes for result, _ in results), key=len, default=()),
        unreadable=any(result.unreadable for result, _ in results),
        partial=any(result.partial for result, _ in results),
        passage_seconds=tuple(seconds for _, seconds in passages if seconds is not None),
    )


def _mark_omissions(result: OcrResult, meme: Meme, *, is_incomplete: bool = False) -> OcrResult:
    """What a viewer can see and OCR has not read counts as unreadable."""
    is_incomplete |= meme.frames.has_skipped_frames or len(result.text) > MAX_TEXT_LENGTH
    return result._replace(
        text=result.text[:MAX_TEXT_LENGTH],
        unreadable=result.unreadable or is_incomplete,
        partial=result.partial or is_incomplete or meme.frames.is_partial,
    )
