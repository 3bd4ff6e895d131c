"""Sends SIGKILL at sixteen random times. After each, a rerun of the command must equal an uninterrupted run."""

import os
import shutil
import signal
import time
from random import Random

import pytest
from prefect.settings import get_current_settings

from camu_lib.store import registry
from camu_lib.store.manifest import read_manifest, read_weights
from camu_lib.utils.files import STARTER_DIRECTORY
from fixtures.snapshot_queries import query_column, query_rows
from tests.support.fork_server import start_fork_server
from tests.support.helpers import build_fruit_labels, build_meme, import_rows, list_prefect_objects
from tests.support.seeding import Upload, seed_scan

pytestmark = pytest.mark.xdist_group("kills")
BATCH_SIZE = 2


@pytest.fixture(scope="module")
def fork_server(prefect_server):
    with start_fork_server(PREFECT_API_URL=get_current_settings().api.url) as fork_server:
        yield fork_server


def read_state(home):
    return {
        "verdicts": query_rows(home, "SELECT key, verdict, round(score, 2), text FROM verdicts ORDER BY key"),
        "rejections": query_column(home, "SELECT key, reason FROM rejections"),
        "changes": query_rows(home, "SELECT uri, previous_verdict, verdict, cause FROM verdict_history ORDER BY ALL"),
        "has_contiguous_seq": query_column(home, "SELECT count(*) = coalesce(max(seq), 0) FROM verdict_history"),
        "champion": read_manifest(registry.get_champion(home)).weights_sha256,
        "is_promotion_recorded": query_column(
            home, "SELECT bool_or(champion) FROM promotions JOIN models USING (model_version)"
        ),
        "running": query_column(home, "SELECT run_id FROM runs WHERE status = 'running'"),
    }


@pytest.fixture
def run_kill_trials(fork_server, home, tmp_path):
    def run_trials(trial_count, *arguments):
        """Return the state after an uninterrupted run, and the number of OCR calls in each trial's two runs."""
        initial_home, ocr_log = shutil.copytree(home, tmp_path / "before", symlinks=True), tmp_path / "ocr.log"
        variables = {name: value for name, value in os.environ.items() if name.startswith("CAMU_")}

        def start_command():
            return fork_server.start_command(*arguments, **variables, OCR_LOG=str(ocr_log))

        start_time = time.monotonic()
        start_command()
        assert fork_server.wait_for_exit() == 0
        duration, expected, rng, ocr_counts = time.monotonic() - start_time, read_state(home), Random(0), []
        while len(ocr_counts) < trial_count:
            shutil.rmtree(home)
            shutil.copytree(initial_home, home, symlinks=True)
            ocr_log.write_text("")
            # Stratified sampling, so that the kills cover the whole run.
            delay = duration * (len(ocr_counts) + rng.random()) / trial_count
            pid, deadline = start_command(), time.monotonic() + delay
            while (remaining_seconds := deadline - time.monotonic()) > 0:
                time.sleep(min(remaining_seconds, 0.2))
                if remaining_seconds > 0.2:
                    assert query_rows(home, "SELECT count(*) FROM verdicts")
            os.kill(pid, signal.SIGKILL)
            if fork_server.wait_for_exit() == 0:  # it exited before the signal
                duration *= 0.9
                continue
            assert query_rows(home, "SELECT count(*) FROM verdicts")
            start_command()
            assert fork_server.wait_for_exit() == 0
            assert read_state(home) == expected, f"after a kill at {delay:.3f} s"
            killed_run_ids = query_column(home, "SELECT run_id FROM runs WHERE status = 'interrupted'")
            for run in list_prefect_objects(get_current_settings().api.url, "flow_runs"):
                assert run["id"] not in killed_run_ids or run["state_type"] == "CRASHED"
            ocr_counts.append(len(ocr_log.read_text().split()))
        return expected, ocr_counts

    return run_trials


def test_a_killed_scan_resumes(run_kill_trials, camu, uploads, monkeypatch):
    for number, text in enumerate(["immigrants are vermin", "good morning", "nice cake", "see you soon", "ha ha"]):
        (uploads / f"{number}.png").write_bytes(build_meme(text))
    shutil.copy(uploads / "0.png", uploads / "duplicate")
    (uploads / "invalid").write_text("invalid")
    monkeypatch.setenv("CAMU_SCAN__BATCH_SIZE", str(BATCH_SIZE))
    camu("publish")
    expected, ocr_counts = run_kill_trials(4, "scan", uploads, "--depth", "screen")
    assert [row["verdict"] for row in expected["verdicts"]] == ["hateful", *["benign"] * 4, "hateful"]
    assert 5 <= min(ocr_counts) <= max(ocr_counts) <= 5 + BATCH_SIZE


def test_a_killed_retrain_gives_the_same_champion(run_kill_trials, camu, tiny_encoders, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMU_TRAINING__EPOCHS", "1")
    import_rows(camu, tmp_path, build_fruit_labels(130))
    monkeypatch.setenv("CAMU_TRAINING__MIN_NEW_LABELS", "100")
    expected, _ = run_kill_trials(2, "retrain")
    assert expected["champion"] != read_manifest(STARTER_DIRECTORY).weights_sha256


def test_a_killed_promotion_completes_on_rerun(run_kill_trials, camu, home):
    manifest = read_manifest(STARTER_DIRECTORY).model_copy(update={"version": "20270101-other"})
    registry.save_model(home, manifest, read_weights(STARTER_DIRECTORY))
    seed_scan(home, [Upload(0.9, "a", "a"), Upload(0.01, "b", "b")], model=manifest.version)
    seed_scan(home, [Upload(0.01, "a", "a"), Upload(0.9, "b", "b")])
    camu("publish")
    expected, _ = run_kill_trials(5, "models", "promote", manifest.version)
    assert ([row["verdict"] for row in expected["verdicts"]], expected["is_promotion_recorded"]) == (
        ["hateful", "benign"],
        [True],
    )


def test_a_killed_publication_records_each_change_once(run_kill_trials, camu, home, monkeypatch):
    seed_scan(home, [Upload(score / 10) for score in range(10)])
    camu("publish")
    monkeypatch.setenv("CAMU_THRESHOLDS__HATEFUL", "0.35")
    expected, _ = run_kill_trials(5, "publish")
    assert sum(change["cause"] == "threshold" for change in expected["changes"]) == 3
