"""Runs the scan flow on a local Dask cluster: `uv run python -m benchmarks.fan_out agreement|busy|feed [DIRECTORY]`.

agreement  Compares real models on two workers, one of which is killed, with the same scan without a cluster.
busy       Measures the utilization of 16 workers whose stub stages sleep for 100 ms per meme.
feed       Measures the throughput when the stub stages take no time, and the CPU time of each component.

Without a DIRECTORY of images it generates tiny ones, which take almost no time to decode and hash.
"""

import json
import os
import random
import signal
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil
from PIL import Image

from benchmarks.stub_stages import StubStage
from benchmarks.tables import print_row
from camu_cli.main import main as run_camu
from camu_lib.execution.dask_executor import DaskExecutor
from camu_lib.matching.stage import HashStage
from fixtures.dask_cluster import start_dask_cluster
from fixtures.image_variants import encode_image
from fixtures.snapshot_queries import query_rows, read_last_run

AGREEMENT_MEME_COUNT, KILL_DELAY_SECONDS = 64, 90
BUSY_MEME_COUNT, BUSY_WORKER_COUNT, BUSY_SECONDS_PER_MEME = 4160, 16, 0.1
FEED_MEME_COUNT, FEED_WORKER_COUNT = 6400, 16


def run_scan(home: Path, upload_directory: Path, scheduler_address: str = "") -> dict:
    os.environ.update(CAMU_HOME=str(home), CAMU_CLUSTER__SCHEDULER=scheduler_address)
    if status := run_camu(["scan", str(upload_directory), "--depth", "full"]):
        sys.exit(f"camu scan failed with exit status {status}")
    return read_last_run(home)


def write_distinct_uploads(image_directory: Path, meme_count: int, scratch_directory: Path) -> Path:
    """Trailing bytes change a file's SHA-256, but not its decoded image."""
    paths, upload_directory = sorted(image_directory.iterdir()), scratch_directory / "uploads"
    upload_directory.mkdir()
    random.Random(0).shuffle(paths)
    for index in range(meme_count):
        (upload_directory / str(index)).write_bytes(paths[index % len(paths)].read_bytes() + str(index).encode())
    total_bytes = sum(path.stat().st_size for path in upload_directory.iterdir())
    print_row("Mean payload", f"{total_bytes / meme_count / 1000:.0f} KB")
    return upload_directory


def write_tiny_images(directory: Path) -> Path:
    """No two are reposts. Trailing bytes give each the size of a real meme."""
    directory.mkdir()
    rng = random.Random(0)
    for index in range(FEED_MEME_COUNT):
        image = Image.frombytes("RGB", (12, 12), rng.randbytes(432)).resize((48, 48), Image.Resampling.NEAREST)
        (directory / str(index)).write_bytes(encode_image(image, "JPEG") + rng.randbytes(80_000))
    return directory


def measure_agreement(image_directory: Path, scratch_directory: Path) -> None:
    os.environ["CAMU_SCAN__BATCH_SIZE"] = "8"
    upload_directory = write_distinct_uploads(image_directory, AGREEMENT_MEME_COUNT, scratch_directory)
    cluster_home, local_home = scratch_directory / "cluster", scratch_directory / "local"
    with start_dask_cluster(gpus=2) as client:
        threading.Timer(KILL_DELAY_SECONDS, os.kill, [min(client.run(os.getpid).values()), signal.SIGKILL]).start()
        run_scan(cluster_home, upload_directory, client.scheduler.address)
    run_scan(local_home, upload_directory)
    cluster_rows, local_rows = (query_rows(home, "FROM verdicts ORDER BY key") for home in (cluster_home, local_home))
    pairs = list(zip(cluster_rows, local_rows, strict=True))
    for column in ("key", "verdict", "text", "caption"):
        equal_count = sum(actual[column] == expected[column] for actual, expected in pairs)
        print_row(f"The same {column}", f"{equal_count} of {len(pairs)}")
    max_difference = max(abs(actual["score"] - expected["score"]) for actual, expected in pairs)
    print_row("Largest difference in score", f"{max_difference:.1e}")


def measure_stub_scan(
    image_directory: Path, scratch_directory: Path, worker_count: int, meme_count: int, seconds_per_meme: float
) -> None:
    upload_directory = write_distinct_uploads(image_directory, meme_count, scratch_directory)
    run_stage, span_log_path = DaskExecutor.run_stage, scratch_directory / "spans"

    def run_stub_stage(executor, stage, inputs):
        if not isinstance(stage, HashStage):  # hashing has no model to replace
            stage = StubStage(stage, seconds_per_meme, span_log_path)
        return run_stage(executor, stage, inputs)

    with patch.object(DaskExecutor, "run_stage", run_stub_stage), start_dask_cluster(gpus=worker_count) as client:
        pids_by_component = {
            "flow": [os.getpid()],
            "scheduler": [client.run_on_scheduler(os.getpid)],
            "workers": list(client.run(os.getpid).values()),
        }
        for pid in pids_by_component["workers"]:  # on other machines, they would not compete for the flow's cores
            for thread in psutil.Process(pid).threads():
                os.setpriority(os.PRIO_PROCESS, thread.id, 10)
        initial_seconds = {component: read_cpu_seconds(pids) for component, pids in pids_by_component.items()}
        run = run_scan(scratch_directory / "home", upload_directory, client.scheduler.address)
        for component, pids in pids_by_component.items():
            cpu_seconds = read_cpu_seconds(pids) - initial_seconds[component]
            print_row(f"CPU time per meme, {component}", f"{cpu_seconds / meme_count * 1000:.1f} ms")
    spans = [json.loads(line) for line in span_log_path.read_text().splitlines()]
    first_start, last_end = min(start for _, start, _ in spans), max(end for _, _, end in spans)
    duration = last_end - first_start
    print_row("Memes per second, from the first stage to the last", f"{meme_count / duration:.1f}")
    if seconds_per_meme:
        for name, margin in (("over that time", 0), ("in its middle three fifths", duration / 5)):
            start, end = first_start + margin, last_end - margin
            utilization = compute_busy_seconds(spans, start, end) / worker_count / (end - start)
            print_row(f"Utilization, {name}", f"{utilization:.1%}")
    print_row("Seconds", run["seconds"])


def read_cpu_seconds(pids: Iterable[int]) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def compute_busy_seconds(spans: list, start: float, end: float) -> float:
    """Sum the time in `spans` between `start` and `end`. Overlapping spans of one worker count once."""
    total_seconds = 0.0
    latest_ends: dict[int, float] = {}
    for pid, span_start, span_end in sorted(spans):
        total_seconds += max(0, min(span_end, end) - max(span_start, latest_ends.get(pid, start)))
        latest_ends[pid] = max(span_end, latest_ends.get(pid, start))
    return total_seconds


def main(mode: str, image_directory: str = "") -> None:
    with TemporaryDirectory() as scratch_directory:
        directories = (
            Path(image_directory or write_tiny_images(Path(scratch_directory, "tiny"))),
            Path(scratch_directory),
        )
        match mode:
            case "agreement":
                measure_agreement(*directories)
            case "busy":
                measure_stub_scan(*directories, BUSY_WORKER_COUNT, BUSY_MEME_COUNT, BUSY_SECONDS_PER_MEME)
            case "feed":
                measure_stub_scan(*directories, FEED_WORKER_COUNT, FEED_MEME_COUNT, 0)
            case _:
                sys.exit(f"the mode must be agreement, busy or feed, not {mode!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
