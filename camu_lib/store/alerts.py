"""Stores alerts and their delivery status on each channel."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from camu_lib.config.settings import Settings
from camu_lib.store.database import fetch_records, open_database, open_transaction
from camu_lib.types import get_utc_now


@dataclass(frozen=True)
class Alert:
    """It is sent to external systems, so it must contain no OCR text, nor an error message that could quote any."""

    kind: str
    key: str  # deduplicates alerts of one kind
    message: str
    query: str
    details: Mapping[str, Any] = field(default_factory=dict)
    source: str | None = None
    run_id: str | None = None


def list_channels(settings: Settings) -> list[str]:
    channels = {"event": True, "webhook": settings.alerts.webhook_url, "block": settings.alerts.block}
    return [name for name, is_enabled in channels.items() if is_enabled]


def add_alerts(db: DuckDBPyConnection, settings: Settings, alerts: Iterable[Alert]) -> None:
    for alert in alerts:
        if db.execute("FROM alerts WHERE kind = ? AND key = ?", [alert.kind, alert.key]).fetchall():
            continue
        [(alert_id,)] = db.execute(
            """INSERT INTO alerts (kind, key, message, query, details, source, run_id, raised_at)
               VALUES ($kind, $key, $message, $query, $details, $source, $run_id, $now) RETURNING alert_id""",
            vars(alert) | {"details": json.dumps(alert.details), "now": get_utc_now()},
        ).fetchall()
        db.execute(
            "INSERT INTO deliveries (alert_id, channel) SELECT ?, unnest(?)", [alert_id, list_channels(settings)]
        )


def list_undelivered_alerts(home: Path, channel: str) -> list[dict[str, Any]]:
    query = "FROM alerts JOIN deliveries USING (alert_id) WHERE channel = ? AND delivered_at IS NULL ORDER BY alert_id"
    with open_database(home) as db:
        return fetch_records(db, query, [channel])


def record_delivery(home: Path, alert_id: int, channel: str, error: str | None) -> None:
    with open_transaction(home) as db:
        query = "UPDATE deliveries SET delivered_at = ?, error = ? WHERE alert_id = ? AND channel = ?"
        db.execute(query, [None if error else get_utc_now(), error, alert_id, channel])
