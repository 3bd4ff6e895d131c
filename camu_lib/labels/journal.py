"""Applies the review application's journal to the private database. Applying a row twice changes nothing."""

import json
import sqlite3
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from duckdb import DuckDBPyConnection

from camu_lib.labels.storage import store_decisions, update_labelled_verdicts
from camu_lib.store.database import build_lock, fetch_column, open_transaction
from camu_lib.store.review_database import has_review_database, open_review_database
from camu_lib.types import Label, get_utc_now

ORIGIN = "camu review"
BATCH_SIZE = 25
RETENTION_SECONDS = 86_400
# A decision's id is also the prefix of the retraction that `store_decisions` may add to it.
UNDO_SQL = """
    CREATE TEMP TABLE undone AS SELECT *, getvariable('now') AS undone_at FROM labels
    WHERE label_id[:32] IN (SELECT unnest(getvariable('decision_ids')))
    AND sha256 NOT IN (SELECT sha256 FROM legal_holds WHERE released_at IS NULL);
    INSERT INTO undone_labels BY NAME FROM undone;
    DELETE FROM labels WHERE seq IN (SELECT seq FROM undone)
"""


def append_to_journal(db: sqlite3.Connection, label: Label, item_key: str | None) -> None:
    db.execute(
        """INSERT INTO journal (decision_id, moderator, item_key, sha256, uri, label, created_at)
           VALUES (?, ?, ?, ?, ?, ?, ?)""",
        [
            label.label_id,
            label.moderator,
            item_key,
            label.sha256,
            label.uri,
            json.dumps(asdict(label), default=str),
            time.time(),
        ],
    )


def apply_journal(home: Path) -> bool:
    """Return whether there was anything to apply."""
    if not (has_review_database(home) and _read_unapplied_rows(home)):
        return False
    with build_lock(home, "journal"):
        while rows := _read_unapplied_rows(home):
            labels = [_parse_label(row["label"]) for row in rows]
            with open_transaction(home) as db:
                _store_new_labels(db, [label for label, row in zip(labels, rows, strict=True) if not row["is_undone"]])
                _undo_labels(db, [label for label, row in zip(labels, rows, strict=True) if row["is_undone"]])
            with open_review_database(home, for_writing=True) as journal_db:
                # A row that was undone meanwhile remains unapplied.
                query = "UPDATE journal SET is_applied = 1 WHERE position = ? AND is_undone = ?"
                journal_db.executemany(query, [(row["position"], row["is_undone"]) for row in rows])
                journal_db.execute(
                    "DELETE FROM journal WHERE is_applied AND created_at < ?", [time.time() - RETENTION_SECONDS]
                )
    return True


def read_applied_time(home: Path) -> float:
    """Return `created_at` of the newest row that is in the private database. Rows are applied in order."""
    with open_review_database(home) as db:
        query = "SELECT created_at FROM journal WHERE is_applied ORDER BY position DESC LIMIT 1"
        return next((float(created_at) for (created_at,) in db.execute(query).fetchall()), 0.0)


def _read_unapplied_rows(home: Path) -> list[sqlite3.Row]:
    with open_review_database(home) as db:
        return db.execute(
            "SELECT * FROM journal WHERE NOT is_applied ORDER BY position LIMIT ?", [BATCH_SIZE]
        ).fetchall()


def _parse_label(text: str) -> Label:
    fields = json.loads(text)
    fields["decided_at"] = datetime.fromisoformat(fields["decided_at"])
    fields["target_groups"] = fields["target_groups"] and tuple(fields["target_groups"])
    return Label(**fields)


def _store_new_labels(db: DuckDBPyConnection, labels: list[Label]) -> None:
    if labels:
        query = "SELECT label_id FROM labels WHERE label_id IN ?::VARCHAR[]"
        stored_ids = fetch_column(db, query, [[label.label_id for label in labels]])
        store_decisions(db, [label for label in labels if label.label_id not in stored_ids], ORIGIN)


def _undo_labels(db: DuckDBPyConnection, labels: list[Label]) -> None:
    if labels:
        db.execute("SET VARIABLE decision_ids = ?::VARCHAR[]", [[label.label_id for label in labels]])
        db.execute("SET VARIABLE now = ?::TIMESTAMP", [get_utc_now()])
        db.execute(UNDO_SQL)
        update_labelled_verdicts(db, labels)
