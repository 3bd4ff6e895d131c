"""Sends events to the webhooks: signed as Standard Webhooks, in order, and at least once.

The URL is a secret, so only the type of an error is reported, never its message.
"""

import base64
import json
import logging
import secrets
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import httpx
from pydantic import SecretStr
from standardwebhooks import Webhook

from camu_lib.config.sections import EnforcementSettings
from camu_lib.config.settings import Settings
from camu_lib.config.source_sections import NamedSource
from camu_lib.sources.factory import map_source_names
from camu_lib.store.alerts import Alert, add_alerts
from camu_lib.store.database import build_lock, fetch_records, open_database, open_transaction
from camu_lib.store.events import FEED_COLUMNS, read_last_seq
from camu_lib.types import describe_error_type
from camu_lib.utils.files import PRIVATE_FILE_MODE, write_atomically

log = logging.getLogger(__name__)
CURSOR_PATH, SECRET_PATH = Path("private/webhook_cursor.json"), Path("private/webhook_secret")
REQUEST_TIMEOUT_SECONDS = 10
MAX_BACKOFF_SECONDS = 300
ALERT_FAILURE_COUNT = 3
PAGE_SIZE = 500
PENDING_EVENTS_SQL = f"""
    SELECT {FEED_COLUMNS} FROM verdict_history
    WHERE seq > $cursor AND cause <> 'forgotten' AND ($send_all OR last_decision_seq > $start_seq)
    AND list_contains($sources::VARCHAR[], coalesce(source, '')) = $is_included
    ORDER BY seq LIMIT $page_size
"""


@dataclass
class WebhookCursor:
    """It is a file, so that saving it after each event needs no database lock."""

    start_seq: int  # the last event before the webhook was configured
    seq: int  # the last event that was delivered or skipped
    failure_count: int = 0  # consecutive
    retry_at: float = 0  # Unix time

    def save_to(self, path: Path) -> None:
        write_atomically(path, json.dumps(asdict(self)).encode())


class Endpoint(NamedTuple):
    source_name: str | None  # None for `enforcement.webhook_url`
    url: SecretStr
    secret: SecretStr | None

    @property
    def setting_name(self) -> str:
        return f"sources.{self.source_name}.webhook_url" if self.source_name else "enforcement.webhook_url"

    def get_path(self, home: Path, general_path: Path) -> Path:
        suffix = f".{self.source_name}" if self.source_name else ""
        return home / general_path.with_stem(general_path.stem + suffix)


def list_endpoints(settings: Settings) -> list[Endpoint]:
    sections: dict[str | None, EnforcementSettings | NamedSource] = {None: settings.enforcement}
    sections.update(settings.sources.items())
    return [
        Endpoint(name, item.webhook_url, item.webhook_secret) for name, item in sections.items() if item.webhook_url
    ]


def register_webhook(settings: Settings) -> None:
    """Start a newly configured webhook at the end of the feed. Call it before making any change."""
    for endpoint in list_endpoints(settings):
        cursor_path, secret_path = (endpoint.get_path(settings.home, path) for path in (CURSOR_PATH, SECRET_PATH))
        if not cursor_path.exists():
            with open_database(settings.home) as db:
                if not secret_path.exists():
                    secret = b"whsec_" + base64.b64encode(secrets.token_bytes(32)) + b"\n"
                    write_atomically(secret_path, secret, PRIVATE_FILE_MODE)
                if not cursor_path.exists():
                    WebhookCursor(last_seq := read_last_seq(db), last_seq).save_to(cursor_path)


def send_due_events(settings: Settings, *, ignore_backoff: bool = False) -> None:
    """A failure never fails the command, and delays no other endpoint's later events."""
    register_webhook(settings)
    for endpoint in list_endpoints(settings):
        with build_lock(settings.home, f"webhook{endpoint.source_name or ''}"):
            cursor_path = endpoint.get_path(settings.home, CURSOR_PATH)
            cursor = WebhookCursor(**json.loads(cursor_path.read_bytes()))
            if time.time() >= cursor.retry_at or ignore_backoff:
                _send_events(settings, endpoint, cursor, cursor_path)


def _send_events(settings: Settings, endpoint: Endpoint, cursor: WebhookCursor, cursor_path: Path) -> None:
    """Stop at the first failure, so that no event overtakes another."""
    secret_path = endpoint.get_path(settings.home, SECRET_PATH)
    signer = Webhook(endpoint.secret.get_secret_value() if endpoint.secret else secret_path.read_text().strip())
    with httpx.Client(timeout=REQUEST_TIMEOUT_SECONDS) as client:
        for event in _iterate_pending_events(settings, endpoint, cursor):
            try:
                _post_event(client, endpoint.url.get_secret_value(), signer, event)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                _record_failure(settings, endpoint, cursor, event["seq"], error)
                break
            cursor.seq, cursor.failure_count, cursor.retry_at = event["seq"], 0, 0
            cursor.save_to(cursor_path)
    cursor.save_to(cursor_path)


def _iterate_pending_events(settings: Settings, endpoint: Endpoint, cursor: WebhookCursor) -> Iterator[dict[str, Any]]:
    """A source's endpoint gets that source's events, and the general endpoint gets those of all others."""
    names = {key: name for key, name in map_source_names(settings).items() if settings.sources[name].webhook_url}
    filters = {
        "sources": [key for key, name in names.items() if endpoint.source_name in (None, name)],
        "is_included": endpoint.source_name is not None,
        "send_all": settings.enforcement.webhook_events == "all",
    }
    while True:
        parameters = {"cursor": cursor.seq, "start_seq": cursor.start_seq, "page_size": PAGE_SIZE}
        with open_database(settings.home) as db:
            events = fetch_records(db, PENDING_EVENTS_SQL, {**parameters, **filters})
            last_seq = read_last_seq(db)
        yield from events
        if len(events) < PAGE_SIZE:
            cursor.seq = last_seq  # the remaining events are not for this webhook
            return


def _post_event(client: httpx.Client, url: str, signer: Webhook, event: dict[str, Any]) -> None:
    data = event | {"metadata": json.loads(event["metadata"] or "{}")}
    payload = {"type": "verdict.changed", "timestamp": event["changed_at"], "data": data}
    body = json.dumps(payload, default=lambda timestamp: f"{timestamp.isoformat()}Z")
    message_id, now = f"evt_{event['seq']}", int(time.time())
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(now),
        "webhook-signature": signer.sign(message_id, datetime.fromtimestamp(now, UTC), body),
    }
    client.post(url, content=body, headers=headers).raise_for_status()


def _record_failure(settings: Settings, endpoint: Endpoint, cursor: WebhookCursor, seq: int, error: Exception) -> None:
    retry_after = error.response.headers.get("retry-after", "") if isinstance(error, httpx.HTTPStatusError) else ""
    delay = min(max(2**cursor.failure_count, int(retry_after) if retry_after.isdecimal() else 0), MAX_BACKOFF_SECONDS)
    cursor.failure_count, cursor.retry_at = cursor.failure_count + 1, time.time() + delay
    message = f"Events from seq {seq} have not reached {endpoint.setting_name} ({describe_error_type(error)})."
    log.warning("%s The next attempt is due in %d s.", message, delay)
    if cursor.failure_count == ALERT_FAILURE_COUNT:
        alert = Alert("webhook_failed", str(seq), message, f"FROM verdict_history WHERE seq >= {seq}")
        with open_transaction(settings.home) as db:
            add_alerts(db, settings, [alert])
