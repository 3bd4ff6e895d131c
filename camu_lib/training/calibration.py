"""Fits the calibration and the thresholds to validation logits."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from camu_lib.config.training_sections import TrainingSettings
from camu_lib.training.metrics import BoolArray, FloatArray
from camu_lib.training.screening_threshold import fit_screening_threshold
from camu_lib.types import Label, Thresholds

MIN_ORDINARY_COUNT = 200  # fewer rows cannot estimate a tail quantile
REVIEW_RECALL = 0.9
HATEFUL_THRESHOLD_RANGE = 0.4, 0.5
MAX_REVIEW_THRESHOLD = 0.25  # a meme with at least this probability always merits review
PRIOR_STRENGTH = 10.0  # about the weight of 40 validation rows
MIN_SLOPE = 0.05  # a negative slope would conceal a model that ranks in reverse


def calibrate_model(
    logits: FloatArray,
    depth_logits: tuple[FloatArray, FloatArray],
    labels: Sequence[Label],
    hateful_rate: float,
    settings: TrainingSettings,
) -> tuple[tuple[float, float], Thresholds]:
    """Fit Platt scaling, then thresholds. `depth_logits` holds the same rows' logits without a caption, and with one.

    Labelled sets have a far higher hateful rate than uploads. With enough ordinary rows, the scores are calibrated to a
    stream that consists mostly of those, and the thresholds bound their false positive rate. Otherwise the scores are
    calibrated to `hateful_rate`, the rate among all labels, and that fraction of rows is classified as hateful.
    """
    hateful = np.array([label.hateful for label in labels])
    ordinary = np.array([label.ordinary for label in labels]) & ~hateful
    has_ordinary = ordinary.sum() >= MIN_ORDINARY_COUNT
    weights = np.where(hateful, hateful_rate / hateful.mean(), (1 - hateful_rate) / (~hateful).mean())
    if has_ordinary:
        rate = settings.expected_hateful_rate
        # Hard negatives are assumed to be as common as hateful memes.
        for mask, fraction in ((hateful, rate), (~hateful & ~ordinary, rate), (ordinary, 1 - 2 * rate)):
            weights[mask] = fraction * len(labels) / max(1, mask.sum())
    slope, offset = _fit_platt_scaling(logits, hateful, weights, 1.0 if has_ordinary else PRIOR_STRENGTH)
    scores = expit(slope * logits + offset)

    if has_ordinary:
        false_positive_rates = np.array([settings.false_hateful_rate, settings.false_flag_rate])
        hateful_threshold, review_threshold = np.quantile(scores[ordinary], 1 - false_positive_rates).tolist()
        hateful_threshold = max(hateful_threshold, 0.5)
    else:
        # At a threshold of 0.5, a low-confidence model would classify almost nothing as hateful.
        order = scores.argsort()
        cumulative_weights = (weights[order].cumsum() - weights[order] / 2) / len(order)
        rate_threshold = np.interp(1 - hateful_rate, cumulative_weights, scores[order])
        hateful_threshold = float(np.clip(rate_threshold, *HATEFUL_THRESHOLD_RANGE))
        review_threshold = min(float(np.quantile(scores[hateful], 1 - REVIEW_RECALL)), MAX_REVIEW_THRESHOLD)
    review_threshold = min(review_threshold, hateful_threshold)
    screen_scores, full_scores = (expit(slope * values + offset) for values in depth_logits)
    screen_threshold = fit_screening_threshold(screen_scores, full_scores, weights, review_threshold)
    return (slope, offset), Thresholds(hateful_threshold, review_threshold, screen_threshold)


def _fit_platt_scaling(
    logits: FloatArray, hateful: BoolArray, weights: FloatArray, prior_strength: float
) -> tuple[float, float]:
    """The prior is centred on slope 1 and offset 0, so that a few rows cannot flatten or shift the logits far."""

    def compute_loss(parameters: FloatArray) -> float:
        scaled = parameters[0] * logits + parameters[1]
        penalty = prior_strength / 2 * ((parameters - [1, 0]) ** 2).sum()
        return float(weights @ (np.logaddexp(0, scaled) - hateful * scaled) + penalty)

    slope, offset = minimize(compute_loss, [1.0, 0.0], bounds=[(MIN_SLOPE, None), (None, None)]).x
    return float(slope), float(offset)
