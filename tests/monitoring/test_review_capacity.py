import re
from datetime import timedelta

import pytest

from camu_lib.monitoring.review_capacity import advise_review_threshold
from camu_lib.store.database import open_transaction
from camu_lib.store.snapshot import open_snapshot
from camu_lib.types import get_utc_now
from fixtures.snapshot_queries import query_column
from tests.support.seeding import Upload, hash_name, seed_scan


def get_advice(home, daily_capacity):
    with open_snapshot(home) as snapshot:
        return advise_review_threshold(snapshot, daily_capacity)


def seed_two_days(home):
    """Seed 100 memes with the scores 0.00 to 0.99, of which the starter flags 90 and classifies 31 as hateful."""
    now = get_utc_now() - timedelta(hours=1)
    times = [now - timedelta(days=2 * (index % 2)) for index in range(100)]
    seed_scan(home, [Upload(index / 100, str(index), uploaded_at=time) for index, time in enumerate(times)])
    return now


def test_the_advised_threshold_fills_the_queue_to_capacity(camu, home, monkeypatch):
    seed_two_days(home)
    with open_transaction(home) as db:
        db.execute("UPDATE scores SET unreadable = true WHERE score = 0.01")
        db.execute("INSERT INTO spot_checks (sha256, run_id, weight) VALUES (?, 'seeded', 50)", [hash_name("2")])
    camu("publish")
    advice = get_advice(home, 25)
    assert advice.is_exceeded
    assert "queues 46.0 memes a day, measured on 100 memes that were uploaded in 2.0 days" in advice.message
    threshold = re.search(r"thresholds.review = (\S+) is the lowest", advice.message)[1]
    assert threshold == "0.511"
    monkeypatch.setenv("CAMU_THRESHOLDS__REVIEW", threshold)
    camu("publish")
    assert query_column(home, "SELECT count(*) FROM review_queue") == [50]
    assert not get_advice(home, 25).is_exceeded


@pytest.mark.parametrize(
    ("daily_capacity", "expected", "is_exceeded"),
    [
        (0, "Set review.daily_capacity", False),
        (15, "No review threshold fits the capacity of 15 a day, because 15.5 a day are", True),
        (48, "thresholds.review = 0.0301 is the lowest", False),
        (50, "covers every upload", False),
    ],
)
def test_duplicates_old_uploads_and_other_models_are_not_counted(camu, home, daily_capacity, expected, is_exceeded):
    now = seed_two_days(home)
    seed_scan(home, [Upload(0.5, "50", uploaded_at=now), Upload(0.5, uploaded_at=now - timedelta(days=29))])
    seed_scan(home, [Upload(0.5, uploaded_at=now)], model="earlier")
    camu("publish")
    advice = get_advice(home, daily_capacity)
    assert "queues 45.0 memes a day" in advice.message
    assert (expected in advice.message, advice.is_exceeded) == (True, is_exceeded)


def test_no_uploads_give_no_threshold(camu, home):
    camu("publish")
    assert get_advice(home, 10) == ("The champion has scored no uploads, so the review workload is unknown.", False)


def test_the_advised_threshold_also_limits_image_signals(camu, home):
    seed_scan(home, [Upload(0.0, str(index)) for index in range(10)])
    with open_transaction(home) as db:
        db.execute("UPDATE scores SET image_score = score_id / 20, image_signal = 'A signal.'")
    camu("publish")
    assert "queues 9.0 memes a day" in get_advice(home, 4).message
    assert "thresholds.review = 0.301 is the lowest" in get_advice(home, 4).message
