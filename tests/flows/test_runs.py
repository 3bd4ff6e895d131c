import pytest
from prefect.settings import get_current_settings

from camu_lib.extractors import pipeline
from camu_lib.types import CamuError
from fixtures.snapshot_queries import query_column
from flows.retrain import retrain
from flows.schedules import from_settings
from tests.support.helpers import build_meme, list_prefect_objects
from tests.support.toy_stages import FaultyOcrExtractor


def test_a_failed_run_creates_an_artifact(prefect_server, camu):
    camu("retrain", "--force", status=1)
    artifacts = list_prefect_objects(get_current_settings().api.url, "artifacts")
    assert any("    Failed: too few labels to train on" in artifact["data"] for artifact in artifacts)


def test_each_retry_is_recorded_as_a_run(prefect_server, home):
    state = retrain.with_options(retries=1)(force=True, return_state=True)
    assert "too few labels" in state.message
    assert query_column(home, "SELECT status FROM runs") == ["failed", "failed"]


def test_an_invalid_time_zone_is_named(monkeypatch):
    monkeypatch.setenv("CAMU_SCHEDULES__TIME_ZONE", "Mars")
    with pytest.raises(CamuError, match=r"schedules\.time_zone: 'Mars' is not a zone"):
        from_settings()


def test_a_scan_rejects_memes_that_crash_or_hang_the_worker(prefect_server, camu, uploads, home, monkeypatch):
    monkeypatch.setattr(pipeline, "EXTRACTOR_CLASSES", [FaultyOcrExtractor])
    monkeypatch.setenv("CAMU_SCAN__HANG_SECONDS", "2")
    for color in ("red", "blue", "teal"):
        (uploads / color).write_bytes(build_meme("a", color))
    camu("scan", uploads, "--depth", "screen")
    assert query_column(home, "SELECT key, verdict FROM verdicts") == {"teal": "benign"}
    assert query_column(home, "SELECT key, detail FROM rejections WHERE will_retry") == {
        "red": "ocr: the worker was terminated by SIGSEGV",
        "blue": "ocr: the worker exited, or exceeded scan.hang_seconds=2",
    }
