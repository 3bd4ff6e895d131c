"""Leases queue items to moderators, and records their decisions, skips and undos."""

import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, StringConstraints

from camu_lib.labels.journal import append_to_journal
from camu_lib.review.appeals import APPEAL_KEY_PREFIX
from camu_lib.review.objects import Row, read_object
from camu_lib.review.queue_index import QueueIndex
from camu_lib.review.users import User
from camu_lib.store.review_database import open_review_database
from camu_lib.types import CamuError, Label, Scope, get_utc_now

SAMPLE_INTERVAL = 20  # every twentieth meme that a moderator sees is a random sample
SKIP_SECONDS = 12 * 3600
ShortText = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]
OPEN_APPEALS_SQL = f"""
    SELECT *, '{APPEAL_KEY_PREFIX}' || appeal_id AS item_key FROM appeals
    WHERE decision_id IS NULL AND (:is_admin OR NOT is_escalated) AND (
        first_moderator IS NOT :name COLLATE NOCASE
        OR NOT EXISTS (SELECT * FROM users WHERE name <> :name AND role <> 'platform' AND (
            password_hash IS NOT NULL OR name <> 'admin')))  -- not the first admin's unused link
    ORDER BY appeal_id
"""
UNAVAILABLE_KEYS_SQL = """
    SELECT item_key FROM leases WHERE expires_at > :now AND moderator <> :name AND NOT is_closed
    UNION SELECT item_key FROM skips WHERE expires_at > :now AND moderator = :name
    UNION SELECT sha256 FROM journal WHERE NOT is_undone AND (NOT is_applied OR created_at > :indexed_until)
"""


class ConflictError(CamuError):
    """The request was valid when the page was shown, and is not now."""


class Filters(BaseModel):
    source: str = ""
    rule: str = ""
    group: str = ""
    language: str = ""


class DecisionRequest(BaseModel):
    id: str = Field(pattern="^[0-9a-f]{32}$")  # chosen by the page, so that a retry is stored once
    key: str | None = None  # of a leased item; otherwise `uri` and `sha256` name an object
    uri: str = ""
    sha256: str = ""
    outcome: Literal["hateful", "benign", "quarantine", "escalate"]
    scope: Scope = "meme"
    rule_id: ShortText = ""
    target_groups: list[ShortText] = Field(default=[], max_length=20)
    note: Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000)] = ""


class Target(NamedTuple):
    sha256: str
    uri: str
    source: str


