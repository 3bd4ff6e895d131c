"""Classification metrics with 95% confidence intervals.

They are computed directly, because scikit-learn's input validation on each resample would dominate the run time.
The rows of a group, such as a meme's reposts, are not independent, so each interval accounts for `groups`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from camu_lib.utils.intervals import (
    UNDEFINED_ESTIMATE,
    Estimate,
    estimate_auroc_from_counts,
    estimate_proportion,
    subtract_independent_estimates,
)

RESAMPLE_COUNT = 1000
MIN_BOOTSTRAP_CLASS_SIZE = 30  # groups; with fewer, a bootstrap interval is too narrow
type BoolArray = NDArray[np.bool_]
type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.intp]
type Groups = Sequence[object] | None
type Metric = Callable[[IndexArray], float]  # takes the row indices of a resample


class Predictions(NamedTuple):
    scores: FloatArray
    threshold: float  # the minimum score that predicts hateful

    @property
    def is_hateful(self) -> BoolArray:
        return self.scores >= self.threshold


def compute_auroc(hateful: BoolArray, scores: FloatArray) -> float:
    positive_count = int(hateful.sum())
    if not (pair_count := positive_count * (len(hateful) - positive_count)):
        return np.nan
    rank_sum = float(rankdata(scores)[hateful.astype(bool)].sum())
    return (rank_sum - positive_count * (positive_count + 1) / 2) / pair_count


def estimate_auroc(hateful: BoolArray, scores: FloatArray, groups: Groups = None) -> Estimate:
    group_indices = _index_groups(groups, len(hateful))
    estimate = _bootstrap_metric(lambda rows: compute_auroc(hateful[rows], scores[rows]), group_indices)
    class_sizes = _count_class_groups(hateful, group_indices)
    if 0 < min(class_sizes) < MIN_BOOTSTRAP_CLASS_SIZE or estimate.low == estimate.high:
        return _widen_interval(estimate, estimate_auroc_from_counts(estimate.value, *class_sizes))
    return estimate


def estimate_auroc_gain(
    hateful: BoolArray, scores: FloatArray, baseline_scores: FloatArray, groups: Groups = None
) -> Estimate:
    """The bootstrap is paired: both AUROCs are computed on the same resamples."""
    return _bootstrap_metric(
        lambda rows: compute_auroc(hateful[rows], scores[rows]) - compute_auroc(hateful[rows], baseline_scores[rows]),
        _index_groups(groups, len(hateful)),
    )


def estimate_classification_metrics(
    hateful: BoolArray, predicted: BoolArray, groups: Groups = None
) -> dict[str, Estimate]:
    group_indices, is_correct = _index_groups(groups, len(hateful)), hateful == predicted

    def estimate_correct_rate(mask: BoolArray) -> Estimate:
        if not mask.any():
            return UNDEFINED_ESTIMATE
        effective_size = mask.sum() ** 2 / np.square(np.bincount(group_indices[mask])).sum()
        return estimate_proportion(float(is_correct[mask].mean()), float(effective_size))

    # A class's F1 is an increasing function of its Jaccard index, which is a proportion.
    jaccard_indices = np.array([estimate_correct_rate(mask) for mask in (hateful | predicted, ~(hateful & predicted))])
    return {
        "accuracy": estimate_correct_rate(np.ones_like(is_correct)),
        "macro_f1": Estimate(*(2 * jaccard_indices / (1 + jaccard_indices)).mean(0).tolist()),
        "precision": estimate_correct_rate(predicted),
        "recall": estimate_correct_rate(hateful),
    }


def estimate_metrics(hateful: BoolArray, predictions: Predictions, groups: Groups = None) -> dict[str, Estimate]:
    auroc = estimate_auroc(hateful, predictions.scores, groups)
    return {"auroc": auroc} | estimate_classification_metrics(hateful, predictions.is_hateful, groups)


def estimate_metric_gains(
    hateful: BoolArray, model: Predictions, baseline: Predictions, groups: Groups = None
) -> dict[str, Estimate]:
    """Return each of `estimate_metrics` for `model` minus that for `baseline`, with a paired bootstrap interval."""
    group_indices, predicted = _index_groups(groups, len(hateful)), (model.is_hateful, baseline.is_hateful)

    def compute_gain(name: str, rows: IndexArray) -> float:
        first, second = (estimate_classification_metrics(hateful[rows], mask[rows])[name] for mask in predicted)
        return first.value - second.value

    gains = {"auroc": estimate_auroc_gain(hateful, model.scores, baseline.scores, groups)} | {
        name: _bootstrap_metric(partial(compute_gain, name), group_indices)
        for name in estimate_classification_metrics(hateful, predicted[0])
    }
    if min(_count_class_groups(hateful, group_indices)) >= MIN_BOOTSTRAP_CLASS_SIZE:
        return gains
    first, second = (estimate_metrics(hateful, predictions, groups) for predictions in (model, baseline))
    return {
        name: _widen_interval(gain, subtract_independent_estimates(first[name], second[name]))
        for name, gain in gains.items()
    }


def _index_groups(groups: Groups, row_count: int) -> IndexArray:
    return np.arange(row_count) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]


def _count_class_groups(hateful: BoolArray, group_indices: IndexArray) -> tuple[int, int]:
    return len(set(group_indices[hateful == 1])), len(set(group_indices[hateful == 0]))


def _widen_interval(estimate: Estimate, other: Estimate) -> Estimate:
    return Estimate(estimate.value, min(estimate.low, other.low), max(estimate.high, other.high))


def _bootstrap_metric(metric: Metric, group_indices: IndexArray) -> Estimate:
    rows = np.arange(len(group_indices))
    if np.isnan(value := metric(rows)):
        return UNDEFINED_ESTIMATE
    group_count, rng = group_indices.max() + 1, np.random.default_rng(0)
    resamples = (
        np.bincount(rng.integers(group_count, size=group_count), minlength=group_count) for _ in range(RESAMPLE_COUNT)
    )
    low, high = np.nanquantile([metric(rows.repeat(counts[group_indices])) for counts in resamples], [0.025, 0.975])
    return Estimate(value, float(low), float(high))
