"""Alert delivery from real scans to a local webhook receiver."""

import json
import shutil
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prefect.blocks.notifications import CustomWebhookNotificationBlock, SlackWebhook
from prefect.settings import get_current_settings

from camu_lib.sources.factory import open_source
from camu_lib.store.database import insert_rows, open_transaction
from camu_lib.types import get_utc_now
from fixtures.paths import BENIGN_MEME
from fixtures.polling import wait_until
from fixtures.snapshot_queries import query_column, query_rows, read_last_run
from tests.support.helpers import build_fruit_labels, build_meme, import_rows, list_prefect_objects, serve_in_thread
from tests.support.nights import seed_night
from tests.support.seeding import Upload

pytestmark = pytest.mark.usefixtures("prefect_server")
SECRET = "a-secret-token"


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.is_available:
            (self.server.messages if body else self.server.heartbeats).append(json.loads(body or "0"))
        self.send_response(200 if self.server.is_available else 503)
        self.end_headers()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    with serve_in_thread(HTTPServer(("127.0.0.1", 0), WebhookHandler)) as server:
        server.is_available, server.messages, server.heartbeats = True, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        monkeypatch.setenv("CAMU_ALERTS__WEBHOOK_URL", server.url)
        monkeypatch.setenv("CAMU_ALERTS__HEARTBEAT_URL", server.url)
        monkeypatch.setenv("CAMU_SCAN__DEPTH", "screen")
        yield server


def list_alert_kinds(receiver):
    return [message["kind"] for message in receiver.messages]


def test_an_alert_is_sent_once_and_retried_after_a_failure(receiver, camu, uploads, settings, home):
    def scan_uploads(text="", count=0):
        first_index = len(list(uploads.iterdir()))
        for index in range(first_index, first_index + count):
            # The trailing byte gives each file its own SHA-256.
            (uploads / f"{index}.png").write_bytes(build_meme(text) + bytes([index]))
        return camu("scan", uploads)

    for _ in range(5):
        seed_night([Upload(0.001) for _ in range(40)], source=open_source(str(uploads), settings).name)
    scan_uploads("coffee first", 2)
    assert (receiver.messages, len(receiver.heartbeats)) == ([], 1)
    scan_uploads("immigrants are vermin", 4)
    scan_uploads()
    [message] = receiver.messages
    assert "is high: 100.0% (4 of 4 memes), where 0.0% to" in message["text"]
    assert "vermin" not in json.dumps(message).lower()
    assert len(camu("sql", message["query"]).out.splitlines()) == 5

    receiver.is_available = False
    stderr = scan_uploads("immigrants are vermin", 4).err
    assert "not sent to the webhook (HTTP 503)" in stderr
    assert query_column(home, "SELECT count(*) FROM verdicts WHERE verdict = 'hateful'") == [8]
    assert query_column(home, "SELECT delivery_error FROM alerts WHERE delivered_at IS NULL") == ["webhook: HTTP 503"]
    receiver.is_available = True
    scan_uploads()
    scan_uploads()
    assert list_alert_kinds(receiver) == ["rate_high", "rate_high"]
    assert query_rows(home, "FROM alerts WHERE delivered_at IS NULL OR delivery_error IS NOT NULL") == []
    assert SECRET not in stderr + str(query_rows(home, "FROM runs")) + str(query_rows(home, "FROM alerts"))

    event_filter = {"filter": {"event": {"prefix": ["camu.alert.rate_high"]}}}
    wait_until(lambda: list_prefect_objects(get_current_settings().api.url, "events", event_filter)["total"] >= 2, 60)


def test_an_inactive_source_alerts_once_for_each_period(receiver, camu, uploads, home):
    def backdate_scans():
        with open_transaction(home) as db:
            db.execute("UPDATE objects SET scanned_at = scanned_at - INTERVAL 1 DAY")

    for period in (1, 2):
        shutil.copy(BENIGN_MEME, uploads / str(period))
        camu("scan", uploads)
        backdate_scans()
        camu("scan", uploads)
        camu("scan", uploads)
        assert list_alert_kinds(receiver) == ["no_uploads"] * period


def test_failed_and_killed_runs_and_a_held_model_are_reported(
    receiver, camu, tiny_encoders, uploads, tmp_path, home, monkeypatch
):
    with open_transaction(home) as db:
        killed_run = {"run_id": str(uuid.uuid4()), "kind": "scan", "status": "running", "started_at": get_utc_now()}
        insert_rows(db, "runs", [killed_run | dict.fromkeys(("counts", "seconds", "settings"), "{}")])
    shutil.copy(BENIGN_MEME, uploads)
    monkeypatch.setenv("CAMU_READERS__DETECTOR", "nowhere")
    camu("scan", uploads, "--depth", "full", status=1)
    assert [message["message"].split(" UTC ")[1] for message in receiver.messages] == ["was killed.", "failed."]
    assert query_rows(home, receiver.messages[1]["query"])[0]["error"] == read_last_run(home)["error"]
    assert receiver.heartbeats == []

    import_rows(camu, tmp_path, build_fruit_labels(30))
    camu("retrain", "--force")
    assert list_alert_kinds(receiver)[2:] == ["model_held"]


def test_notification_blocks_deliver_and_report_failures(receiver, camu, uploads, home, monkeypatch):
    monkeypatch.delenv("CAMU_ALERTS__WEBHOOK_URL")
    SlackWebhook(url=receiver.url).save("not-slack", overwrite=True)
    monkeypatch.setenv("CAMU_ALERTS__BLOCK", "slack-webhook/not-slack")
    camu("scan", uploads)
    assert query_column(home, "SELECT kind, delivery_error FROM alerts") == {"no_uploads": "block: NotificationError"}
    CustomWebhookNotificationBlock(name="team", url=receiver.url, json_data={"body": "{{body}}"}).save(
        "team", overwrite=True
    )
    monkeypatch.setenv("CAMU_ALERTS__BLOCK", "custom-webhook/team")
    camu("scan", uploads)
    assert [message["body"].partition(" in ")[0] for message in receiver.messages] == ["No scan has found an upload"]


def test_discord_receives_its_own_form(camu, receiver, monkeypatch, tmp_path):
    from apprise.plugins.discord import NotifyDiscord

    monkeypatch.setattr(NotifyDiscord, "notify_url", receiver.url)
    monkeypatch.setenv("CAMU_ALERTS__WEBHOOK_URL", f"https://discord.com/api/webhooks/123456789/{SECRET}")
    assert SECRET not in camu("scan", tmp_path).err.replace(str(tmp_path), "")  # an empty source raises an alert
    [message] = receiver.messages
    assert message["content"].startswith("CAMU: No scan has found an upload")
