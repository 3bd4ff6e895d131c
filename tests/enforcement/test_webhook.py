import time
from types import SimpleNamespace

import pytest

from camu_lib.config.settings import load_settings
from camu_lib.enforcement import webhook
from camu_lib.enforcement.webhook_thread import send_events_in_background
from camu_lib.labels.decisions import make_decision
from camu_lib.store.database import fetch_column, open_database
from camu_lib.types import Label
from fixtures.polling import wait_until
from tests.support.seeding import Upload, hash_name, read_events, seed_reposts, seed_scan

SOURCE = "seeded://forum"
pytestmark = [pytest.mark.usefixtures("no_snapshots"), pytest.mark.slow]


def decide_meme(name, hateful=True):
    make_decision(load_settings(), hash_name(name), Label(None, None, hateful, moderator="m1", kind="review"))


def test_decisions_and_their_successors_are_sent_from_configuration_on(camu, home, receiver, monkeypatch):
    seed_scan(home, [Upload(0.9, name, name, user="u1") for name in ("old", "a", "repost", "model")], source=SOURCE)
    decide_meme("old")
    monkeypatch.delenv("CAMU_ENFORCEMENT__WEBHOOK_SECRET")
    webhook.register_webhook(load_settings())
    receiver.secret = (home / "private" / "webhook_secret").read_text().strip()
    camu("labels", "set", f"{SOURCE}/a", "hateful", "--moderator", "m1", "--rule-id", "R1")
    [event] = receiver.events
    assert (event["rule_id"], event["metadata"], event["changed_at"][-1]) == ("R1", {"user": "u1"}, "Z")
    seed_reposts(home, "a", "repost")
    seed_scan(home, [Upload(0.01, "other", key, version="2") for key in ("a", "model", "old")], source=SOURCE)
    camu("labels", "retract", hash_name("a"))
    assert [(event["key"], event["cause"], event["confirmed"]) for event in receiver.events] == [
        ("a", "label", True),
        ("repost", "repost", True),
        ("a", "scan", False),
        ("repost", "label", False),
    ]
    assert [event["webhook_id"] for event in receiver.events] == [f"evt_{event['seq']}" for event in receiver.events]


def test_receiver_gets_every_event_in_order_after_an_hour_down(home, receiver, monkeypatch, caplog):
    monkeypatch.setenv("CAMU_ENFORCEMENT__WEBHOOK_EVENTS", "all")
    monkeypatch.setattr(webhook, "PAGE_SIZE", 2)
    # It starts an hour in the past, so that the receiver accepts the timestamps at the end.
    clock = SimpleNamespace(now=time.time() - 3600)
    monkeypatch.setattr(webhook, "time", SimpleNamespace(time=lambda: clock.now))
    webhook.register_webhook(settings := load_settings())
    receiver.status = 503
    for second in range(0, 3600, 10):
        clock.now += 10
        if second % 1200 == 0:
            seed_scan(home, [Upload(0.9), Upload(0.01)])
        webhook.send_due_events(settings)
    assert 12 <= receiver.request_count <= 24  # the delay doubles up to five minutes
    receiver.status = 200
    while not receiver.events:
        clock.now += 10
        webhook.send_due_events(settings)
    assert (
        [event["seq"] for event in receiver.events] == [event["seq"] for event in read_events(home)] == [*range(1, 7)]
    )
    with open_database(home) as db:
        [message] = fetch_column(db, "SELECT message FROM alerts WHERE kind = 'webhook_failed'")
    assert "HTTP 503" in message
    assert "private" not in message + caplog.text


def test_delivery_resumes_after_a_crash(home, receiver, monkeypatch):
    seed_scan(home, [Upload(0.9, "a") for _ in range(3)])
    webhook.register_webhook(settings := load_settings())
    decide_meme("a")
    post_event = webhook._post_event

    def post_and_crash(*arguments):
        post_event(*arguments)
        if len(receiver.events) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(webhook, "_post_event", post_and_crash)
    with pytest.raises(KeyboardInterrupt):
        webhook.send_due_events(settings)
    webhook.send_due_events(settings)
    assert [event["seq"] for event in receiver.events] == [4, 5, 5, 6]


def test_background_thread_sends_another_commands_event(home, receiver, monkeypatch):
    monkeypatch.setattr("camu_lib.enforcement.webhook_thread.RETRY_POLL_INTERVAL_SECONDS", 3600)
    seed_scan(home, [Upload(0.9, "a")])
    with send_events_in_background(home):
        wait_until((home / webhook.CURSOR_PATH).exists)
        time.sleep(0.5)
        decide_meme("a")
        assert wait_until(lambda: receiver.events, 20)[0]["moderator"] == "m1"
