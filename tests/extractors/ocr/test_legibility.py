import numpy as np
import pytest

from camu_lib.extractors.ocr.legibility import is_unreadable
from camu_lib.extractors.ocr.recognizer import RecognizedLine

LINE_HEIGHT = 32


@pytest.mark.parametrize(
    ("text", "confidence", "aspect_ratio", "expected"),
    [
        ("65%", 0.96, 7, False),
        ("65%", 0.96, 20, True),  # the rest of a long line is missing
        ("ctrl + zZzZzzzzZzzZzZZZzz", 0.67, 10, False),
        ("mnp kot zzzzzzzz ontb", 0.67, 10, True),
        ("zzzzzzzz", 0.67, 30, True),
    ],
)
def test_status_bar_and_repeated_character_are_readable(text, confidence, aspect_ratio, expected):
    line = RecognizedLine(text, confidence, len(text.replace(" ", "")), aspect_ratio)
    assert is_unreadable([(line, np.zeros((LINE_HEIGHT, LINE_HEIGHT * aspect_ratio, 3)))]) == expected
