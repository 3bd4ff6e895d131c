"""Fits the screening threshold: the score below which a caption would almost never get a meme flagged."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from camu_lib.training.metrics import FloatArray
from camu_lib.types import Thresholds

TARGET_MISS_RATE = 0.005  # of full depth's flags; half the allowed 1%, since uploads differ from validation rows
MIN_FLAGGED_COUNT = 200  # fewer rows cannot estimate that quantile
EMPTY_TEXT_MARGIN = 1.1  # covers 16-bit rounding


def fit_screening_threshold(
    screen_scores: FloatArray, full_scores: FloatArray, weights: FloatArray, review_threshold: float
) -> float:
    """`weights` match the rows to the upload distribution. Uninformative screening scores give a low threshold."""
    flagged = full_scores >= review_threshold
    if flagged.sum() >= MIN_FLAGGED_COUNT:
        quantile = np.quantile(
            screen_scores[flagged], TARGET_MISS_RATE, weights=weights[flagged], method="inverted_cdf"
        )
        return min(review_threshold, float(quantile))
    # With few flagged rows, the margin is the largest logit increase that a caption caused.
    screen_logits, full_logits = (logit(scores.clip(1e-12, 1 - 1e-12)) for scores in (screen_scores, full_scores))
    return float(expit(logit(review_threshold) - max(0, (full_logits - screen_logits).max())))


def exempt_textless_images(thresholds: Thresholds, empty_text_score: float) -> Thresholds:
    """Raise the screening threshold above the score that a text-only model gives most uploads: those without text."""
    screen_threshold = max(thresholds.screen, empty_text_score * EMPTY_TEXT_MARGIN)
    return replace(thresholds, screen=min(thresholds.review, screen_threshold))
