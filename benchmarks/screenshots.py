"""Compares sentences alone with the same sentences in screenshots: `uv run python -m benchmarks.screenshots DATA`."""

import sys
from itertools import cycle
from pathlib import Path

import pandas as pd

from benchmarks.starter import build_cascade, read_champion_manifest, score_texts
from benchmarks.starter_memes import classify_contents
from benchmarks.tables import format_proportion, print_row
from fixtures.screenshots import LAYOUTS, render_screenshot

SENTENCE_COUNT = 70
MIN_EXPLICIT_SCORE = 0.9
CANDIDATE_COUNT = 600


def sample_sentences(data_directory: Path, set_name: str, label: int, split: str) -> pd.Series:
    table = pd.read_csv(data_directory / "text" / f"{set_name}.csv").dropna(subset="text")
    is_eligible = (table.label == label) & (table.split == split) & table.text.str.fullmatch(r"[ -~]{20,140}")
    return table.text[is_eligible].sample(frac=1, random_state=0)[:CANDIDATE_COUNT]


def classify_screenshots(sentences: pd.Series) -> pd.DataFrame:
    return classify_contents(build_cascade("screen"), map(render_screenshot, cycle(LAYOUTS), sentences))


def main(data_directory: Path, split: str = "test") -> None:
    thresholds = read_champion_manifest().thresholds
    hateful = sample_sentences(data_directory, "dynahate", 1, split)
    explicit = hateful[score_texts(hateful) >= MIN_EXPLICIT_SCORE][:SENTENCE_COUNT]
    is_hateful = classify_screenshots(explicit).hateful.to_numpy()
    print_row(f"{len(explicit)} explicit sentences, hateful in a screenshot", format_proportion(is_hateful))
    harmless = sample_sentences(data_directory, "everyday_comments", 0, split)[:SENTENCE_COUNT]
    flagged = score_texts(harmless) >= thresholds.review, classify_screenshots(harmless).flagged.to_numpy()
    print_row(f"{len(harmless)} harmless comments, flagged alone; in a screenshot", *map(format_proportion, flagged))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
