"""Measures the costs that must not grow with the database: `uv run python -m benchmarks.scale HOME COUNT [PART...]`.

HOME is filled with COUNT synthetic objects on the first run, and is reused by later runs.
"""

import hashlib
import os
import shutil
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import median
from types import SimpleNamespace

from benchmarks.command_timing import time_command
from benchmarks.large_database import SOURCE, populate_database
from benchmarks.tables import print_row
from camu_cli.main import main as run_camu
from camu_lib.config.settings import load_settings
from camu_lib.execution.in_process_executor import IN_PROCESS_EXECUTOR
from camu_lib.matching.queries import add_labelled_hashes, search_scanned_hashes
from camu_lib.monitoring.runs import Run
from camu_lib.scanning.fetching import FetchedBatch
from camu_lib.scanning.scanner import Scanner
from camu_lib.store import database
from camu_lib.store.snapshot import open_snapshot
from camu_lib.types import Classification, StoredObject, get_utc_now
from camu_lib.utils.files import ensure_directory
from fixtures.dask_cluster import find_free_port
from fixtures.paths import BENIGN_MEME, EXAMPLES_DIRECTORY
from fixtures.review_client import ReviewClient, run_shift, start_server
from fixtures.webhook_receiver import SECRET, WebhookReceiver

BATCH_COUNT, DECISION_COUNT = 20, 3
NEW_MEME_COUNT, DUPLICATE_COUNT = 29, 3  # in a batch
KEY_COUNT = 40
# It presses B a second after the last decision, and times the frame that shows the next meme.
TIME_KEY_SCRIPT = """async () => {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    const [previous, start] = [document.querySelector(".card"), performance.now()];
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "b", bubbles: true }));
    do await new Promise(requestAnimationFrame); while ([previous, null].includes(document.querySelector(".card")));
    return performance.now() - start;
}"""
rng = Random()


