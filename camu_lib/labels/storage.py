"""Appends decisions, and the events that they cause, in the caller's transaction."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import asdict

from duckdb import DuckDBPyConnection

from camu_lib.store.database import fetch_column, insert_rows, select_by_key
from camu_lib.store.events import update_family_verdicts, update_verdicts
from camu_lib.types import Label, Split, get_utc_now
from camu_lib.utils.files import read_sql_script


def get_subject(label: Label) -> str:
    return label.sha256 or "text:" + _hash_text(" ".join((label.text or "").casefold().split()))


def store_decisions(db: DuckDBPyConnection, labels: Sequence[Label], origin: str, *, from_file: bool = False) -> None:
    """Unless a file gives its time, a decision outranks the stored ones, even if their author's clock was ahead."""
    labels = [*labels, *_retract_object_decisions(db, labels)]
    now, subjects = get_utc_now(), list(map(get_subject, labels))
    query = "SELECT subject, max(decided_at) FROM labels WHERE decided_at > ? GROUP BY subject"
    future_times = dict(db.execute(query, [now]).fetchall())
    rows = []
    for label, subject in zip(labels, subjects, strict=True):
        row = asdict(label)
        row |= {
            "label_id": row["label_id"] or uuid.uuid4().hex,
            "subject": subject,
            "split": label.split or _assign_split(subject),
            "decided_by": row.pop("moderator"),
            "decided_at": (from_file and label.decided_at) or future_times.get(subject) or label.decided_at or now,
            "is_dated": label.decided_at is not None or not from_file,
            "origin": origin,
            "imported_at": now,
        }
        del row["family"]
        rows.append(row)
    insert_rows(db, "labels", rows)
    _adopt_rejected_objects(db, labels)
    update_labelled_verdicts(db, labels)


def update_labelled_verdicts(db: DuckDBPyConnection, labels: Sequence[Label]) -> None:
    update_family_verdicts(db, {label.sha256 for label in labels if label.sha256 and label.scope != "object"})
    update_verdicts(db, uris={label.uri for label in labels if label.uri and label.scope == "object"})


def _adopt_rejected_objects(db: DuckDBPyConnection, labels: Sequence[Label]) -> None:
    """Give each decided rejection a placeholder score, so that it has a verdict and events like any other object."""
    select_by_key(db, "objects", "uri", {label.uri for label in labels if label.uri}, "uri, version, reason")
    query = "SELECT uri, hash_object_version(uri, version) FROM selected_objects WHERE reason NOT NULL"
    decided = {(label.uri, label.sha256) for label in labels}.intersection(db.execute(query).fetchall())
    if decided:
        db.execute("SET VARIABLE decided_uris = ?::VARCHAR[]", [[uri for uri, _ in decided]])
        db.execute("SET VARIABLE now = ?::TIMESTAMP", [get_utc_now()])
        db.execute(read_sql_script("adopt_rejections.sql"))


def _retract_object_decisions(db: DuckDBPyConnection, labels: Sequence[Label]) -> list[Label]:
    """An object's own decision outranks a broader one, so a broader decision that names the object retracts it."""
    broader = [item for item in labels if item.uri and item.scope != "object" and item.hateful is not None]
    if not (broader := [item for item in broader if not (item.disputed or item.quarantined)]):
        return []
    query = """SELECT (sha256, uri) FROM labels WHERE scope = 'object' AND uri IN (SELECT unnest(?))
               GROUP BY sha256, uri HAVING arg_max(hateful IS NOT NULL OR disputed, (decided_at, seq))"""
    decided_objects = set(fetch_column(db, query, [[item.uri for item in broader]]))
    return [
        Label(
            *(item.sha256, None, None),
            **{name: getattr(item, name) for name in ("moderator", "decided_at", "kind", "source", "uri")},
            scope="object",
            label_id=item.label_id and f"{item.label_id}-object",
        )
        for item in broader
        if (item.sha256, item.uri) in decided_objects
    ]


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _assign_split(subject: str) -> Split:
    bucket = int(_hash_text(subject), 16) % 10
    return "test" if bucket == 0 else "validation" if bucket <= 2 else "train"
