"""Cross-validates the default settings: `uv run python -m benchmarks.accuracy DATA [SET...]`."""

import sys
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.cross_validation import LABEL_FILES, FoldModel, MemeSet
from benchmarks.tables import format_auroc, print_row
from camu_lib.training.metrics import estimate_classification_metrics
from camu_lib.types import Evidence, OcrResult

LEARNING_CURVE_LABEL_COUNTS = (50, 200, 1000)
SENTENCE_COUNT = 500


def measure_forgetting(data_directory: Path, set_name: str, model: FoldModel) -> None:
    """Score DynaHate's validation sentences, each paired with one of the set's images."""
    table = pd.read_csv(data_directory / "text" / "dynahate.csv").dropna().query("split == 'validation'")
    table, dataset = table.sample(SENTENCE_COUNT, random_state=0), model.trainer.dataset
    dataset.load_memes(model.test_labels, "screen")
    examples = []
    for text, label in zip(table.text, cycle(model.test_labels)):
        assert label.sha256 is not None
        dataset.evidence[label.sha256] = Evidence(OcrResult(text))
        examples += dataset.sample_examples([label], [], "", caption_dropout=0)
    with torch.no_grad():
        text_logits = [model.trainer.network([dataset.read_states(item)]).features.text_logit for item in examples]
    logits_by_model = {
        "the starter's text term": torch.cat(text_logits).numpy(),
        "the first fold's model": model.trainer.predict_logits(examples),
    }
    for model_name, logits in logits_by_model.items():
        print_row(set_name, f"DynaHate, {model_name}", format_auroc(table.label.to_numpy() == 1, logits))
    print_row(set_name, "The regression set", f"{model.manifest.metrics['regression_auroc']:.3f}")


def measure_accuracy(data_directory: Path, set_name: str) -> None:
    memes = MemeSet(data_directory, set_name)
    settings, probe_scores = memes.load_settings(), memes.cross_validate_probe()
    print_row(set_name, f"{len(memes.labels)} memes in {len(set(memes.groups))} groups", "AUROC", "Minus the probe")
    print_row(set_name, "The probe", *memes.format_comparison(probe_scores, probe_scores))

    scores = np.zeros(len(memes.labels))
    predicted = np.zeros(len(memes.labels), bool)
    epoch_counts = []
    for fold_index, model in enumerate(memes.train_fold_models(settings)):
        if fold_index == 0:
            measure_forgetting(data_directory, set_name, model)
        indices = model.test_indices
        scores[indices] = model.predict_scores()
        predicted[indices] = scores[indices] >= model.manifest.thresholds.hateful
        epoch_counts.append(model.manifest.training["epochs"])
    print_row(set_name, f"The default (epochs: {epoch_counts})", *memes.format_comparison(scores, probe_scores))
    metrics = estimate_classification_metrics(memes.hateful, predicted, memes.groups)
    print_row(set_name, *(f"{name} {estimate}" for name, estimate in metrics.items()))

    for label_count in LEARNING_CURVE_LABEL_COUNTS:
        if label_count < len(memes.folds[0][0]):
            scores = memes.cross_validate(settings, max_label_count=label_count)
            probe_scores = memes.cross_validate_probe(label_count)
            print_row(set_name, f"{label_count} labels", *memes.format_comparison(scores, probe_scores))


def main(data_directory: Path, set_names: Sequence[str] = ()) -> None:
    for set_name in set_names or LABEL_FILES:
        measure_accuracy(data_directory, set_name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
