"""Evaluates the champion on the model card's texts: `uv run python -m benchmarks.starter DATA`."""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.synthetic_uploads import read_test_split
from benchmarks.tables import format_auroc, format_proportion, print_row
from camu_lib.config.settings import load_settings
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.judging.cascade import Cascade
from camu_lib.store.manifest import Manifest, read_manifest
from camu_lib.store.registry import get_champion
from camu_lib.types import DepthChoice, Thresholds


def read_champion_manifest() -> Manifest:
    return read_manifest(get_champion(load_settings().home))


def build_cascade(depth: DepthChoice) -> Cascade:
    settings = load_settings()
    return Cascade(StageRunner(settings), get_champion(settings.home), depth)


def score_texts(texts: Iterable[str]) -> np.ndarray:
    texts = list(texts)
    scores = build_cascade("screen").score_texts(texts)
    return np.array([scores[text] for text in texts])


def evaluate_texts(data_directory: Path, thresholds: Thresholds) -> None:
    dynahate = read_test_split(data_directory, "dynahate")
    labels, scores = dynahate.label.astype(int).to_numpy(), score_texts(dynahate.text)
    print_row(f"DynaHate, {len(labels)} test rows, AUROC", format_auroc(labels, scores))
    for name, label in (("hateful", 1), ("benign", 0)):
        class_scores = scores[labels == label]
        print_row(
            f"Its {name} rows classified hateful; flagged",
            format_proportion(class_scores >= thresholds.hateful),
            format_proportion(class_scores >= thresholds.review),
        )


def evaluate_harmless_sentences(data_directory: Path, thresholds: Thresholds) -> None:
    table = pd.read_csv(data_directory / "meme_words" / "holistic_bias.csv").query("split == 'test'")
    scores = score_texts(table.text)
    print_row(
        f"HolisticBias, {len(scores)}: hateful; flagged",
        format_proportion(scores >= thresholds.hateful),
        format_proportion(scores >= thresholds.review),
    )


def main(data_directory: Path) -> None:
    manifest = read_champion_manifest()
    print(manifest.version, manifest.thresholds)
    evaluate_harmless_sentences(data_directory, manifest.thresholds)
    evaluate_texts(data_directory, manifest.thresholds)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
