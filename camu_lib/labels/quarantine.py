"""Administers the memes in quarantine: legal holds, release and erasure."""

from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from camu_lib.labels.storage import store_decisions
from camu_lib.store.database import fetch_column, fetch_records, insert_rows, open_database, open_transaction
from camu_lib.types import CamuError, Label, get_utc_now

QUARANTINE_SQL = """
    SELECT q.sha256, decided_at, decided_by AS moderator, l.note, held_by, h.note AS hold_note
    FROM select_quarantined_memes() q JOIN labels l USING (seq)
    LEFT JOIN legal_holds h ON h.sha256 = q.sha256 AND released_at IS NULL ORDER BY decided_at, q.sha256
"""
FAMILY_SQL = """
    SELECT sha256 FROM select_quarantined_memes()
    WHERE seq = (SELECT seq FROM select_quarantined_memes() WHERE sha256 = ?) ORDER BY sha256
"""
HELD_MEMES_SQL = "SELECT sha256 FROM legal_holds WHERE released_at IS NULL AND sha256 IN ?"


def list_quarantined_memes(home: Path) -> list[dict[str, Any]]:
    with open_database(home) as db:
        return fetch_records(db, QUARANTINE_SQL)


def find_quarantined_family(db: DuckDBPyConnection, sha256: str) -> list[str]:
    """Return the meme and its reposts."""
    if not (hashes := fetch_column(db, FAMILY_SQL, [sha256])):
        raise CamuError(f"the meme {sha256} is not in quarantine; `camu quarantine list` shows those that are")
    return hashes


def add_legal_hold(home: Path, sha256: str, admin: str, note: str | None) -> None:
    with open_transaction(home) as db:
        hashes = find_quarantined_family(db, sha256)
        row = {"held_by": admin, "note": note, "held_at": get_utc_now()}
        unheld = sorted(set(hashes) - set(fetch_column(db, HELD_MEMES_SQL, [hashes])))
        insert_rows(db, "legal_holds", [row | {"sha256": member} for member in unheld])


def lift_legal_hold(home: Path, sha256: str, admin: str) -> None:
    query = "UPDATE legal_holds SET released_by = ?, released_at = ? WHERE released_at IS NULL AND sha256 IN ?"
    with open_transaction(home) as db:
        if not fetch_column(db, query, [admin, get_utc_now(), find_quarantined_family(db, sha256)])[0]:
            raise CamuError(f"the meme {sha256} is not on legal hold")


def release_quarantine(home: Path, sha256: str, admin: str, note: str | None) -> None:
    """The meme stays `hateful` until another decision, so that a release restores no upload."""
    with open_transaction(home) as db:
        hashes = find_quarantined_family(db, sha256)
        if fetch_column(db, HELD_MEMES_SQL, [hashes]):
            raise CamuError(f"the meme {sha256} is on legal hold; use `camu quarantine unhold` first")
        decision = Label(sha256, None, True, moderator=admin, note=note, kind="review", quarantined=False)
        store_decisions(db, [decision], "camu quarantine release")
