"""Prints measurements, with their 95% confidence intervals, as the rows of a Markdown table."""

import numpy as np

from camu_lib.training.metrics import estimate_auroc, estimate_auroc_gain
from camu_lib.utils.intervals import estimate_proportion


def format_auroc(labels: np.ndarray, scores: np.ndarray, groups=None) -> str:
    return str(estimate_auroc(labels, scores, groups))


def format_auroc_gain(labels: np.ndarray, scores: np.ndarray, baseline_scores: np.ndarray, groups=None) -> str:
    return f"{estimate_auroc_gain(labels, scores, baseline_scores, groups):+.3f}"


def format_proportion(mask: np.ndarray) -> str:
    return f"{estimate_proportion(mask.mean(), len(mask)):.1%}"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
