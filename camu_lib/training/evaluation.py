"""Evaluates a model's scores against labels, alone or against a baseline model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from camu_lib.config.settings import Settings
from camu_lib.execution.executor import Executor
from camu_lib.execution.in_process_executor import IN_PROCESS_EXECUTOR
from camu_lib.execution.stage_runner import open_caching_runner
from camu_lib.judging.cascade import Cascade
from camu_lib.labels.queries import read_current_labels
from camu_lib.store.retrieval import MemeRetriever
from camu_lib.training.champions import read_fitted_families
from camu_lib.training.metrics import FloatArray, Predictions, estimate_metric_gains, estimate_metrics
from camu_lib.types import CamuError, DepthChoice, Label, Split, get_successes
from camu_lib.utils.intervals import Estimate


@dataclass(frozen=True)
class Evaluation:
    model_version: str
    label_count: int
    hateful_count: int
    skipped_count: int  # labels with neither a text nor a readable image
    fitted_count: int  # of label_count, those that trained or calibrated the model
    threshold: float
    metrics: dict[str, Estimate]
    sample_sizes: dict[str, int] = field(default_factory=dict)  # the number of labels that each metric is based on
    baseline: Evaluation | None = None  # on the same labels
    gains: dict[str, Estimate] = field(default_factory=dict)  # `metrics` minus the baseline's


def evaluate_model(
    settings: Settings,
    model_directory: Path,
    split: Split,
    depth: DepthChoice,
    *,
    baseline_directory: Path | None = None,
    ocr: bool = False,
    executor: Executor = IN_PROCESS_EXECUTOR,
) -> Evaluation:
    """With a baseline, only the labels that both models can score are used."""
    if not (labels := read_current_labels(settings.home, split)):
        raise CamuError(f"the {split} split has no labels; import some with --split {split}, or name another split")
    with open_caching_runner(settings, executor=executor) as runner:
        cascades = [Cascade(runner, path, depth) for path in (model_directory, baseline_directory) if path]
        scores = np.array([score_labels(cascade, labels, ocr=ocr) for cascade in cascades])
    is_scored = np.isfinite(scores).all(0)
    if not (scored_labels := list(compress(labels, is_scored))):
        raise CamuError(f"no label in the {split} split has a text or a readable image")
    hateful, families = np.array([label.hateful for label in scored_labels]), [label.family for label in scored_labels]
    predictions = [
        Predictions(row[is_scored], cascade.thresholds.hateful) for row, cascade in zip(scores, cascades, strict=True)
    ]

    def build_evaluation(cascade: Cascade, model: Predictions) -> Evaluation:
        fitted_families = read_fitted_families(settings.home, cascade.manifest.version)
        metrics = estimate_metrics(hateful, model, families)
        return Evaluation(
            model_version=cascade.manifest.version,
            label_count=len(scored_labels),
            hateful_count=int(hateful.sum()),
            skipped_count=len(labels) - len(scored_labels),
            fitted_count=sum(family in fitted_families for family in families),
            threshold=model.threshold,
            metrics=metrics,
            sample_sizes=dict.fromkeys(metrics, len(scored_labels))
            | {"precision": int(model.is_hateful.sum()), "recall": int(hateful.sum())},
        )

    evaluation, *baselines = map(build_evaluation, cascades, predictions, strict=True)
    if not baselines:
        return evaluation
    gains = estimate_metric_gains(hateful, predictions[0], predictions[1], families)
    return replace(evaluation, baseline=baselines[0], gains=gains)


def score_labels(cascade: Cascade, labels: Sequence[Label], *, ocr: bool) -> FloatArray:
    """Return NaN for a label that cannot be classified. A label's text replaces its OCR text unless `ocr` is true."""
    retriever, runner = MemeRetriever(cascade.settings), cascade.runner

    def score_batch(batch: Sequence[Label]) -> list[float]:
        hashes = [label.sha256 for label in batch if label.sha256]
        texts = {} if ocr else {label.sha256: label.text for label in batch if label.sha256 and label.text}
        with runner.evidence_cache.buffer_entries(hashes):
            results = cascade.classify_memes(retriever.fetch_memes(hashes), texts)
        by_hash = {sha256: classification.score for sha256, classification in get_successes(results).items()}
        by_text = cascade.score_texts([label.text for label in batch if label.text and label.sha256 not in by_hash])
        return [by_hash.get(label.sha256 or "", by_text.get(label.text or "", np.nan)) for label in batch]

    batches = runner.map_in_batches(score_batch, labels, "Scored %d of %d labelled memes")
    return np.array([score for scores in batches for score in scores])
