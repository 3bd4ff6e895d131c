import pytest
from scipy.stats import binomtest

from camu_lib.utils.intervals import (
    estimate_auroc_from_counts,
    estimate_proportion,
    subtract_independent_estimates,
)


@pytest.mark.parametrize(("success_count", "sample_size"), [(1, 1), (0, 4), (3, 7), (500, 10_000)])
def test_proportion_matches_scipy(success_count, sample_size):
    expected = binomtest(success_count, sample_size).proportion_ci(method="wilson")
    assert estimate_proportion(success_count / sample_size, sample_size)[1:] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("auroc", [0, 1])
def test_auroc_of_one_pair_is_a_proportion_of_one_row(auroc):
    assert estimate_auroc_from_counts(auroc, 1, 1) == pytest.approx(estimate_proportion(auroc, 1), abs=1e-3)


def test_auroc_at_chance_has_the_variance_of_the_mann_whitney_statistic():
    margin = 1.96 * ((300 + 700 + 1) / (12 * 300 * 700)) ** 0.5
    assert estimate_auroc_from_counts(0.5, 300, 700) == pytest.approx((0.5, 0.5 - margin, 0.5 + margin), abs=1e-3)


def test_difference_matches_the_example_in_newcombe_1998():
    difference = subtract_independent_estimates(estimate_proportion(56 / 70, 70), estimate_proportion(48 / 80, 80))
    assert f"{difference:.4f}" == "0.2000 (0.0524 to 0.3339)"
