import numpy as np
import pytest
from scipy.special import expit

from camu_lib.config.training_sections import TrainingSettings
from camu_lib.training.calibration import calibrate_model
from camu_lib.training.screening_threshold import fit_screening_threshold
from camu_lib.types import Label


def calibrate_logits(logits, labels, hateful_rate=0.5):
    """Calibrate a model whose logits are the same at both depths."""
    return calibrate_model(logits, (logits, logits), labels, hateful_rate, TrainingSettings())


def test_ordinary_rows_bound_false_positive_rates():
    rng, size = np.random.default_rng(0), 20_000
    logits = np.concatenate([rng.normal(2, 2, size), rng.normal(-2, 2, size), rng.normal(-2, 2, size)])
    labels = [Label(None, "", hateful=group == 0, ordinary=group == 2) for group in range(3) for _ in range(size)]
    (slope, offset), thresholds = calibrate_logits(logits, labels)
    # These logits are exact log-likelihood ratios, so only the prior of 5% is missing.
    assert (slope, offset) == pytest.approx((1, np.log(5 / 95)), abs=0.06)
    benign_scores = expit(slope * rng.normal(-2, 2, 200_000) + offset)
    assert (benign_scores >= thresholds.hateful).mean() == pytest.approx(0.003, abs=0.001)
    assert (benign_scores >= thresholds.review).mean() == pytest.approx(0.036, abs=0.004)


def test_prior_limits_calibration_on_few_rows():
    labels = [Label(None, "", hateful=index < 5) for index in range(10)]
    (slope, offset), _ = calibrate_logits(np.linspace(-1, 1, 10), labels)
    assert 0.5 < slope < 1
    assert offset == pytest.approx(0, abs=0.01)


def test_confident_model_keeps_a_review_range():
    labels = [Label(None, "", hateful=index < 50) for index in range(100)]
    _, thresholds = calibrate_logits(np.repeat([5.0, -5.0], 50), labels)
    assert (thresholds.hateful, thresholds.review, thresholds.screen) == pytest.approx((0.5, 0.25, 0.25))


def test_weak_model_predicts_overall_hateful_rate():
    rng, size = np.random.default_rng(0), 5000
    labels = [Label(None, "", hateful=index < size) for index in range(2 * size)]
    logits = np.concatenate([rng.normal(0.125, 0.5, size), rng.normal(-0.125, 0.5, size)])
    (slope, offset), thresholds = calibrate_logits(logits, labels, hateful_rate=0.4)
    assert (slope, offset) == pytest.approx((1, np.log(40 / 60)), abs=0.06)
    predicted = expit(slope * logits + offset) >= thresholds.hateful
    assert 0.4 * predicted[:size].mean() + 0.6 * predicted[size:].mean() == pytest.approx(0.4, abs=0.005)


@pytest.mark.parametrize("row_count", [300, 30_000])
def test_screening_threshold_keeps_99_percent_of_flags(row_count):
    rng, full_depth_rates = np.random.default_rng(0), []
    for caption_effect in (0.3, 2):
        logits = rng.normal(-5, 2, 10**6)
        screen_scores, full_scores = expit(logits), expit(logits + rng.normal(0, caption_effect, len(logits)))
        threshold = fit_screening_threshold(screen_scores[:row_count], full_scores[:row_count], np.ones(row_count), 0.1)
        needs_full_depth = screen_scores >= threshold
        assert needs_full_depth[full_scores >= 0.1].mean() >= 0.99
        full_depth_rates.append(needs_full_depth.mean())
    assert full_depth_rates[0] < 0.2 < 0.6 < full_depth_rates[1]
