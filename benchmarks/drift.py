"""Simulates the drift check's false alarm rate and detection rate: `uv run python -m benchmarks.drift`."""

import numpy as np

from benchmarks.tables import print_row
from fixtures.drift_simulation import BASE_RATE, ELEVATED_RATE, DriftSimulation

NIGHTLY_MEME_COUNTS = (200, 2000, 200_000)


def main() -> None:
    print_row("Memes per night", "False alarms", "6%, first night", "6%, within 14", "4%, within 14", "Ramp to 6%")
    for meme_count in NIGHTLY_MEME_COUNTS:
        simulation = DriftSimulation(meme_count, seed=1)
        detection_rates = (
            simulation.measure_detection_rate(4000, [ELEVATED_RATE], 5),
            simulation.measure_detection_rate(1000, [ELEVATED_RATE] * 14),
            simulation.measure_detection_rate(1000, [0.04] * 14),
            simulation.measure_detection_rate(300, np.linspace(BASE_RATE, ELEVATED_RATE, 100).tolist()),
        )
        false_alarm_rate = simulation.measure_false_alarm_rate(1000, 100)
        print_row(f"{meme_count:,}", f"{false_alarm_rate:.2%}", *(f"{rate:.1%}" for rate in detection_rates))


if __name__ == "__main__":
    main()
