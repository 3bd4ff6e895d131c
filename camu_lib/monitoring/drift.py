"""Tests whether a night's rate deviates from the baseline of the preceding nights.

Rates are compared after an arcsine square-root transform, which makes the sampling variance independent of the rate.
The true rate also varies between nights, so that variance is estimated from the baseline, and the expected range is a
prediction interval from Student's t distribution.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from scipy.special import stdtrit

BASELINE_NIGHT_COUNT = 28
MIN_BASELINE_NIGHT_COUNT = 3
SHIFT_WINDOW_NIGHT_COUNT = 7
# The significance levels of the three tests. Together they keep false alarms under 1% of nights.
RISE_ALPHA, FALL_ALPHA, SHIFT_ALPHA = 0.0055, 0.0015, 0.0005
# Clips one night's contribution to the shift test, so that a spike is not reported as a sustained shift.
MAX_STANDARD_DEVIATIONS = 3


@dataclass
class Night:
    sample_size: int
    transformed_rate: float  # rebased to the current model
    rebase_variance: float = 0.0  # added by rebasing from an earlier model
    in_baseline: bool = True

    @classmethod
    def from_counts(cls, positive_count: float, sample_size: int) -> Night:
        """Apply Anscombe's transform."""
        return cls(sample_size, math.asin(math.sqrt((positive_count + 3 / 8) / (sample_size + 3 / 4))))

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Night:
        return cls(row["memes"], row["level"], row["doubt"], row["in_baseline"])

    def to_columns(self) -> dict[str, Any]:
        """Return the fields under their column names in the `nights` table."""
        return {
            "memes": self.sample_size,
            "level": self.transformed_rate,
            "doubt": self.rebase_variance,
            "in_baseline": self.in_baseline,
        }

    def invert_transform(self, transformed_rate: float) -> float:
        """Return the rate that corresponds to `transformed_rate` at this night's sample size."""
        positive_count = math.sin(min(max(transformed_rate, 0), math.pi / 2)) ** 2 * (self.sample_size + 3 / 4) - 3 / 8
        return min(max(positive_count / self.sample_size, 0), 1)

    @property
    def sampling_variance(self) -> float:
        """The variance of `transformed_rate` if the true rate were constant."""
        return 1 / (4 * self.sample_size + 2)


class ExpectedRange(NamedTuple):
    low: float
    high: float
    direction: int  # 1 if the night is above the range, -1 if it is below, and otherwise 0


class RateShift(NamedTuple):
    previous_rate: float
    current_rate: float

    def to_alert_details(self) -> dict[str, float]:
        """These keys are stored, and are sent to webhooks."""
        return {"before": self.previous_rate, "after": self.current_rate}


class Baseline:
    """A random-effects model of the transformed rates."""

    def __init__(self, nights: Sequence[Night]) -> None:
        self.degrees_of_freedom = len(nights) - 1
        rates = [night.transformed_rate for night in nights]
        # The DerSimonian-Laird estimator, because nights differ in sample size.
        weights = [1 / night.sampling_variance for night in nights]
        fixed_effect_mean = _compute_weighted_mean(rates, weights)
        cochran_q = sum(weight * (rate - fixed_effect_mean) ** 2 for weight, rate in zip(weights, rates, strict=True))
        self.between_night_variance = max(
            0, (cochran_q - self.degrees_of_freedom) / (sum(weights) - _compute_weighted_mean(weights, weights))
        )
        weights = [1 / self.compute_variance(night) for night in nights]
        self.mean = _compute_weighted_mean(rates, weights)
        rebase_error = _compute_weighted_mean([math.sqrt(night.rebase_variance) for night in nights], weights)
        self.variance_of_mean = 1 / sum(weights) + rebase_error**2

    def compute_variance(self, night: Night) -> float:
        return night.sampling_variance + self.between_night_variance

    def compute_critical_value(self, alpha: float) -> float:
        return float(stdtrit(self.degrees_of_freedom, 1 - alpha))


def select_baseline(history: Sequence[Night]) -> list[Night]:
    return [night for night in history if night.in_baseline][-BASELINE_NIGHT_COUNT:]


