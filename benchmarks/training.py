"""Measures training's peak memory and the activation cache's speedup: `uv run python -m benchmarks.training DATA`."""

import re
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cross_validation import MemeSet
from benchmarks.tables import print_row
from camu_lib.config.settings import Settings
from camu_lib.execution.stage_runner import StageRunner, open_caching_runner
from camu_lib.store.activation_cache import ActivationCache
from camu_lib.training.challenger import prepare_trainer, train_challenger
from camu_lib.training.data.splits import partition_labels
from camu_lib.types import Label
from camu_lib.utils.run_metrics import RunMetrics

TIMED_LABEL_COUNT = 256


def measure_peak_gb(settings: Settings, labels: list[Label]) -> float:
    partition = partition_labels(labels, ())
    with open_caching_runner(settings) as runner:
        train_challenger(prepare_trainer(runner, partition.train, partition.validation))
    # Unlike getrusage, VmHWM excludes the memory of the parent process.
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1e6


def measure_memory(memes: MemeSet) -> None:
    settings = memes.load_settings(training={"epochs": 2})
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for label_count in (len(memes.labels) // 6, len(memes.labels)):
            peak_gb = pool.submit(measure_peak_gb, settings, memes.labels[:label_count]).result()
            print_row(f"{label_count} labels", f"peak {peak_gb:.2f} GB")


def measure_epoch_time(memes: MemeSet, layer_count: int) -> None:
    """An uncached epoch costs the frozen layers, timed while an empty cache fills, plus the training steps."""
    settings, metrics = memes.load_settings(training={"layers": layer_count}), RunMetrics()
    partition = partition_labels(memes.labels[:TIMED_LABEL_COUNT], ())
    with TemporaryDirectory() as directory, closing(ActivationCache(Path(directory))) as empty_cache:
        runner = StageRunner(settings, metrics, activation_cache=empty_cache)
        trainer = prepare_trainer(runner, partition.train, partition.validation)
        trainer.fit_linear_path()
        train_fraction = len(partition.train) / (len(partition.train) + len(partition.validation))
        frozen_seconds = train_fraction * (metrics.seconds["picture_tower"] + metrics.seconds["frozen_text"])
        with metrics.measure_time("epoch"):
            trainer.run_epoch(trainer.create_optimizer(), 0, 1)
    cached_seconds, uncached_seconds = metrics.seconds["epoch"], frozen_seconds + metrics.seconds["train"]
    print_row(
        f"n = {layer_count}",
        f"{len(partition.train)} memes",
        f"{uncached_seconds:.1f} s",
        f"{cached_seconds:.1f} s",
        f"{uncached_seconds / cached_seconds:.1f} times",
    )


def main(data_directory: Path) -> None:
    memes = MemeSet(data_directory, "harmeme")
    measure_memory(memes)
    for layer_count in (0, 4):
        measure_epoch_time(memes, layer_count)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
