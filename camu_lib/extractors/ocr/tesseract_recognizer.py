"""Converts the crop of one line to text with Tesseract, which expects black letters on a white page."""

import threading
from pathlib import Path

import cv2
import numpy as np
import tesserocr
from PIL import Image

from camu_lib.extractors.ocr.geometry import Pixels
from camu_lib.extractors.ocr.recognizer import MAX_INPUT_WIDTH, RecognizedLine
from camu_lib.extractors.ocr.scripts import TESSERACT_SCRIPTS
from camu_lib.types import CamuError

INPUT_HEIGHT, PAGE_MARGIN = 64, 8  # pixels
EDGE_GAIN = 4  # keeps the anti-aliasing of the letters' edges
MIN_INK_FRACTION = 0.03  # the wrong polarity leaves only the holes of the letters
MIN_SCRIPT_FRACTION = 0.6  # of a line's characters
# Tesseract is unsure of many correct words. These map its confidence to the scale of the bundled recognizer.
CONFIDENCE_POINTS = (0, 40, 60, 100), (0, 0.5, 0.85, 0.99)


class TesseractRecognizer:
    """Thread-safe. Each thread loads the language on first use."""

    def __init__(self, path: Path) -> None:
        self.script = next(script for script in TESSERACT_SCRIPTS if script.language == path.stem)
        if not path.is_file():
            raise CamuError(f"the flow's machine has {path} and this worker does not; install it on both")
        self._directory, self._local = str(path.parent), threading.local()

    def recognize_line(self, crop: Pixels) -> RecognizedLine:
        aspect_ratio = crop.shape[1] / crop.shape[0]
        size = min(max(1, round(INPUT_HEIGHT * aspect_ratio)), MAX_INPUT_WIDTH), INPUT_HEIGHT
        gray = cv2.cvtColor(cv2.resize(crop, size, interpolation=cv2.INTER_CUBIC), cv2.COLOR_BGR2GRAY)
        pages = (_extract_light_letters(np.asarray(image, np.uint8)) for image in (gray, 255 - gray))
        return max((self._recognize_page(page, aspect_ratio) for page in pages), key=RecognizedLine.compute_quality)

    def _recognize_page(self, page: Pixels, aspect_ratio: float) -> RecognizedLine:
        if not (api := getattr(self._local, "api", None)):
            api = self._local.api = tesserocr.PyTessBaseAPI(self._directory, self.script.language)
            api.SetVariable("invert_threshold", "0")
            api.SetVariable("debug_file", "/dev/null")
        best_line = RecognizedLine("", 0, 0, aspect_ratio)
        has_ink = (page < 128).mean() >= MIN_INK_FRACTION
        for mode in (tesserocr.PSM.SINGLE_LINE, tesserocr.PSM.RAW_LINE) if has_ink else ():
            api.SetPageSegMode(mode)
            api.SetImage(Image.fromarray(page))
            words, confidences = api.GetUTF8Text().split(), api.AllWordConfidences()
            letter_count = len(self.script.letter_pattern.findall(text := " ".join(words)))
            if letter_count > MIN_SCRIPT_FRACTION * sum(map(str.isalnum, text)):
                confidence = float(np.interp(np.mean(confidences or 0), *CONFIDENCE_POINTS))
                line = RecognizedLine(text, confidence, sum(map(len, words)), aspect_ratio)
                best_line = max(best_line, line, key=RecognizedLine.compute_quality)
            if words and np.mean(confidences or 0) >= CONFIDENCE_POINTS[0][2]:
                break
        return best_line


def _extract_light_letters(gray: Pixels) -> Pixels:
    """A light region that touches the crop's edge is background, as it is around outlined letters."""
    threshold, mask = cv2.threshold(gray, 0, 1, cv2.THRESH_OTSU)
    _, labels = cv2.connectedComponents(mask, connectivity=4)
    is_letter = ~np.isin(labels, np.concatenate([[0], labels[0], labels[-1], labels[:, 0], labels[:, -1]]))
    ink = np.clip((gray - threshold) * EDGE_GAIN + 128, 0, 255) * cv2.dilate(is_letter.view(np.uint8), np.ones((3, 3)))
    return np.pad((255 - ink).astype(np.uint8), PAGE_MARGIN, constant_values=255)
