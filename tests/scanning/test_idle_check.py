import pytest

from camu_lib.monitoring.runs import record_run
from camu_lib.scanning.idle_check import is_scan_idle
from camu_lib.scanning.selection import Selection
from camu_lib.sources.factory import ScanTarget


@pytest.fixture
def target(settings, uploads):
    return ScanTarget(str(uploads), settings)


def record_scan(settings, listing_seconds):
    with record_run(settings, "scan", str(listing_seconds)) as run:
        run.metrics.add_seconds({"list": listing_seconds})


def test_a_scan_is_idle_until_any_source_has_a_selected_object(settings, target, uploads, tmp_path, home):
    (tmp_path / "empty").mkdir()
    targets = [target._replace(uri=str(tmp_path / "empty")), target]
    record_scan(settings, 0.1)
    assert is_scan_idle(home, targets, Selection())
    (uploads / "a.png").write_bytes(b"new")
    assert not is_scan_idle(home, targets, Selection())
    assert is_scan_idle(home, targets, Selection(exclude=["a.png"]))


def test_a_slow_or_unmeasured_listing_is_not_repeated(settings, target, home):
    assert not is_scan_idle(home, [target], Selection())
    record_scan(settings, 60)
    assert not is_scan_idle(home, [target], Selection())


def test_a_queue_or_a_missing_source_is_left_to_the_flow(settings, target, tmp_path, home):
    record_scan(settings, 0.1)
    assert not is_scan_idle(home, [target._replace(queue_url="http://127.0.0.1:1/queue")], Selection())
    assert not is_scan_idle(home, [target._replace(uri=str(tmp_path / "missing"))], Selection())
