"""95% score intervals, which depend only on counts and stay wide when a small sample has no errors."""

import math
from typing import NamedTuple

Z_95 = 1.959964
AUROC_GRID_SIZE = 2000  # finer than the three decimals that are printed


class Estimate(NamedTuple):
    """All fields are NaN if the metric is undefined, as precision is when no row is predicted hateful."""

    value: float
    low: float
    high: float

    def __format__(self, format_spec: str) -> str:
        """`format_spec` applies to each of the three numbers."""
        value, low, high = (format(number, format_spec or ".3f") for number in self)
        return "undefined" if math.isnan(self.value) else f"{value} ({low} to {high})"

    def __str__(self) -> str:
        return format(self)


UNDEFINED_ESTIMATE = Estimate(math.nan, math.nan, math.nan)


def estimate_proportion(proportion: float, sample_size: float) -> Estimate:
    """Return the Wilson interval. For weighted or grouped rows, `sample_size` is the effective sample size."""
    center, denominator = sample_size * proportion + Z_95**2 / 2, sample_size + Z_95**2
    margin = Z_95 * math.sqrt(sample_size * proportion * (1 - proportion) + Z_95**2 / 4)
    return Estimate(proportion, max((center - margin) / denominator, 0), min((center + margin) / denominator, 1))


def estimate_auroc_from_counts(auroc: float, hateful_count: int, benign_count: int) -> Estimate:
    """Return the interval of Newcombe's method 5 (Statistics in Medicine 25, 2006), for independent rows."""
    mean_count = (hateful_count + benign_count) / 2

    def is_compatible(true_auroc: float) -> bool:
        covariance_ratio = (1 - true_auroc) / (2 - true_auroc) + true_auroc / (1 + true_auroc)
        variance = true_auroc * (1 - true_auroc) * (1 + (mean_count - 1) * covariance_ratio)
        return (auroc - true_auroc) ** 2 <= Z_95**2 * variance / (hateful_count * benign_count)

    compatible = [auroc, *filter(is_compatible, (index / AUROC_GRID_SIZE for index in range(AUROC_GRID_SIZE + 1)))]
    return Estimate(auroc, min(compatible), max(compatible))


def subtract_independent_estimates(first: Estimate, second: Estimate) -> Estimate:
    """Return Newcombe's hybrid score interval for the difference."""
    difference = first.value - second.value
    return Estimate(
        difference,
        difference - math.hypot(first.value - first.low, second.high - second.value),
        difference + math.hypot(first.high - first.value, second.value - second.low),
    )
