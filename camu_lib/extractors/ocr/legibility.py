"""Distinguishes unreadable text from recognized text, and from textures that were detected as text."""

import re
from collections.abc import Sequence

import cv2
import numpy as np

from camu_lib.extractors.ocr.geometry import Pixels
from camu_lib.extractors.ocr.recognizer import RecognizedLine

MIN_LEGIBLE_CONFIDENCE, MIN_PARTLY_LEGIBLE_CONFIDENCE = 0.85, 0.7
MAX_ILLEGIBLE_FRACTION = 0.3  # of the area of all lines
REFERENCE_LINE_HEIGHT = 32  # pixels; a smaller line has less weight
BATTERY_LEVEL_PATTERN, MAX_STATUS_BAR_ASPECT_RATIO = re.compile(r"\W*\d{1,3} ?%\W*"), 10
REPEATED_CHARACTER_PATTERN, MIN_REPEATED_FRACTION = re.compile(r"([ -~])\1{7,}", re.IGNORECASE), 0.7


def is_texture(line: RecognizedLine, crop: Pixels, spans_image: bool) -> bool:
    """A row of coins or bricks is detected as a line. Coins have no thin strokes, and bricks span the image."""
    if line.is_legible(MIN_LEGIBLE_CONFIDENCE):
        return False
    size = max(1, round(REFERENCE_LINE_HEIGHT * line.aspect_ratio)), REFERENCE_LINE_HEIGHT
    gray = cv2.cvtColor(cv2.resize(crop, size, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)
    light_strokes, dark_strokes = (
        cv2.morphologyEx(gray, operation, np.ones((7, 7))) for operation in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)
    )
    stroke_contrast = np.percentile(np.maximum(light_strokes, dark_strokes), 90)
    total_contrast = np.ptp(np.percentile(gray, (3, 97)))
    return bool(stroke_contrast < min(75, 0.55 * total_contrast) or (spans_image and total_contrast < 128))


def is_unreadable(lines: Sequence[tuple[RecognizedLine, Pixels]]) -> bool:
    """Whether over MAX_ILLEGIBLE_FRACTION of the text is illegible, or one large line is not even partly legible."""
    illegible = [(line, crop) for line, crop in lines if _is_illegible_line(line)]
    weighted_length = sum(
        line.aspect_ratio * min(1, len(crop) / REFERENCE_LINE_HEIGHT) ** 2 for line, crop in illegible
    )
    if weighted_length < 2:  # as with a badge or a dial
        return False
    if sum(crop.size for _, crop in illegible) > MAX_ILLEGIBLE_FRACTION * sum(crop.size for _, crop in lines):
        return True
    return any(
        line.aspect_ratio >= 5 and len(crop) >= 20 and not line.is_legible(MIN_PARTLY_LEGIBLE_CONFIDENCE)
        for line, crop in illegible
    )


def _is_illegible_line(line: RecognizedLine) -> bool:
    if line.aspect_ratio < 2 or line.is_legible(MIN_LEGIBLE_CONFIDENCE):
        return False
    # A phone's status icons are detected as one line with its battery level.
    if BATTERY_LEVEL_PATTERN.fullmatch(line.text) and line.aspect_ratio <= MAX_STATUS_BAR_ASPECT_RATIO:
        return False
    # The recognizer has low confidence in the length of a run, as in "zzzzzzzz", although it reads the character.
    repeated_count = sum(len(match[0]) for match in REPEATED_CHARACTER_PATTERN.finditer(line.text))
    return not (line.is_legible(0) and repeated_count >= MIN_REPEATED_FRACTION * line.character_count)