def compute_expected_range(
    baseline_nights: Sequence[Night], night: Night, rise_alpha: float = RISE_ALPHA
) -> ExpectedRange | None:
    """Return None if there are fewer than MIN_BASELINE_NIGHT_COUNT baseline nights."""
    if len(baseline_nights) < MIN_BASELINE_NIGHT_COUNT:
        return None
    baseline = Baseline(baseline_nights)
    standard_deviation = math.sqrt(baseline.compute_variance(night) + baseline.variance_of_mean)
    low = baseline.mean - baseline.compute_critical_value(FALL_ALPHA) * standard_deviation
    high = baseline.mean + baseline.compute_critical_value(rise_alpha) * standard_deviation
    direction = (night.transformed_rate > high) - (night.transformed_rate < low)
    return ExpectedRange(night.invert_transform(low), night.invert_transform(high), direction)


def observe_night(history: list[Night], new_night: Night) -> tuple[ExpectedRange | None, RateShift | None]:
    """Append `new_night` to `history`. An outlier is excluded from the baseline until a shift is reported."""
    expected = compute_expected_range(select_baseline(history), new_night)
    new_night.in_baseline = not (expected and expected.direction)
    history.append(new_night)
    if shift := _detect_sustained_shift(history):
        for age, night in enumerate(reversed(history)):
            night.in_baseline = age < SHIFT_WINDOW_NIGHT_COUNT
    return expected, shift


def rebase_history(history: Sequence[Night], rate: float, variance: float) -> None:
    """Offset every night so that the baseline's mean is `rate`, which a new model measured on a sample of its memes."""
    baseline_nights = select_baseline(history)
    sizes = [night.sample_size for night in baseline_nights]
    new_mean = _compute_weighted_mean([Night.from_counts(rate * size, size).transformed_rate for size in sizes], sizes)
    offset = new_mean - _compute_weighted_mean([night.transformed_rate for night in baseline_nights], sizes)
    rebase_variance = variance / math.sin(2 * new_mean) ** 2
    for night in history:
        night.transformed_rate += offset
        night.rebase_variance += rebase_variance
    for night in baseline_nights:
        night.rebase_variance = rebase_variance  # these were just measured, so earlier rebases add no error


def _detect_sustained_shift(history: Sequence[Night]) -> RateShift | None:
    """Compare the latest window with the first nights after the last shift, which gradual drift cannot have moved."""
    window = history[-SHIFT_WINDOW_NIGHT_COUNT:]
    reference = [night for night in history[:-SHIFT_WINDOW_NIGHT_COUNT] if night.in_baseline][:BASELINE_NIGHT_COUNT]
    if len(reference) < MIN_BASELINE_NIGHT_COUNT:
        return None
    baseline = Baseline(reference)
    if len({night.transformed_rate > baseline.mean for night in window}) > 1:
        return None
    weights = [1 / baseline.compute_variance(night) for night in window]
    critical_value = baseline.compute_critical_value(SHIFT_ALPHA)
    clip_limit = max(MAX_STANDARD_DEVIATIONS, critical_value)
    deviations = [
        min(abs(night.transformed_rate - baseline.mean), clip_limit * math.sqrt(baseline.compute_variance(night)))
        for night in window
    ]
    standard_error = math.sqrt(1 / sum(weights) + baseline.variance_of_mean)
    is_within_range = _compute_weighted_mean(deviations, weights) < critical_value * standard_error
    # A window of outliers is always a shift: with few reference nights, clipping could keep it under the limit.
    if is_within_range and any(night.in_baseline for night in window):
        return None
    return RateShift(_compute_pooled_rate(reference), _compute_pooled_rate(window))


def _compute_pooled_rate(nights: Sequence[Night]) -> float:
    rates = [night.invert_transform(night.transformed_rate) for night in nights]
    return _compute_weighted_mean(rates, [night.sample_size for night in nights])


def _compute_weighted_mean(values: Sequence[float], weights: Sequence[float]) -> float:
    return sum(value * weight for value, weight in zip(values, weights, strict=True)) / sum(weights)
