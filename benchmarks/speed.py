"""The table in docs/performance.md: `benchmarks/run DATA [PART...]`. Each scan has a new process and CAMU_HOME."""

import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import harmonic_mean, mean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.command_timing import Timing, time_command
from benchmarks.large_database import populate_database
from benchmarks.real_uploads import list_images, list_stream, select_half
from benchmarks.synthetic_uploads import generate_tiny_memes
from benchmarks.tables import format_proportion, print_row
from camu_lib.scanning.selection import Selection, find_pending_objects
from camu_lib.store.database import open_database
from camu_lib.store.manifest import read_manifest
from camu_lib.store.snapshot import open_snapshot
from camu_lib.types import StoredObject, get_utc_now
from camu_lib.utils.files import STARTER_DIRECTORY
from fixtures.dask_cluster import find_free_port
from fixtures.fixed_source import FixedSource
from fixtures.paths import BENIGN_MEME, CAMU_EXECUTABLE, HATEFUL_MEME
from fixtures.snapshot_queries import read_last_run

BASELINE_MEME_COUNT = 24
STREAM_DEPTHS = "auto", "full", "auto", "auto"  # one part of the baseline precedes each, since a machine's speed drifts
MEMORY_MEME_COUNTS = 2000, 20_000
SCANNED_FILE_COUNT = 100_000
LEDGER_OBJECT_COUNT = 1_000_000
STAGE_NAMES = ("hash", "ocr", "picture_tower", "classify", "detect", "caption")
THRESHOLDS = read_manifest(STARTER_DIRECTORY).thresholds


class ScanResult(NamedTuple):
    timing: Timing
    counts: dict[str, int]
    seconds: dict[str, float]
    verdicts: pd.DataFrame  # indexed by key

    @property
    def processing_seconds(self) -> float:
        return self.seconds["total"] - self.seconds["load_models"]

    @property
    def throughput(self) -> float:
        return self.counts["judged"] / self.processing_seconds

    def __str__(self) -> str:
        startup_seconds = self.timing.seconds - self.processing_seconds
        return f"{self.throughput:.2f} memes per second, after {startup_seconds:.0f} s of start-up"

    def format_stage_milliseconds(self) -> str:
        names = (name for name in STAGE_NAMES if name in self.counts)
        return ", ".join(f"{name} {1000 * self.seconds[name] / self.counts[name]:.0f}" for name in names)


class Workspace(NamedTuple):
    data_directory: Path
    scratch_directory: Path

    def write_uploads(self, files: Iterable[tuple[str, bytes]]) -> Path:
        (upload_directory := self.scratch_directory / uuid.uuid4().hex).mkdir()
        for name, content in files:
            (upload_directory / name).write_bytes(content)
        return upload_directory

    def scan_files(self, files: Iterable[tuple[str, bytes]], depth: str, **variables: str) -> ScanResult:
        return self.scan_directory(self.write_uploads(files), depth, **variables)

    def scan_directory(self, upload_directory: Path, depth: str, **variables: str) -> ScanResult:
        home = self.scratch_directory / uuid.uuid4().hex
        timing = time_command("scan", upload_directory, "--depth", depth, CAMU_HOME=home, **variables)
        with open_snapshot(home) as db:
            query = """SELECT key, verdict, score, depth, unreadable OR image_signal NOT NULL AS has_other_flag
                       FROM verdicts ORDER BY key"""
            verdicts = db.sql(query).df().set_index("key")
        with open_database(home) as db:
            query = "SELECT key, screen_score FROM objects JOIN scores USING (sha256)"
            screen_scores = pd.Series(dict(db.execute(query).fetchall()))
        run = read_last_run(home)
        print(run["counts"], run["seconds"], file=sys.stderr)
        return ScanResult(timing, run["counts"], run["seconds"], verdicts.assign(screen_score=screen_scores))