def choose_meme_number(object_count: int) -> str:
    return str(rng.randrange(object_count // 10) * 10 + 2)


def measure_batches(home: Path, object_count: int) -> None:
    """The scanner's own look-up and write, with the results of the models made up."""
    scanner, durations = Scanner(Run(load_settings(), "benchmark"), IN_PROCESS_EXECUTOR, SOURCE, "screen"), []
    for _ in range(BATCH_COUNT):
        names = [uuid.uuid4().hex for _ in range(NEW_MEME_COUNT)]
        names += [choose_meme_number(object_count) for _ in range(DUPLICATE_COUNT)]
        hashes = [hashlib.sha256(name.encode()).hexdigest() for name in names]
        objects = {StoredObject(f"{SOURCE}/{uuid.uuid4().hex}", "key", "1", get_utc_now()): item for item in hashes}
        start = time.perf_counter()
        batch = scanner.claim_batch(FetchedBatch(objects, {item: SimpleNamespace(sha256=item) for item in hashes}))
        batch.perceptual_hashes = {sha256: {rng.getrandbits(256)} for sha256 in batch.claimed_memes}
        scanner.runner.evidence_cache.write_outputs("ocr", [(item, item[::-1], b"[]") for item in batch.claimed_memes])
        fields = (scanner.cascade.manifest.version, "screen", 0.01, 0.01, "some text", None, (), ())
        scanner.match_batch(batch)
        scanner.write_batch(batch, {sha256: Classification(sha256, *fields) for sha256 in batch.claimed_memes})
        durations.append(time.perf_counter() - start)
    print_row("A batch's cache look-up and write", f"{median(durations):.3f} s")


def measure_decisions(home: Path, object_count: int) -> None:
    latencies, durations = [], []
    with WebhookReceiver() as receiver:
        variables = {"CAMU_ENFORCEMENT__WEBHOOK_URL": receiver.url, "CAMU_ENFORCEMENT__WEBHOOK_SECRET": SECRET}
        for _ in range(DECISION_COUNT):
            uri = f"{SOURCE}/{hashlib.md5(choose_meme_number(object_count).encode()).hexdigest()}.jpg"
            start = time.perf_counter()
            timing = time_command("labels", "set", uri, "hateful", "--by", "benchmark", "--no-snapshot", **variables)
            latencies.append(receiver.arrival_times[-1] - start)
            durations.append(timing.seconds)
    print_row("From the start of `camu labels set` to its webhook", f"{median(latencies):.2f} s")
    print_row("`camu labels set --no-snapshot`, to its exit", f"{median(durations):.2f} s")
    with database.open_transaction(home) as db:  # the synthetic memes have no image to hash
        add_labelled_hashes(db, {hashlib.sha256(b"3").hexdigest(): [rng.getrandbits(256)]})
    start = time.perf_counter()
    search_scanned_hashes(home)
    print_row("The search for a decision's reposts", f"{time.perf_counter() - start:.2f} s")


def measure_publication(home: Path, object_count: int) -> None:
    lock_database, hold_seconds = database._lock_database, []

    @contextmanager
    def lock_and_measure(home):
        with lock_database(home):
            start = time.perf_counter()
            yield
            hold_seconds.append(time.perf_counter() - start)

    database._lock_database = lock_and_measure
    for name in ("A publication", "A publication with a new threshold"):
        hold_seconds.clear()
        start = time.perf_counter()
        run_camu(["publish"])
        print_row(name, f"{time.perf_counter() - start:.1f} s", f"longest hold of the lock {max(hold_seconds):.2f} s")
        os.environ["CAMU_THRESHOLDS__REVIEW"] = str(0.228 + rng.random() / 1e6)
    del os.environ["CAMU_THRESHOLDS__REVIEW"]


def measure_review(home: Path, object_count: int) -> None:
    """It needs the snapshot that `publication` leaves."""
    from playwright.sync_api import sync_playwright

    with open_snapshot(home) as db:
        for (sha256,) in db.execute("SELECT sha256 FROM review_queue ORDER BY position LIMIT 2000").fetchall():
            BENIGN_MEME.copy(ensure_directory(home, "queued") / sha256)
    url, start = f"http://127.0.0.1:{(port := find_free_port())}", time.perf_counter()
    server = start_server(port)
    client = ReviewClient.for_new_user(url, home, "benchmark")
    listening_seconds, queue_size = time.perf_counter() - start, client.call("next")["queue_size"]
    print_row(
        f"`camu review`, with {queue_size:,} queued",
        f"{listening_seconds:.1f} s to log in",
        f"{time.perf_counter() - start:.1f} s to a meme",
    )
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page()
        page.context.add_cookies([{"name": name, "value": value, "url": url} for name, value in client.cookies.items()])
        page.goto(url)
        page.wait_for_selector(".card")
        milliseconds = sorted(page.evaluate(TIME_KEY_SCRIPT) for _ in range(KEY_COUNT))
    server.kill()
    print_row(
        "From a key to the next meme",
        f"median {median(milliseconds):.0f} ms",
        f"95th percentile {milliseconds[KEY_COUNT * 95 // 100]:.0f} ms",
    )
    seconds = sorted(row[2] for row in run_shift(home, port, moderator_count=10, decision_count=200, kill_count=0))
    print_row(
        "Acknowledging ten moderators' decisions", f"95th percentile {seconds[len(seconds) * 95 // 100] * 1000:.0f} ms"
    )


def measure_scan_memory(home: Path, object_count: int) -> None:
    timing = time_command("scan", EXAMPLES_DIRECTORY, "--depth", "screen", "--limit", 4)
    print_row("A scan of four memes", timing, f"peak memory {timing.peak_gb:.2f} GB")


PARTS = {
    "batches": measure_batches,
    "decisions": measure_decisions,
    "publication": measure_publication,
    "review": measure_review,
    "memory": measure_scan_memory,
}


def main(home: Path, object_count: int, part_names: list[str]) -> None:
    # The synthetic objects exist nowhere, so no credentials are available to look for their images on AWS.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(CAMU_HOME=str(home), AWS_EC2_METADATA_DISABLED="true", AWS_SHARED_CREDENTIALS_FILE=os.devnull)
    if not database.get_database_path(home).exists():
        populate_database(home, object_count)
    print_row(f"{object_count:,} objects", f"{database.get_database_path(home).stat().st_size / 1e9:.2f} GB")
    for name in part_names or PARTS:
        PARTS[name](home, object_count)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]), sys.argv[3:])
