"""Recognizes an image's lines, whatever their orientation or script."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from camu_lib.extractors.ocr.geometry import Corners, Pixels
from camu_lib.extractors.ocr.homoglyphs import may_be_other_script
from camu_lib.extractors.ocr.legibility import MIN_LEGIBLE_CONFIDENCE, is_texture
from camu_lib.extractors.ocr.recognizer import HIGH_CONFIDENCE, RecognizedLine

MIN_FLIPPED_CONFIDENCE = 0.95
MAX_FAILED_PROBES = 2  # lines of one image on which every reading is tried
MIN_PROBE_HEIGHT = 14  # pixels; a smaller line is illegible because of its size
MIN_PROBE_FRACTION, MIN_PROBE_ASPECT_RATIO = 0.3, 4  # of the area of all lines, unless the line is this long
MIN_OTHER_SCRIPT_LETTERS = 4  # distinct ones; any recognizer finds a few in noise


class Recognizer(Protocol):
    def recognize_line(self, crop: Pixels) -> RecognizedLine: ...


class Reading(NamedTuple):
    """One way to read a crop. A step of -1 reverses that axis."""

    recognizer: Recognizer
    x_step: int = 1
    y_step: int = 1

    def recognize_line(self, crop: Pixels) -> RecognizedLine:
        return self.recognizer.recognize_line(np.ascontiguousarray(crop[:: self.y_step, :: self.x_step]))


@dataclass
class TextLine:
    corners: Corners
    crop: Pixels
    result: RecognizedLine
    reading: Reading
    anchor: Corners | None = None  # of a straightened line: its position in the reading order


class LineReader:
    def __init__(self, bundled_recognizer: Recognizer, script_recognizers: Sequence[Recognizer]) -> None:
        self.default_reading = Reading(bundled_recognizer)
        self._flips = [Reading(bundled_recognizer, *steps) for steps in ((-1, -1), (-1, 1), (1, -1))]
        self._scripts = [Reading(recognizer) for recognizer in script_recognizers]

    def read_line(self, corners: Corners, crop: Pixels) -> TextLine:
        return TextLine(corners, crop, self.default_reading.recognize_line(crop), self.default_reading)

    def correct_lines(self, lines: Sequence[TextLine]) -> None:
        """Find the orientation or script of the largest doubtful lines, and apply only that reading to the others."""
        has_homoglyphs = may_be_other_script(" ".join(line.result.text for line in lines))
        found_readings, failure_count = list[Reading](), 0
        total_size = sum(line.crop.size for line in lines)
        for line in sorted(lines, key=lambda line: -line.crop.size):
            if not _is_doubtful(line) and not has_homoglyphs:
                continue
            if any(self._apply_reading(line, reading, is_known=True) for reading in found_readings):
                continue
            if failure_count < MAX_FAILED_PROBES and _is_worth_probing(line, total_size):
                if reading := self._probe_line(line, has_homoglyphs=has_homoglyphs):
                    found_readings.append(reading)
                failure_count += not reading
        # A short line, or one of symmetric or shared letters, can be confidently wrong in the default reading.
        for line in lines:
            for reading in found_readings if line.reading is self.default_reading else ():
                self._apply_reading(line, reading, is_known=True)

    def has_doubtful_script(self, lines: Sequence[TextLine]) -> bool:
        """A script that is not installed can pass for one that is, but none of its lines has high confidence."""
        script_lines = [line for line in lines if line.reading in self._scripts]
        return bool(script_lines) and all(line.result.confidence < HIGH_CONFIDENCE for line in script_lines)

    def _probe_line(self, line: TextLine, *, has_homoglyphs: bool) -> Reading | None:
        if line.result.is_legible(0) and any(self._apply_reading(line, reading) for reading in self._flips):
            return line.reading
        scripts = self._scripts if has_homoglyphs or not line.result.is_legible(MIN_LEGIBLE_CONFIDENCE) else ()
        results = {reading: reading.recognize_line(line.crop) for reading in scripts}
        best = max(results, key=lambda reading: results[reading].compute_quality(), default=None)
        if best and len(set(filter(str.isalpha, results[best].text))) >= MIN_OTHER_SCRIPT_LETTERS:
            is_better = has_homoglyphs or results[best].compute_quality() > line.result.compute_quality()
            if is_better and results[best].is_legible(MIN_LEGIBLE_CONFIDENCE):
                line.result, line.reading = results[best], best
                return best
        if not line.result.is_legible(0) and any(self._apply_reading(line, reading) for reading in self._flips):
            return line.reading
        return None

    def _apply_reading(self, line: TextLine, reading: Reading, *, is_known: bool = False) -> bool:
        """Keep the result if it is better. Return whether it is also legible."""
        result = reading.recognize_line(line.crop)
        if is_known:
            is_better = result.compute_quality() > 0.95 * line.result.compute_quality()
        else:
            is_better = result.is_legible(MIN_FLIPPED_CONFIDENCE) and result.character_count > 1
        if is_better:
            line.result, line.reading = result, reading
        return is_better and result.is_legible(MIN_LEGIBLE_CONFIDENCE)


def _is_doubtful(line: TextLine) -> bool:
    return not line.result.is_legible(HIGH_CONFIDENCE)


def _is_worth_probing(line: TextLine, total_size: int) -> bool:
    is_major = line.crop.size >= MIN_PROBE_FRACTION * total_size and line.result.aspect_ratio >= 1.5
    is_long = line.result.aspect_ratio >= MIN_PROBE_ASPECT_RATIO
    return (
        (is_major or is_long) and len(line.crop) >= MIN_PROBE_HEIGHT and not is_texture(line.result, line.crop, False)
    )