def measure_baseline_seconds(upload_directory: Path, part_index: int) -> float:
    """Return the seconds per meme, on one part of the sample."""
    paths, sample_size = sorted(upload_directory.iterdir()), BASELINE_MEME_COUNT + 1
    warmup_path, *sample = paths[:: len(paths) // sample_size][:sample_size]
    command = [sys.executable, "-m", "benchmarks.baseline", warmup_path, *sample[part_index :: len(STREAM_DEPTHS)]]
    result = json.loads(subprocess.check_output(command))
    print(result, file=sys.stderr)
    return result["seconds_a_meme"]


def measure_stream(workspace: Workspace) -> None:
    paths = list_stream(workspace.data_directory, "evaluation")
    upload_directory = workspace.write_uploads(
        (f"{index:03}-{path.name}", path.read_bytes()) for index, path in enumerate(paths)
    )
    baseline_seconds, scans = [], {"auto": [], "full": []}
    for part_index, depth in enumerate(STREAM_DEPTHS):
        baseline_seconds.append(measure_baseline_seconds(upload_directory, part_index))
        scans[depth].append(scan := workspace.scan_directory(upload_directory, depth))
        print_row(depth, f"{scan}, {scan.timing.peak_gb:.2f} GB; milliseconds: {scan.format_stage_milliseconds()}")
    print_row("The baseline", f"{(baseline_throughput := 1 / mean(baseline_seconds)):.3f} memes per second")
    for depth, runs in scans.items():
        throughput = harmonic_mean(scan.throughput for scan in runs)
        print_row(
            depth, f"{throughput:.2f} memes per second, {throughput / baseline_throughput:.1f} times the baseline"
        )
    auto_scan = scans["auto"][0]
    auto, full = auto_scan.verdicts, scans["full"][0].verdicts
    is_ordinary = np.array(["ordinary_memes" in path.parts for path in paths])
    print_row("Run at full depth by auto", f"{(auto.depth == 'full').mean():.1%}")
    print_row("The same, of the ordinary memes", f"{(auto.depth[is_ordinary] == 'full').mean():.1%}")
    is_kept = (auto.verdict != "benign")[full.verdict != "benign"]
    print_row(f"Of the {len(is_kept)} that full flags, auto flags", format_proportion(is_kept.to_numpy()))
    print_row("Verdicts that differ", f"{(auto.verdict != full.verdict).sum()} of {len(auto)}")
    model_seconds = sum(auto_scan.seconds.get(name, 0) for name in ("decode", *STAGE_NAMES))
    print_row("Of auto's time, outside those stages", f"{1 - model_seconds / auto_scan.processing_seconds:.1%}")


def measure_screening(workspace: Workspace) -> None:
    """Show what each screening threshold costs and gains, on the tuning halves."""
    paths = list_stream(workspace.data_directory, "tuning")
    for name in ("multi3hate/en", "mimic"):
        paths += [
            path
            for path in select_half(list_images(workspace.data_directory / name), "tuning")[:60]
            if path not in paths
        ]
    scan = workspace.scan_files(
        ((f"{index:03}-{path.name}", path.read_bytes()) for index, path in enumerate(paths)), "full"
    )
    rows = scan.verdicts.assign(is_ordinary=["ordinary_memes" in path.parts for path in paths])
    is_gained = (rows.score >= THRESHOLDS.review) & (rows.screen_score < THRESHOLDS.review) & ~rows.has_other_flag
    is_lost = (rows.verdict == "benign") & (rows.screen_score >= THRESHOLDS.review)
    full_seconds = sum(scan.seconds[name] for name in ("detect", "caption")) / len(rows)
    print_row(
        f"Of {len(rows)} memes, flagged; by a caption; cleared by one",
        f"{(rows.verdict != 'benign').sum()}; {is_gained.sum()}; {is_lost.sum()}",
    )
    for threshold in (0.02, 0.045, 0.1, 0.15, 0.2, THRESHOLDS.review):
        is_selected = rows.screen_score >= threshold
        print_row(
            f"From a screening score of {threshold:.3f}",
            f"{is_selected[rows.is_ordinary].mean():.1%} of ordinary memes; "
            f"{(is_gained & is_selected).sum()} flags gained in {is_selected.sum() * full_seconds:.0f} s",
        )
    print(rows[is_gained | is_lost].to_string(), file=sys.stderr)


def measure_memory(workspace: Workspace) -> None:
    scans = (workspace.scan_files(generate_tiny_memes(count), "screen") for count in MEMORY_MEME_COUNTS)
    print_row(
        "Peak memory at {:,} and {:,} tiny memes".format(*MEMORY_MEME_COUNTS),
        ", ".join(f"{scan.timing.peak_gb:.2f} GB" for scan in scans),
    )


def measure_median_time(*arguments: object) -> str:
    return f"{median(time_command(*arguments).seconds for _ in range(3)):.2f} s"


def record_files_as_scanned(home: Path, upload_directory: Path) -> None:
    """Point the ledger's synthetic objects, which have scores, at the files in `upload_directory`."""
    listing = pd.DataFrame(
        [(path.as_uri(), f"0-{path.stat().st_mtime_ns}") for path in upload_directory.iterdir()],
        columns=["uri", "version"],
    )
    with open_database(home) as db:
        db.register("listing", listing.assign(row_index=range(len(listing))))
        db.execute(
            """UPDATE objects SET uri = listing.uri, version = listing.version, source = ?, scanned_at = ?
               FROM listing WHERE objects.rowid = row_index""",
            [upload_directory.as_uri(), get_utc_now()],
        )


def measure_commands(workspace: Workspace) -> None:
    os.environ["CAMU_HOME"] = str(home := workspace.scratch_directory / "commands")
    upload_directory = workspace.write_uploads((f"{index}.jpg", b"") for index in range(SCANNED_FILE_COUNT))
    populate_database(home, SCANNED_FILE_COUNT)
    record_files_as_scanned(home, upload_directory)
    time_command("scan", upload_directory)
    print_row("camu --help", measure_median_time("--help"))
    print_row("camu sql", measure_median_time("sql", "SELECT verdict, count(*) FROM verdicts GROUP BY ALL"))
    print_row(
        "camu check on one file; on one that needs full depth",
        f"{measure_median_time('check', BENIGN_MEME)}; {measure_median_time('check', HATEFUL_MEME)}",
    )
    print_row(
        f"Nothing new among {SCANNED_FILE_COUNT:,}, with no server", measure_median_time("scan", upload_directory)
    )
    command = [str(CAMU_EXECUTABLE), "up", "--port", str(find_free_port())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        try:
            next(line for line in server.stdout if "CAMU is up" in line)
            time.sleep(10)  # while its worker starts
            print_row("The same, with a server", measure_median_time("scan", upload_directory))
        finally:
            server.terminate()
            server.stdout.read()
    print(read_last_run(home), file=sys.stderr)
    print_row("camu publish over those", measure_median_time("publish"))
    measure_ledger_lookup(workspace.scratch_directory / "ledger")


def measure_ledger_lookup(home: Path) -> None:
    populate_database(home, LEDGER_OBJECT_COUNT)
    with open_database(home) as db:
        rows = db.execute("SELECT uri, key, version, uploaded_at FROM objects").fetchall()
    listing = [StoredObject(*row) for row in rows]
    listing += [StoredObject(f"s3://uploads/{index}", str(index), "1", get_utc_now()) for index in range(1000)]
    start = time.perf_counter()
    with find_pending_objects(home, FixedSource(listing), Selection()) as pending:
        seconds = time.perf_counter() - start
        print_row(f"Finding {pending.count:,} new among {LEDGER_OBJECT_COUNT:,} known", f"{seconds:.1f} s")


PARTS = {
    "stream": measure_stream,
    "screening": measure_screening,
    "commands": measure_commands,
    "memory": measure_memory,
}


def main(data_directory: Path, part_names: Sequence[str] = ()) -> None:
    """Run all parts if `part_names` is empty."""
    with TemporaryDirectory() as scratch_directory:
        print_row("Measure", "Result")
        for name in part_names or PARTS:
            PARTS[name](Workspace(data_directory, Path(scratch_directory)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
