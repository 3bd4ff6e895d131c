"""Extracts the text of one image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL.Image import Image

from camu_lib.extractors.ocr.distorted_lines import has_unread_remnants, read_distorted_lines
from camu_lib.extractors.ocr.geometry import VERTICAL_ASPECT_RATIO, Corners, Pixels, crop_line, measure_sides
from camu_lib.extractors.ocr.homoglyphs import may_be_other_script
from camu_lib.extractors.ocr.layout import estimate_text_angle, group_passages
from camu_lib.extractors.ocr.legibility import MIN_LEGIBLE_CONFIDENCE, is_texture, is_unreadable
from camu_lib.extractors.ocr.line_detector import LineDetector
from camu_lib.extractors.ocr.line_reader import LineReader, Recognizer, TextLine
from camu_lib.extractors.ocr.network import Backend, create_network, load_model
from camu_lib.extractors.ocr.rapidocr_adapter import DETECTOR_FILE_NAME, RECOGNIZER_FILE_NAME, get_bundled_model_path
from camu_lib.extractors.ocr.recognizer import HIGH_CONFIDENCE, LineRecognizer, RecognizedLine, locate_recognizer
from camu_lib.extractors.ocr.tesseract_recognizer import TesseractRecognizer
from camu_lib.types import MAX_TEXT_LENGTH, OcrResult

MAX_LINE_COUNT = 2_000
CHARACTERS_PER_LINE_HEIGHT = 2  # in a typical font
SAMPLED_TEXT_LENGTH = 4_000  # the characters that are read if the text exceeds a limit
MIN_LINE_CONFIDENCE = 0.5
# By character count. An eye or a pebble is recognized as one or two characters, with moderate confidence.
MIN_SHORT_LINE_CONFIDENCE = {1: 0.97, 2: HIGH_CONFIDENCE}
MIN_ROTATED_LENGTH_RATIO = 0.9  # the text length after rotating the image, relative to the length before


class ImageTextReader:
    """Thread-safe."""

    def __init__(self, scripts: Sequence[str], language_files: Sequence[Path], backend: Backend) -> None:
        # In int8, the detector finds lines in textures, which then count as unreadable text.
        detector_model = load_model(get_bundled_model_path(DETECTOR_FILE_NAME))
        self.detector = LineDetector(create_network(detector_model, backend._replace(use_int8=False)))
        self.recognizer = LineRecognizer(get_bundled_model_path(RECOGNIZER_FILE_NAME), backend)
        others: list[Recognizer] = [LineRecognizer(locate_recognizer(script)) for script in scripts]
        self._line_reader = LineReader(self.recognizer, [*others, *map(TesseractRecognizer, language_files)])

    def recognize_image(self, image: Image) -> OcrResult:
        pixels = np.asarray(image)[..., ::-1]
        result, angle = self._recognize_pixels(pixels)
        if result.partial or not (quarter_turns := round(angle / (np.pi / 2)) % 4):
            return result
        # The detector misses some vertical words, and "NO" upside down is recognized as "ON".
        rotated_result, _ = self._recognize_pixels(np.rot90(pixels, quarter_turns))
        if len(rotated_result.text) < MIN_ROTATED_LENGTH_RATIO * len(result.text):  # as with vertical Chinese
            return result
        boxes = rotated_result.boxes
        for _ in range(quarter_turns):
            boxes = tuple((1 - bottom, left, 1 - top, right) for left, top, right, bottom in boxes)
        return rotated_result._replace(boxes=boxes)

    def _recognize_pixels(self, pixels: Pixels) -> tuple[OcrResult, float]:
        """Return the result and the text angle."""
        pixels, size = np.ascontiguousarray(pixels), np.array(pixels.shape[1::-1])
        lines, is_partial = self._read_lines(pixels)
        lines = [
            line
            for line in lines
            if not is_texture(line.result, line.crop, (np.ptp(line.corners, axis=0) / size).max() > 0.95)
        ]
        confident_lines = [line for line in lines if _is_confident(line.result)]
        passages, angle = _arrange_lines(confident_lines)
        text = "\n\n".join("\n".join(line.result.text for line in passage) for passage in passages)
        relative_corners = [(line.corners / size).clip(0, 1).round(4) for passage in passages for line in passage]
        boxes = tuple((*corners.min(0).tolist(), *corners.max(0).tolist()) for corners in relative_corners)
        unreadable = is_unreadable([(line.result, line.crop) for line in lines]) or may_be_other_script(text)
        unreadable |= is_partial or self._line_reader.has_doubtful_script(lines) or has_unread_remnants(confident_lines)
        return OcrResult(text, boxes, unreadable, is_partial), angle

    def _read_lines(self, pixels: Pixels) -> tuple[list[TextLine], bool]:
        """Return the lines, and whether others were omitted."""
        cache: dict[bytes, TextLine] = {}  # the line detector requests some lines too

        def read_lines(corners: Corners) -> list[TextLine]:
            unread = [item for item in corners if item.tobytes() not in cache]
            crops = [crop_line(pixels, item) for item in unread]
            for item, crop, result in zip(unread, crops, self.recognizer.recognize_lines(crops), strict=True):
                cache[item.tobytes()] = TextLine(item, crop, result, self._line_reader.default_reading)
            return [cache[item.tobytes()] for item in corners]

        all_corners, irregular_regions = self.detector.detect_lines(
            pixels, lambda corners: [line.result.is_legible(HIGH_CONFIDENCE) for line in read_lines(corners)]
        )
        lines = read_lines(_sample_lines(all_corners))
        if not (is_partial := len(lines) < len(all_corners)):
            lines = read_distorted_lines(self._line_reader, pixels, lines, irregular_regions)
        self._line_reader.correct_lines([line for line in lines if line.anchor is None])
        return lines, is_partial


def _sample_lines(corners: Corners) -> Corners:
    """Past a limit, keep the lines that stand out: the largest, and among equals the first and the last."""
    sides = measure_sides(corners)
    lengths = CHARACTERS_PER_LINE_HEIGHT * sides.max(1) / sides.min(1)
    if len(corners) <= MAX_LINE_COUNT and lengths.sum() <= MAX_TEXT_LENGTH:
        return corners
    is_large = sides.min(1) > 1.2 * np.median(sides.min(1))
    is_short = lengths < np.median(lengths) / 2
    center_y = corners[..., 1].mean(1)
    order = np.lexsort((-np.abs(center_y - np.median(center_y)), ~is_short, ~is_large))
    return corners[order[lengths[order].cumsum() <= SAMPLED_TEXT_LENGTH]]


def _arrange_lines(lines: Sequence[TextLine]) -> tuple[list[list[TextLine]], float]:
    """Return the passages in reading order, and the text angle. Mirrored text is arranged as its mirror image."""
    corners = np.array([line.corners if line.anchor is None else line.anchor for line in lines]).reshape(-1, 4, 2)
    sides, steps = measure_sides(corners), np.array([line.reading[1:] for line in lines]).reshape(-1, 2)
    is_vertical = sides[:, 1] >= VERTICAL_ASPECT_RATIO * sides[:, 0]
    directions = (np.where(is_vertical[:, None], corners[:, 3], corners[:, 1]) - corners[:, 0]) * steps[:, :1]
    is_legible = [line.result.is_legible(MIN_LEGIBLE_CONFIDENCE) for line in lines]
    if is_mirrored := bool(steps.prod(1) @ sides.max(1) < 0):
        corners, directions = corners * (-1, 1), directions * (-1, 1)
    angle = estimate_text_angle(directions[is_legible].reshape(-1, 2))
    passages = [[lines[index] for index in passage] for passage in group_passages(corners, angle)]
    return passages, 0 if is_mirrored else angle


def _is_confident(line: RecognizedLine) -> bool:
    return line.confidence >= MIN_SHORT_LINE_CONFIDENCE.get(line.character_count, MIN_LINE_CONFIDENCE)
