"""Which objects a scan selects, and what it records about them."""

from datetime import timedelta

import pytest

from camu_lib.scanning import ledger, selection
from camu_lib.scanning.metadata import merge_listed_metadata
from camu_lib.scanning.selection import Selection, find_pending_objects
from camu_lib.sources.uri_list import UriListSource
from camu_lib.store.database import open_transaction
from camu_lib.types import Rejection, StoredObject, get_utc_now
from fixtures.fixed_source import FixedSource
from fixtures.snapshot_queries import query_column
from tests.support.seeding import SEEDED_SOURCE, Upload, read_events, seed_scan

pytestmark = pytest.mark.slow


def build_object(version):
    return StoredObject(f"{SEEDED_SOURCE}/a", "a", version, None)


def count_pending(home, version):
    with find_pending_objects(home, FixedSource([build_object(version)]), Selection()) as pending:
        return pending.count


def reject_object(home, version, reason):
    with open_transaction(home) as db:
        ledger.record_outcomes(db, "run", SEEDED_SOURCE, {build_object(version): Rejection(reason, "detail", True)})


def test_rejected_version_leaves_the_verdict_standing(camu, home):
    seed_scan(home, [Upload(0.9, "hate", "a")])
    reject_object(home, "2", "fetch_failed")
    camu("publish")
    assert (
        query_column(home, "SELECT verdict FROM verdict_history")
        == query_column(home, "SELECT verdict FROM verdicts")
        == ["hateful"]
    )
    assert "The latest was rejected as fetch_failed" in camu("explain", "a").out
    assert count_pending(home, "1") == count_pending(home, "2") == 1
    seed_scan(home, [Upload(0.01, "other", "a", version="2")])
    camu("publish")
    assert query_column(home, "SELECT verdict FROM verdicts UNION ALL SELECT reason FROM rejections") == ["benign"]


@pytest.mark.parametrize("reason", ["not_found", "archived"])
def test_retries_back_off(home, reason, monkeypatch):
    for expected_count in (1, 1, 0):
        reject_object(home, "1", reason)
        assert count_pending(home, "1") == expected_count
    assert count_pending(home, "2") == 1
    monkeypatch.setattr(selection, "get_utc_now", lambda: get_utc_now() + timedelta(days=3))
    assert count_pending(home, "1") == 1
    monkeypatch.setattr(ledger, "get_utc_now", selection.get_utc_now)
    reject_object(home, "1", reason)
    monkeypatch.setattr(selection, "get_utc_now", lambda: get_utc_now() + timedelta(days=6))
    assert count_pending(home, "1") == 0


def test_list_metadata_reaches_known_and_repeated_objects(camu, home, settings, tmp_path):
    seed_scan(home, [Upload(0.9, key, key) for key in "ab"])
    (path := tmp_path / "list.csv").write_text(
        f"uri,version,User,post\n{SEEDED_SOURCE}/a,1, u17,1\n{SEEDED_SOURCE}/b,1,u17,2\n{SEEDED_SOURCE}/b,1,u18,\n"
    )
    for _ in range(2):
        with find_pending_objects(home, UriListSource(path.as_uri(), settings.s3), Selection()) as pending:
            merge_listed_metadata(home, pending.get_path("listing") / "0.parquet")
        camu("publish")
    assert query_column(home, "SELECT key, metadata FROM verdicts") == {
        "a": '{"user": "u17", "post": "1"}',
        "b": '{"user": "u18", "post": "2"}',
    }
    assert query_column(home, "SELECT metadata FROM replaced_metadata") == ['{"user": "u17", "post": "2"}']
    assert "u17       2" in camu("sql", "repeat_offenders", "--set", "field=User").out
    assert [event["cause"] for event in read_events(home)] == ["scan", "scan", "metadata", "metadata"]
