"""The scripts that Tesseract adds to OCR, where its language data is installed."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple


class Script(NamedTuple):
    name: str
    language: str  # Tesseract's code
    letter_pattern: re.Pattern[str]


TESSERACT_SCRIPTS = (
    Script("Devanagari", "hin", re.compile("[\u0900-\u0963]")),
    Script("Cyrillic", "rus", re.compile("[\u0400-\u04ff]")),
    Script("Arabic", "ara", re.compile("[\u0620-\u065f]")),
    Script("Korean", "kor", re.compile("[\uac00-\ud7a3]")),
)
# Where Debian, Fedora, Homebrew and conda-forge install the language data.
DATA_DIRECTORIES = (
    "/usr/share/tesseract-ocr/5/tessdata",
    "/usr/share/tesseract/tessdata",
    "/opt/homebrew/share/tessdata",
    f"{os.environ.get('CONDA_PREFIX', sys.prefix)}/share/tessdata",
)
MIN_SCRIPT_LETTERS = 4
# The image signals do not read Devanagari, and hate in it scores low. Relative to the model's `review` threshold.
DEVANAGARI_THRESHOLD_FACTOR = 1 / 8


def list_language_files() -> tuple[Path, ...]:
    """Return the installed language data of TESSERACT_SCRIPTS."""
    directories = [prefix] if (prefix := os.environ.get("TESSDATA_PREFIX")) else DATA_DIRECTORIES
    paths = [Path(name, f"{script.language}.traineddata") for script in TESSERACT_SCRIPTS for name in directories]
    return tuple({path.stem: path for path in paths if path.is_file()}.values())


def find_unreliable_script(text: str, score: float, review_threshold: float) -> str | None:
    """Return a script of `text` in which `score` cannot clear a meme. Only in Devanagari has recall been measured."""
    is_cleared = score < DEVANAGARI_THRESHOLD_FACTOR * review_threshold
    scripts = (script for script in TESSERACT_SCRIPTS if not (is_cleared and script.name == "Devanagari"))
    return next((item.name for item in scripts if len(item.letter_pattern.findall(text)) >= MIN_SCRIPT_LETTERS), None)
