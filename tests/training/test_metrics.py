import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics as sklearn_metrics

from camu_lib.training import metrics
from camu_lib.training.metrics import Predictions, estimate_auroc_gain, estimate_metric_gains, estimate_metrics

RNG = np.random.default_rng(0)
HATEFUL = RNG.random(100) < 0.4
SCORES = (HATEFUL + RNG.normal(size=100)).round(1)  # rounding creates ties


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(metrics, "RESAMPLE_COUNT", 100)


def test_values_match_scikit_learn():
    predicted = SCORES >= 0.5
    assert {name: estimate.value for name, estimate in estimate_metrics(HATEFUL, Predictions(SCORES, 0.5)).items()} == {
        "auroc": pytest.approx(sklearn_metrics.roc_auc_score(HATEFUL, SCORES)),
        "accuracy": pytest.approx(sklearn_metrics.accuracy_score(HATEFUL, predicted)),
        "macro_f1": pytest.approx(sklearn_metrics.f1_score(HATEFUL, predicted, average="macro")),
        "precision": pytest.approx(sklearn_metrics.precision_score(HATEFUL, predicted)),
        "recall": pytest.approx(sklearn_metrics.recall_score(HATEFUL, predicted)),
    }


@pytest.mark.parametrize("row_count", [10, 100])
def test_grouped_duplicates_do_not_narrow_intervals(row_count):
    hateful, scores, groups = HATEFUL[:row_count], SCORES[:row_count], np.arange(row_count)
    duplicated = estimate_metrics(hateful.repeat(5), Predictions(scores.repeat(5), 0.5), groups.repeat(5))
    for name, expected in estimate_metrics(hateful, Predictions(scores, 0.5)).items():
        assert duplicated[name] == pytest.approx(expected)


@pytest.mark.parametrize(("class_size", "max_low"), [(1, 0.5), (4, 0.7), (50, 0.99)])
def test_a_sample_without_errors_leaves_uncertainty(class_size, max_low):
    hateful = np.arange(2 * class_size) < class_size
    for estimate in estimate_metrics(hateful, Predictions(hateful.astype(float), 0.5)).values():
        assert estimate.value == 1
        assert 0 < estimate.low < max_low


def test_intervals_of_small_samples_cover_the_true_values():
    separation, hateful, rng = 2.5, np.arange(10) < 5, np.random.default_rng(0)
    samples = [Predictions(separation * hateful + rng.normal(size=10), separation / 2) for _ in range(50)]
    estimates = [estimate_metrics(hateful, sample) for sample in samples]
    for name in estimates[0]:
        true_value = norm.cdf(separation / (2**0.5 if name == "auroc" else 2))
        assert np.mean([row[name].low <= true_value <= row[name].high for row in estimates]) >= 0.9, name


def test_equal_rankings_have_zero_gain():
    assert estimate_auroc_gain(HATEFUL, SCORES, 2 * SCORES) == (0, 0, 0)


def test_pairing_detects_a_gain_that_separate_intervals_hide():
    model, baseline = Predictions(SCORES + 0.3 * HATEFUL, 0.5), Predictions(SCORES, 0.5)
    gains = estimate_metric_gains(HATEFUL, model, baseline)
    first, second = estimate_metrics(HATEFUL, model), estimate_metrics(HATEFUL, baseline)
    for name, gain in gains.items():
        assert gain.value == pytest.approx(first[name].value - second[name].value)
        assert gain.high - gain.low < (first[name].high - first[name].low) / 2
    assert gains["auroc"].low > 0
    assert first["auroc"].low < second["auroc"].high


def test_agreement_on_a_small_sample_does_not_prove_equality():
    hateful = np.arange(8) < 4
    predictions = Predictions(hateful.astype(float), 0.5)
    for gain in estimate_metric_gains(hateful, predictions, predictions).values():
        assert (gain.value, gain.low < -0.25, gain.high > 0.25) == (0, True, True)