class Assignments:
    def __init__(self, home: Path, index: QueueIndex, lease_seconds: float) -> None:
        self.home = home
        self.index = index
        self.lease_seconds = lease_seconds
        self._offer_counts = Counter[str]()  # by moderator
        self._lock = threading.Lock()  # SQLite's own lock makes a waiting thread sleep

    def lease_next_item(self, user: User, filters: Filters, shown_keys: Collection[str]) -> Row | None:
        """Return an open appeal or else a meme, with its `key`. `shown_keys` are those that the page already has."""
        while True:
            with self._open_transaction() as db:
                parameters = {"now": time.time(), "indexed_until": self.index.journal_time, "name": user.name}
                unavailable = {*shown_keys, *(key for (key,) in db.execute(UNAVAILABLE_KEYS_SQL, parameters))}
                appeals = db.execute(OPEN_APPEALS_SQL, {"name": user.name, "is_admin": user.role == "admin"})
                if not (
                    appeal := next((row for row in appeals.fetchall() if row["item_key"] not in unavailable), None)
                ):
                    return self._lease_meme(db, user, filters, unavailable)
                self._store_lease(db, user, appeal["item_key"], Target(appeal["sha256"], appeal["uri"], ""))
            row = read_object(self.home, appeal["uri"])
            with self._open_transaction() as db:
                if row and row["sha256"] == appeal["sha256"] and not row["quarantined"]:
                    self._store_lease(db, user, appeal["item_key"], Target(row["sha256"], row["uri"], row["source"]))
                    return row | {"key": appeal["item_key"], "reason": "appeal", "appeal_reason": appeal["reason"]}
                # The upload was replaced or quarantined, so there is nothing to decide.
                db.execute("UPDATE appeals SET decision_id = '' WHERE appeal_id = ?", [appeal["appeal_id"]])

    def record_decision(self, user: User, request: DecisionRequest) -> None:
        """When it returns, the decision is on disk."""
        target = None if request.key else self._find_object(request)
        with self._open_transaction() as db:
            if row := db.execute("SELECT moderator FROM journal WHERE decision_id = ?", [request.id]).fetchone():
                if row["moderator"] != user.name:
                    raise ConflictError("Another moderator's decision has this id.")
                return
            target = target or self._close_lease(db, user, request.key or "")
            appeal_id = (request.key or "").partition(APPEAL_KEY_PREFIX)[2]
            append_to_journal(db, _build_label(user, request, target, is_appeal=bool(appeal_id)), request.key)
            if request.outcome == "escalate":
                db.execute("UPDATE appeals SET is_escalated = 1 WHERE appeal_id = ?", [appeal_id])
            else:
                db.execute("UPDATE appeals SET decision_id = ? WHERE appeal_id = ?", [request.id, appeal_id])

    def skip_item(self, user: User, key: str) -> None:
        with self._open_transaction() as db:
            query = "UPDATE leases SET is_closed = 1 WHERE item_key = ? AND moderator = ? RETURNING sha256"
            for (sha256,) in db.execute(query, [key, user.name]).fetchall():
                db.execute(
                    "REPLACE INTO skips VALUES (?, ?, ?, ?)", [key, user.name, sha256, time.time() + SKIP_SECONDS]
                )

    def undo_action(self, user: User, key: str, decision_id: str | None) -> None:
        """Take back the user's decision, or their skip if `decision_id` is None, and lease the item to them again."""
        with self._open_transaction() as db:
            query = "UPDATE leases SET is_closed = 0, expires_at = ? WHERE item_key = ? AND moderator = ?"
            is_possible = db.execute(query, [time.time() + self.lease_seconds, key, user.name]).rowcount
            db.execute("DELETE FROM skips WHERE item_key = ? AND moderator = ?", [key, user.name])
            if decision_id:
                query = """UPDATE journal SET is_undone = 1, is_applied = is_applied AND is_undone
                           WHERE decision_id = ? AND moderator = ? AND item_key = ?"""
                is_possible = is_possible and db.execute(query, [decision_id, user.name, key]).rowcount
                query = """UPDATE OR IGNORE appeals
                           SET is_escalated = is_escalated AND decision_id IS NOT NULL, decision_id = NULL
                           WHERE ? || appeal_id = ?"""
                db.execute(query, [APPEAL_KEY_PREFIX, key])
            if not is_possible:
                raise ConflictError("That can no longer be undone. Look the upload up to change its verdict.")

    def release_leases(self, user: User, keys: Collection[str]) -> None:
        with self._open_transaction() as db:
            query = "DELETE FROM leases WHERE item_key = ? AND moderator = ? AND NOT is_closed"
            db.executemany(query, [(key, user.name) for key in keys])
            for table in ("skips", "leases"):
                db.execute(f"DELETE FROM {table} WHERE expires_at < ?", [time.time() - SKIP_SECONDS])

    def is_quarantine_pending(self, sha256: str) -> bool:
        """Return whether it was quarantined so recently that the database or the index may not show it."""
        query = """SELECT * FROM journal WHERE sha256 = ? AND NOT is_undone AND (NOT is_applied OR created_at > ?)
                   AND label ->> 'quarantined'"""
        with open_review_database(self.home) as db:
            return bool(db.execute(query, [sha256, self.index.journal_time]).fetchone())

    def has_decision(self, sha256: str) -> bool:
        """Return whether the journal has a decision on it, which the index may not show yet."""
        with open_review_database(self.home) as db:
            return bool(db.execute("SELECT 1 FROM journal WHERE sha256 = ? AND NOT is_undone", [sha256]).fetchone())

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, open_review_database(self.home, for_writing=True) as db:
            yield db

    def _lease_meme(self, db: sqlite3.Connection, user: User, filters: Filters, unavailable: set[str]) -> Row | None:
        source, rule, group, language = filters.source, filters.rule, filters.group, filters.language

        def is_eligible(row: Row) -> bool:
            return (
                (not language or row["language"] == language)
                and (not rule or row["rule_id"] == rule)
                and (not group or group in (row["target_groups"] or ()))
                and (not source or source in row["sources"])
                and row["sha256"] not in unavailable
                and (row["reason"] != "escalated" or user.role == "admin")
                # A dispute goes to someone who took no part in it, or to an admin.
                and (user.role == "admin" or user.name not in (row["disputed_by"] or ()))
            )

        prefer_sample = (self._offer_counts[user.name] + 1) % SAMPLE_INTERVAL == 0
        if not (item := self.index.select_item(is_eligible, prefer_sample=prefer_sample)):
            return None
        self._offer_counts[user.name] += 1
        self._store_lease(db, user, item["sha256"], Target(item["sha256"], item["uri"], item["source"]))
        return item | {"key": item["sha256"]}

    def _store_lease(self, db: sqlite3.Connection, user: User, key: str, target: Target) -> None:
        db.execute(
            "REPLACE INTO leases VALUES (?, ?, ?, ?, ?, ?, 0)",
            [key, user.name, *target, time.time() + self.lease_seconds],
        )

    def _close_lease(self, db: sqlite3.Connection, user: User, key: str) -> Target:
        """An expired lease is still valid if nobody else has taken the item."""
        query = """UPDATE leases SET is_closed = 1 WHERE item_key = ? AND moderator = ? AND NOT is_closed
                   RETURNING sha256, uri, source"""
        if not (rows := db.execute(query, [key, user.name]).fetchall()):
            raise ConflictError("Your decision was not stored, because this meme has gone to another moderator.")
        return Target(*rows[0])

    def _find_object(self, request: DecisionRequest) -> Target:
        row = read_object(self.home, request.uri)
        if not row or row["sha256"] != request.sha256 or row["quarantined"]:
            raise ConflictError("Your decision was not stored, because the upload has changed. Reload the page.")
        return Target(row["sha256"], row["uri"], row["source"])


def _build_label(user: User, request: DecisionRequest, target: Target, *, is_appeal: bool) -> Label:
    is_hateful = request.outcome in ("hateful", "quarantine")
    return Label(
        sha256=target.sha256,
        text=None,
        hateful=None if request.outcome == "escalate" else is_hateful,
        moderator=user.name,
        decided_at=get_utc_now(),
        rule_id=request.rule_id or None if is_hateful else None,
        target_groups=tuple(dict.fromkeys(group.lower() for group in request.target_groups if group and is_hateful))
        or None,
        note=request.note or None,
        kind="appeal" if is_appeal else "review",
        scope="meme" if request.outcome == "quarantine" else request.scope,
        source=target.source,
        uri=target.uri,
        quarantined=request.outcome == "quarantine" or None,
        disputed=request.outcome == "escalate",
        label_id=request.id,
    )
