"""The statistics of the drift check, on simulated nights."""

import numpy as np
import pytest

from camu_lib.monitoring.drift import SHIFT_WINDOW_NIGHT_COUNT, Night, observe_night
from fixtures.drift_simulation import BASE_RATE, ELEVATED_RATE, DriftSimulation


@pytest.mark.slow
def test_false_alarms_are_rare_and_a_doubling_is_detected_in_one_night():
    simulation = DriftSimulation(2000)
    assert simulation.measure_false_alarm_rate(trial_count=200, night_count=60) <= 0.01
    assert simulation.measure_detection_rate(600, [ELEVATED_RATE], repeat_count=5) >= 0.95


@pytest.mark.parametrize(
    ("meme_count", "rates"), [(200, [ELEVATED_RATE] * 14), (2000, np.linspace(BASE_RATE, ELEVATED_RATE, 200))]
)
def test_a_rise_within_the_nightly_range_is_detected(meme_count, rates):
    assert DriftSimulation(meme_count).measure_detection_rate(40, rates) >= 0.9


def test_outliers_join_the_baseline_only_after_a_shift():
    history = [Night.from_counts(hateful_count, 2000) for hateful_count in [55, 65] * 14]

    def observe_count(hateful_count):
        expected, shift = observe_night(history, Night.from_counts(hateful_count, 2000))
        return tuple(round(rate, 2) for rate in shift) if shift else expected.direction

    assert [observe_count(hateful_count) for hateful_count in (1500, 58, 10, 59)] == [1, 0, -1, 0]
    assert [observe_count(140) for _ in range(SHIFT_WINDOW_NIGHT_COUNT - 1)] == [1] * (SHIFT_WINDOW_NIGHT_COUNT - 1)
    assert [observe_count(140) for _ in range(4)] == [(0.03, 0.07), 0, 0, 0]
