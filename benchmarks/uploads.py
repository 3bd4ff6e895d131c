"""Compares the verdict of each image variant with the plain PNG's: `uv run python -m benchmarks.uploads DATA`.

A second argument is a regular expression that selects the variants by name, or `real` for only the real memes.
"""

import re
import sys
import time
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.synthetic_uploads import read_test_split
from benchmarks.tables import format_proportion, print_row
from camu_lib.config.settings import load_settings
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.judging.cascade import Cascade
from camu_lib.media.decode import Meme
from camu_lib.types import get_failures, get_successes
from camu_lib.utils.files import STARTER_DIRECTORY
from fixtures.damaged_files import PARTIAL_VARIANTS, UNUSUAL_VARIANTS
from fixtures.distorted_text import DISTORTED_VARIANTS
from fixtures.image_variants import FORMAT_VARIANTS, LAYOUT_VARIANTS
from fixtures.videos import VIDEO_VARIANTS

TEXTS_PER_CLASS = 20
VARIANTS = FORMAT_VARIANTS | LAYOUT_VARIANTS | DISTORTED_VARIANTS | PARTIAL_VARIANTS | UNUSUAL_VARIANTS | VIDEO_VARIANTS
MIN_TEXT_LENGTH, MAX_TEXT_LENGTH = 25, 56  # characters
REAL_SETS = ("multi3hate/hi", "multi3hate/en", "multi3hate/de", "multi3hate/es", "multi3hate/zh", "multioff", "harmeme")
MAX_MEMES_PER_SET = 200


def classify_contents(cascade: Cascade, contents: list[bytes]) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the verdicts, the `unreadable` flags, and the milliseconds per meme."""
    start, memes = time.perf_counter(), [Meme(content) for content in contents]
    results = cascade.screen_memes(memes)
    assert not get_failures(results), get_failures(results)
    screened = get_successes(results)
    classifications = [screened[meme.sha256].classification for meme in memes]
    milliseconds = 1000 * (time.perf_counter() - start) / len(memes)
    unreadable = np.array([classification.unreadable for classification in classifications])
    return np.array(cascade.compute_verdicts(classifications)), unreadable, milliseconds


def split_text(text: str) -> tuple[str, str]:
    words = text.split()
    return " ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])


def measure_variants(cascade: Cascade, data_directory: Path, pattern: str) -> None:
    hateful_rows = read_test_split(data_directory, "dynahate").query("label == '1'")
    texts = []
    for rows in (hateful_rows, read_test_split(data_directory, "cartoon_captions")):
        is_eligible = rows.text.str.len().between(MIN_TEXT_LENGTH, MAX_TEXT_LENGTH) & rows.text.map(str.isascii)
        texts += [split_text(text) for text in rows.text[is_eligible].sample(TEXTS_PER_CLASS, random_state=0)]
    expected, _, _ = classify_contents(cascade, [FORMAT_VARIANTS["png"](*text) for text in texts])
    print(dict(zip(*np.unique(expected, return_counts=True), strict=True)), file=sys.stderr)
    print_row(
        "Upload", f"Same verdict, of {len(texts)}", "Hateful, and now benign", "Flagged, and now benign", "Milliseconds"
    )
    for name, build_variant in VARIANTS.items():
        if not re.search(pattern, name):
            continue
        verdicts, _, milliseconds = classify_contents(cascade, [build_variant(*text) for text in texts])
        missed_counts = [
            (rows & (verdicts == "benign")).sum() for rows in (expected == "hateful", expected != "benign")
        ]
        print_row(name, (verdicts == expected).sum(), *missed_counts, f"{milliseconds:.0f}")


def measure_real_memes(cascade: Cascade, data_directory: Path) -> None:
    print_row("Memes", "Number", "Unreadable", "Benign")
    for name in REAL_SETS:
        paths = sorted(
            path for path in (data_directory / name).rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png")
        )
        contents = [path.read_bytes() for path in paths[-MAX_MEMES_PER_SET:]]
        verdicts, unreadable, _ = classify_contents(cascade, contents)
        print_row(name, len(verdicts), format_proportion(unreadable), (verdicts == "benign").sum())


def measure_hindi_letters(cascade: Cascade, data_directory: Path) -> None:
    table = pd.read_csv(data_directory / "multi3hate" / "hi.csv")
    memes = [Meme((data_directory / "multi3hate" / "hi" / name).read_bytes()) for name in table.image]
    results, correct_count = cascade.classify_memes(memes), 0
    for meme, text in zip(memes, table.text, strict=True):
        matcher = SequenceMatcher(None, "".join(text.split()), "".join(results[meme.sha256].text.split()), False)
        correct_count += sum(block.size for block in matcher.get_matching_blocks())
    print(f"Hindi letters read correctly: {correct_count / sum(len(''.join(text.split())) for text in table.text):.1%}")


def main(data_directory: Path, pattern: str = "") -> None:
    cascade = Cascade(StageRunner(load_settings(scan={"image_signals": False})), STARTER_DIRECTORY, "screen")
    measure_variants(cascade, data_directory, pattern)
    if pattern in ("", "real"):
        measure_real_memes(cascade, data_directory)
        measure_hindi_letters(cascade, data_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
