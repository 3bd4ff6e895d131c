"""The review application's SQLite database: users, leases, appeals, and a journal of decisions.

A moderator must not wait for the lock of the private database, so a decision is acknowledged once it is in the journal.
"""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from camu_lib.types import CamuError
from camu_lib.utils.files import ensure_directory, read_sql_script

REVIEW_DATABASE_PATH = Path("private/review.sqlite")
SCHEMA_VERSION = 1
BUSY_TIMEOUT_SECONDS = 30


def has_review_database(home: Path) -> bool:
    return (home / REVIEW_DATABASE_PATH).exists()


@contextmanager
def open_review_database(home: Path, *, for_writing: bool = False) -> Iterator[sqlite3.Connection]:
    """With `for_writing`, the block is one transaction, which is on disk when the block ends."""
    ensure_directory(home, "private")
    try:
        with closing(sqlite3.connect(home / REVIEW_DATABASE_PATH, timeout=BUSY_TIMEOUT_SECONDS, autocommit=True)) as db:
            db.row_factory = sqlite3.Row
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > SCHEMA_VERSION:
                raise CamuError(f"{home / REVIEW_DATABASE_PATH} is from a newer release; upgrade CAMU")
            if not version:
                db.executescript("PRAGMA journal_mode = WAL;" + read_sql_script("review_database.sql"))
            if for_writing:
                db.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; BEGIN IMMEDIATE")
            yield db
            if for_writing:
                db.execute("COMMIT")  # after an exception, closing the connection rolls back
    except sqlite3.OperationalError as error:
        raise CamuError(f"cannot use {home / REVIEW_DATABASE_PATH}: {error}") from error


def erase_review_rows(home: Path, hashes: Collection[str], uris: Collection[str]) -> None:
    if has_review_database(home):
        with open_review_database(home, for_writing=True) as db:
            for table in ("journal", "leases", "appeals", "skips"):
                db.executemany(f"DELETE FROM {table} WHERE sha256 = ?", zip(hashes))
                db.executemany(f"DELETE FROM {table} WHERE uri = ?", zip(uris)) if table != "skips" else None
        with open_review_database(home) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def serialize_review_database(home: Path) -> bytes:
    """Return a consistent copy of the file, even while another process writes to it."""
    with open_review_database(home) as db:
        return db.serialize()
