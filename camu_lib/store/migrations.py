"""Applies the files in `sql/migrations/` to the private database."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from camu_lib.store.snapshot import open_snapshot
from camu_lib.types import CamuError, get_utc_now, summarize_error
from camu_lib.utils.files import SQL_DIRECTORY, replace_atomically

MIGRATIONS_DIRECTORY = SQL_DIRECTORY / "migrations"


def list_pending_migrations(db: DuckDBPyConnection) -> list[str]:
    db.execute("CREATE TABLE IF NOT EXISTS migrations (name VARCHAR PRIMARY KEY, applied_at TIMESTAMP NOT NULL)")
    applied = {name for (name,) in db.execute("SELECT name FROM migrations").fetchall()}
    available = {path.name for path in MIGRATIONS_DIRECTORY.glob("*.sql")}
    if unknown := applied - available:
        raise CamuError(f"the database is from a newer release (it has the migration {min(unknown)}); upgrade CAMU")
    return sorted(available - applied)


def apply_migrations(home: Path, path: Path) -> None:
    """Migrate a copy, so that the previous release can still open the database if any migration fails."""
    with replace_database(path) as new_path:
        if path.exists():
            shutil.copyfile(path, new_path)
        with duckdb.connect(new_path) as db:
            db.execute("SET enable_progress_bar = false")
            db.execute("SET VARIABLE now = ?::TIMESTAMP", [get_utc_now()])
            db.execute("SET VARIABLE snapshot_overrides = ?::DOUBLE[]", [_read_snapshot_overrides(home)])
            for name in list_pending_migrations(db):
                try:
                    db.execute((MIGRATIONS_DIRECTORY / name).read_text(encoding="utf-8"))
                except duckdb.Error as error:
                    raise CamuError(
                        f"migration {name} failed, and the database is unchanged: {summarize_error(error)}"
                    ) from error
                db.execute("INSERT INTO migrations VALUES (?, ?)", [name, get_utc_now()])
            db.execute("CHECKPOINT")


@contextmanager
def replace_database(path: Path) -> Iterator[Path]:
    """Yield the path of a new database that atomically replaces `path` if the block succeeds.

    It is in a separate directory, which also receives its write-ahead log and spill files.
    """
    staging_directory = path.with_name("next")
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir()
    try:
        yield staging_directory / path.name
        with replace_atomically(path) as partial_path:
            (staging_directory / path.name).rename(partial_path)
    finally:
        shutil.rmtree(staging_directory)


def _read_snapshot_overrides(home: Path) -> list[float | None] | None:
    """Return the hateful and review overrides that the snapshot was published with, for migration 007."""
    query = (
        "SELECT max(nullif(hateful_from, hateful_threshold)), max(nullif(review_from, review_threshold)) FROM models"
    )
    with suppress(CamuError), open_snapshot(home) as db:
        return list(db.execute(query).fetchall()[0])
    return None
