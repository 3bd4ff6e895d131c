"""Measures the cascade with a simulated judge: `uv run python -m benchmarks.judge DATA [arithmetic|overhead]`.

The model's scores are real. The judge's probabilities are drawn from a binormal model, independently of those scores.
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from benchmarks.command_timing import time_command
from benchmarks.starter_memes import classify_contents
from benchmarks.tables import print_row
from camu_lib.config.settings import load_settings
from camu_lib.execution.stage_runner import open_caching_runner
from camu_lib.judging.cascade import Cascade
from camu_lib.judging.judge import compute_ruling
from camu_lib.judging.verdict_rule import explain_verdict
from camu_lib.store.registry import get_champion
from camu_lib.types import JudgeAnswer, Judgment, Ruling
from fixtures.judge_server import API_KEY, JudgeServer
from fixtures.snapshot_queries import read_last_run

HATEFUL_RATE, CLEARED_SAMPLE_RATE = 0.05, 0.05
DRAW_COUNT = 100_000
OVERHEAD_MEME_COUNT = 100


def list_memes(data_directory: Path) -> dict[bool, list[Path]]:
    """Return hateful memes, and the ordinary ones that no threshold was set on."""
    hateful = [
        data_directory / directory / name
        for directory, labels in {"multi3hate/en": "multi3hate/en.csv", "mimic/images": "mimic/labels.csv"}.items()
        for name in pd.read_csv(data_directory / labels).query("label == 1").image
    ]
    return {True: hateful, False: sorted((data_directory / "ordinary_memes").iterdir())[1::2]}


def simulate_class(cascade: Cascade, table: pd.DataFrame, hateful: bool, auroc: float | None) -> pd.Series:
    """Return the fractions of these memes that are judged, flagged, classified as hateful, and queued."""
    separation = np.sqrt(2) * ndtri(auroc or 0.5)
    draws = np.random.default_rng(0).normal(separation / 2 * (1 if hateful else -1), size=DRAW_COUNT)
    rulings = pd.Series(map(compute_ruling, expit(separation * draws))).value_counts(normalize=True)
    totals = pd.Series(0.0, ["judged", "flagged", "hateful", "queued"])
    for item, is_flagged in zip(table.classification, table.flagged, strict=True):
        is_judged = bool(auroc) and (is_flagged or item.screen_score >= cascade.get_judge_threshold())
        for ruling in get_args(Ruling) if is_judged else [None]:
            judgment = ruling and Judgment(JudgeAnswer(0, None, (), "", ""), ruling)
            verdict = explain_verdict(item, None, judgment, cascade.thresholds)[1]
            queued = verdict != "benign" or is_flagged * CLEARED_SAMPLE_RATE
            totals += np.array([is_judged, verdict != "benign", verdict == "hateful", queued]) * rulings.get(
                ruling, float(not ruling)
            )
    return totals / len(table)


def measure_arithmetic(data_directory: Path) -> None:
    with open_caching_runner(settings := load_settings()) as runner:
        cascade = Cascade(runner, get_champion(settings.home), "screen")
        tables = {
            key: classify_contents(cascade, map(Path.read_bytes, paths))
            for key, paths in list_memes(data_directory).items()
        }
    print_row(
        "Judge", "Flagged", "Hateful", "Queue", "Judge calls", "Harmless judged", "Harmless classified as hateful"
    )
    for auroc in (None, 0.8, 0.9):
        hateful, harmless = (simulate_class(cascade, tables[key], key, auroc) for key in (True, False))
        stream = 1000 * (HATEFUL_RATE * hateful + (1 - HATEFUL_RATE) * harmless)
        print_row(
            f"AUROC {auroc}" if auroc else "None",
            *(f"{hateful.flagged:.0%}", f"{hateful.hateful:.0%}", f"{stream.queued:.0f}", f"{stream.judged:.0f}"),
            *(f"{harmless.judged:.1%}", f"{harmless.hateful:.2%}"),
        )


def measure_overhead(data_directory: Path) -> None:
    """Each scan has a new home, so the judge's time includes its qualification."""
    memes, hateful_count = list_memes(data_directory), round(HATEFUL_RATE * OVERHEAD_MEME_COUNT)
    with TemporaryDirectory() as name, JudgeServer() as server:
        (uploads := Path(name, "uploads")).mkdir()
        for path in (*memes[True][-hateful_count:], *memes[False][: OVERHEAD_MEME_COUNT - hateful_count]):
            shutil.copy(path, uploads)
        server.delay_seconds = 0.2
        judge = {"base_url": server.url, "model": "simulated", "api_key": API_KEY, "concurrency": 32}
        for title, section in {"No judge": {}, "A judge": judge}.items():
            timing = time_command(
                "scan", uploads, CAMU_HOME=(home := Path(name, title)), CAMU_JUDGE=json.dumps(section)
            )
            print_row(title, timing, f"{len(server.requests)} requests", read_last_run(home)["seconds"])


if __name__ == "__main__":
    parts = {"arithmetic": measure_arithmetic, "overhead": measure_overhead}
    for part_name in sys.argv[2:] or parts:
        parts[part_name](Path(sys.argv[1]))
