"""Leases, decisions and appeals, through the calls that the page makes."""

import shutil
import threading

import httpx
import pytest

from camu_lib.labels.journal import read_applied_time
from camu_lib.store.database import open_database
from fixtures.dask_cluster import find_free_port
from fixtures.polling import wait_until
from fixtures.review_client import run_shift
from fixtures.snapshot_queries import query_column
from tests.support.helpers import find_files_containing
from tests.support.seeding import Upload, hash_name, replay_events, seed_scan

SOURCE = "seeded://forum"
pytestmark = pytest.mark.slow


def lease_item(client, **body):
    return wait_until(lambda: (response := client.call("next", **body))["key"] and response, 30)


def test_a_meme_is_leased_to_one_moderator_in_order_of_harm(start_review, log_in, home, receiver):
    seed_scan(home, [Upload(0.95, "sure", "sure"), Upload(0.2, "unsure", "unsure")], source=SOURCE)
    url = start_review(lease_minutes=2 / 60)
    first, second, admin = log_in(url, "m1"), log_in(url, "m2"), log_in(url, "boss", "admin")
    assert [lease_item(client)["key"] for client in (first, second)] == [hash_name("sure"), hash_name("unsure")]
    second.call("skip", keys=[hash_name("unsure")])
    assert lease_item(second)["key"] == hash_name("sure")  # once the first lease has expired
    with pytest.raises(httpx.HTTPStatusError, match="409"):
        first.decide(hash_name("sure"), "benign")
    decision_id = second.decide(hash_name("sure"), "hateful", rule_id="violence", target_groups=[" Roma"])
    second.decide(hash_name("sure"), "hateful", id=decision_id)  # a retry
    [event] = wait_until(lambda: receiver.events, 30)
    assert (event["moderator"], event["rule_id"], event["target_groups"]) == ("m2", "violence", ["roma"])
    assert first.post("/api/undo", json={"key": hash_name("sure"), "decision_id": decision_id}).status_code == 409
    second.call("undo", key=hash_name("sure"), decision_id=decision_id)
    assert wait_until(lambda: receiver.events[1:], 30)[0]["confirmed"] is False
    second.decide(hash_name("sure"), "escalate", note="is this satire?")
    assert (
        "Raised by m2: is this satire?"
        in lease_item(admin, filters={"source": SOURCE}, shown_keys=[hash_name("unsure")])["html"]
    )

    seed_scan(home, [Upload(0.3, "new", "new")], source="seeded://chat")  # no snapshot has it
    assert lease_item(first, filters={"source": "seeded://chat"})["key"] == hash_name("new")
    start_review.stop()
    assert query_column(home, "SELECT label FROM label_history") == ["undone", "escalated"]


def test_an_appeal_goes_to_another_moderator_and_survives_a_restore(start_review, log_in, camu, home, tmp_path):
    seed_scan(home, [Upload(0.9, "meme", key, user="u17") for key in ("appealed", "duplicate")], source=SOURCE)
    camu("labels", "set", f"{SOURCE}/appealed", "hateful", "--moderator", "m1")
    headers = {"authorization": f"Bearer {camu('users', 'add', 'forum', '--role', 'platform').out.split()[-1]}"}
    body = {"uri": f"{SOURCE}/appealed", "reason": "quixotic <b>satire</b>"}
    assert httpx.post(f"{start_review()}/api/appeals", json=body, headers=headers).json() == {"appeal_id": 1}
    assert "Appeal 1 is" in camu("appeals", "file", f"{SOURCE}/appealed").out
    camu("backup", tmp_path / "backup.tar")
    start_review.stop()
    shutil.rmtree(home)
    camu("restore", tmp_path / "backup.tar")

    url = start_review()
    first, second = log_in(url, "m1"), log_in(url, "m2")
    assert first.call("next")["key"] is None
    item = lease_item(second)
    assert "quixotic &lt;b&gt;satire" in item["html"]
    second.decide(item["key"], "benign", scope="object")
    wait_until(lambda: replay_events(home) == {"appealed": "benign", "duplicate": "hateful"}, 30)
    wait_until(lambda: query_column(home, "SELECT appealed_moderator, reversed FROM appeals") == {"m1": True}, 30)
    assert second.get("/search", params={"query": "u17"}).text.count(f">{SOURCE}/") == 2
    camu("forget", f"{SOURCE}/appealed")
    assert not find_files_containing(home, b"quixotic")


def test_each_acknowledged_decision_is_stored_once_despite_kills(camu, home):
    seed_scan(home, [Upload(0.5) for _ in range(200)], source=SOURCE)
    is_done = threading.Event()

    def write_batches():
        while not is_done.wait(1):
            seed_scan(home, [Upload(0.5), Upload(0.01)], source=SOURCE)

    (thread := threading.Thread(target=write_batches)).start()
    try:
        decisions = run_shift(home, find_free_port(), moderator_count=10, decision_count=150, kill_count=2)
    finally:
        is_done.set()
        thread.join()
    camu("publish")
    with open_database(home) as db:
        assert db.execute("SELECT label_id, decided_by FROM labels ORDER BY 1").fetchall() == sorted(
            row[:2] for row in decisions
        )
    assert query_column(home, "SELECT count(*) FROM verdicts WHERE confirmed") == [len(decisions)]


def test_a_decided_meme_is_withheld_until_the_index_has_seen_the_decision(start_review, log_in, home, monkeypatch):
    seed_scan(home, [Upload(0.95, "sure", "sure")], source=SOURCE)
    url = start_review()
    moderator, admin = log_in(url, "m1"), log_in(url, "boss", "admin")
    key = lease_item(moderator)["key"]
    with monkeypatch.context() as patch:
        patch.setattr("camu_lib.review.workers.ReviewWorkers._get_snapshot_path", lambda _: None)  # stalls the index
        moderator.decide(key, "escalate", note="satire?")
        wait_until(lambda: read_applied_time(home), 30)
        assert admin.call("next")["key"] is None
    assert "Raised by m1: satire?" in lease_item(admin)["html"]


def test_a_viewable_rejection_is_queued_by_its_uri_and_can_be_decided(start_review, log_in, camu, home):
    seed_scan(home, [Upload(0.01, key="replaced")], source=SOURCE)
    seed_scan(home, [Upload(None, key=key, version="2") for key in ("replaced", "other")], source=SOURCE)
    camu("publish")
    assert query_column(home, "SELECT reason FROM review_queue") == ["rejected"] * 2
    camu("labels", "set", f"{SOURCE}/replaced", "hateful", "--moderator", "m1")
    moderator = log_in(start_review(), "m2")
    item = lease_item(moderator)
    assert f"{SOURCE}/other" in item["html"]
    assert "could not be classified: truncated" in item["html"]
    decision_id = moderator.decide(item["key"], "benign")
    wait_until(lambda: replay_events(home) == {"replaced": "hateful", "other": "benign"}, 30)
    moderator.call("undo", key=item["key"], decision_id=decision_id)
    wait_until(lambda: replay_events(home)["other"] == "review", 30)
    assert lease_item(moderator)["key"] == item["key"]
