"""Scans with failing stages, concurrent overwrites and corrupt models. The worker imports this module by name."""

import os
import shutil
from dataclasses import dataclass

import pytest

from camu_lib.execution.in_process_executor import IN_PROCESS_EXECUTOR
from camu_lib.judging.check import check
from camu_lib.matching.stage import HashStage
from camu_lib.media.decode import Meme
from camu_lib.monitoring.runs import record_run
from camu_lib.scanning.fetching import FetchedBatch, prefetch_batches
from camu_lib.store import registry
from camu_lib.store.database import open_transaction
from camu_lib.store.manifest import read_manifest, read_weights
from camu_lib.types import StoredObject
from camu_lib.utils.files import STARTER_DIRECTORY
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from fixtures.snapshot_queries import query_column, query_rows, read_last_run
from tests.support.helpers import build_meme


@dataclass(frozen=True)
class FaultyHashStage(HashStage):
    """Raises on a red image."""

    def load_model(self):
        compute_hashes = super().load_model()

        def compute_hashes_or_raise(memes):
            if any(meme.image.getpixel((0, 0)) == (255, 0, 0) for meme in memes):
                raise ValueError("injected")
            return compute_hashes(memes)

        return compute_hashes_or_raise


@pytest.fixture
def faulty_hash_stage(monkeypatch):
    monkeypatch.setattr("camu_lib.scanning.scanner.HashStage", FaultyHashStage)


def test_an_exceeded_failure_budget_fails_the_run_and_publishes(
    prefect_server, faulty_hash_stage, camu, uploads, home, monkeypatch
):
    for index in range(12):
        (uploads / f"{index}.png").write_bytes(build_meme(str(index), "red"))
        os.utime(uploads / f"{index}.png", (0, 0))
    shutil.copy(BENIGN_MEME, uploads / "newest.jpg")
    monkeypatch.setenv("CAMU_SCAN__BATCH_SIZE", "4")
    camu("scan", uploads, "--depth", "screen", status=1)
    run = read_last_run(home)
    assert run["counts"]["failed"] == 7
    assert "over the budget" in run["error"]
    assert query_column(home, "SELECT key, verdict FROM verdicts") == {"newest.jpg": "benign"}


def test_repeated_failures_start_a_retry_cooldown(prefect_server, faulty_hash_stage, camu, uploads, home):
    (uploads / "red.png").write_bytes(build_meme("a", "red"))

    def count_attempted_objects():
        camu("scan", uploads)
        return read_last_run(home)["counts"]["new"]

    assert [count_attempted_objects() for _ in range(4)] == [1, 1, 1, 0]
    with open_transaction(home) as db:
        db.execute("UPDATE objects SET scanned_at = scanned_at - INTERVAL 2 DAY")
    assert count_attempted_objects() == 1


@pytest.mark.slow
def test_a_duplicate_of_an_in_flight_meme_gets_its_rejection(faulty_hash_stage, settings, home):
    from camu_lib.scanning.scanner import Scanner  # imports Great Expectations, which the worker does not need

    meme = Meme(build_meme("a", "red"))

    def build_batch(key):
        return FetchedBatch({StoredObject(f"s3://uploads/{key}", key, "1", None): meme.sha256}, {meme.sha256: meme})

    with record_run(settings, "scan", "run") as run:
        scanner = Scanner(run, IN_PROCESS_EXECUTOR, "s3://uploads", "screen")
        batches = [scanner.claim_batch(build_batch(key)) for key in ("first", "duplicate")]
        assert [list(batch.claimed_memes) for batch in batches] == [[meme.sha256], []]
        for batch in batches:
            scanner.write_batch(batch, scanner.cascade.run_full_depth(scanner.screen_batch(batch)))
        assert list(scanner.claim_batch(build_batch("later")).claimed_memes) == [meme.sha256]

    query = "SELECT reason, detail, will_retry FROM rejections WHERE key = ?"
    [rejection] = query_rows(home, query, "first")
    assert (rejection["reason"], rejection["will_retry"]) == ("stage_failed", True)
    assert query_rows(home, query, "duplicate") == [rejection]
    assert read_last_run(home)["counts"].items() >= {"hash": 1, "judged": 0, "rejected": 2}.items()


def test_an_object_overwritten_for_the_fetch_and_restored_is_rescanned(prefect_server, camu, bucket, home, monkeypatch):
    def overwrite_and_prefetch(*arguments):
        bucket.put_object(Key="swapped", Body=BENIGN_MEME.read_bytes())
        bucket.Object("deleted").delete()
        return prefetch_batches(*arguments)

    for key in ("swapped", "deleted"):
        bucket.put_object(Key=key, Body=HATEFUL_MEME.read_bytes())
    with monkeypatch.context() as patch:
        patch.setattr("flows.classification.prefetch_batches", overwrite_and_prefetch)
        camu("scan", f"s3://{bucket.name}", "--depth", "screen")
    assert query_column(home, "SELECT key, verdict FROM verdicts") == {"swapped": "benign"}
    assert query_column(home, "SELECT key, reason FROM rejections") == {"deleted": "not_found"}
    bucket.put_object(Key="swapped", Body=HATEFUL_MEME.read_bytes())
    camu("scan", f"s3://{bucket.name}", "--depth", "screen")
    assert query_column(home, "SELECT key, verdict FROM verdicts") == {"swapped": "hateful"}


@pytest.mark.parametrize("file_name", ["weights.safetensors", "manifest.json"])
def test_a_corrupt_champion_fails_the_scan_and_can_be_rolled_back(file_name, prefect_server, camu, uploads, home):
    manifest = read_manifest(STARTER_DIRECTORY).model_copy(update={"version": "20270101-other"})
    path = registry.save_model(home, manifest, read_weights(STARTER_DIRECTORY)) / file_name
    camu("models", "promote", manifest.version)
    os.truncate(path, 500)
    shutil.copy(HATEFUL_MEME, uploads)
    assert str(path) in camu("scan", uploads, status=1).err
    assert query_rows(home, "FROM verdicts") == query_rows(home, "FROM rejections") == []
    assert manifest.version in camu("models", "list").out
    camu("models", "rollback")
    assert check(HATEFUL_MEME, depth="screen")[0].verdict == "hateful"
