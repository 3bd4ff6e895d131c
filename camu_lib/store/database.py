"""The private database. Each access acquires one file lock, opens a connection, and closes it afterwards."""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection
from filelock import BaseFileLock, FileLock, Timeout

from camu_lib.store.migrations import apply_migrations, list_pending_migrations, replace_database
from camu_lib.types import CamuError, summarize_error
from camu_lib.utils.files import ensure_directory, read_sql_script

DATABASE_FILE_NAME = "camu.duckdb"
STORAGE_ERRORS = (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException, duckdb.SerializationException)
LOCK_POLL_SECONDS = 0.005


def get_database_path(home: Path) -> Path:
    return home / "private" / DATABASE_FILE_NAME


def read_database_stamp(home: Path) -> tuple[int, ...]:
    """Return a value that changes with each commit, without taking the lock."""
    stamps = []
    for suffix in ("", ".wal"):
        with suppress(FileNotFoundError):
            stamps.append(os.stat(f"{get_database_path(home)}{suffix}").st_mtime_ns)
    return tuple(stamps)


def build_lock(home: Path, name: str) -> BaseFileLock:
    return FileLock(ensure_directory(home, "private") / f"{name}.lock", poll_interval=LOCK_POLL_SECONDS)


def quote_path(path: Path) -> str:
    """Return `path` as an SQL string literal, for ATTACH, which accepts no parameters."""
    return "'" + str(path).replace("'", "''") + "'"


def define_macros(db: DuckDBPyConnection) -> None:
    db.execute(
        "SET enable_progress_bar = false;" + read_sql_script("verdict_rule.sql") + read_sql_script("current.sql")
    )


@contextmanager
def open_database(home: Path) -> Iterator[DuckDBPyConnection]:
    """Every other access waits for this one. For work that grows with the database, use `open_database_copy`."""
    with _lock_database(home), _open_migrated_database(home) as db:
        try:
            build_lock(home, "copy").acquire(blocking=False).lock.release()
        except Timeout:  # the file is being copied, so changes must stay in the write-ahead log
            db.execute("PRAGMA disable_checkpoint_on_shutdown; SET checkpoint_threshold = '1 TB'")
        define_macros(db)
        yield db


@contextmanager
def open_transaction(home: Path) -> Iterator[DuckDBPyConnection]:
    with open_database(home) as db:
        db.begin()
        yield db
        db.commit()  # after an exception, closing the connection rolls back


def fetch_records(db: DuckDBPyConnection, query: str, parameters: Any = None) -> list[dict[str, Any]]:
    cursor = db.execute(query, parameters)
    column_names = [column[0] for column in cursor.description]
    return [dict(zip(column_names, row, strict=True)) for row in cursor.fetchall()]


def fetch_column(db: DuckDBPyConnection, query: str, parameters: Any = None) -> list[Any]:
    return [value for (value,) in db.execute(query, parameters).fetchall()]


def select_by_key(
    db: DuckDBPyConnection, table: str, key_column: str, keys: Collection[str], columns: str = "*"
) -> None:
    """Copy the rows with these keys to the temporary table `selected_<table>`.

    DuckDB uses an index only if its condition is the sole one, so any filter or join must apply to that copy.
    """
    query = f"SELECT {columns} FROM camu.{table} WHERE {key_column} IN ?::VARCHAR[]"
    db.execute(f"CREATE OR REPLACE TEMP TABLE selected_{table} AS {query}", [list(keys)])


def insert_rows(
    db: DuckDBPyConnection, table: str, rows: Sequence[dict[str, Any]], *, ignore_conflicts: bool = False
) -> None:
    """With `ignore_conflicts`, a row whose primary key already exists is ignored."""
    if rows:
        db.register("incoming", pa.Table.from_pylist(list(rows)))
        db.execute(f"INSERT {'OR IGNORE' if ignore_conflicts else ''} INTO {table} BY NAME FROM incoming")


def rewrite_database(home: Path) -> None:
    """Copy all rows to a new file, because DuckDB leaves the bytes of deleted rows in the old one."""
    path = get_database_path(home)
    with build_lock(home, "copy"), _lock_database(home), replace_database(path) as new_path, duckdb.connect(path) as db:
        db.execute(
            f"SET enable_progress_bar = false; CHECKPOINT; ATTACH {quote_path(new_path)} AS replacement; "
            "COPY FROM DATABASE camu TO replacement; CHECKPOINT replacement"
        )
        shutil.rmtree(f"{path}.tmp", ignore_errors=True)  # the spill files of a killed query


@contextmanager
def convert_storage_errors(home: Path) -> Iterator[None]:
    try:
        yield
    except STORAGE_ERRORS as error:
        raise CamuError(f"cannot use the database in {home / 'private'}: {summarize_error(error)}") from error


@contextmanager
def _lock_database(home: Path) -> Iterator[None]:
    # A waiter holds the turnstile, so a loop that releases and reacquires the lock cannot starve it.
    with build_lock(home, "turnstile"):
        lock = build_lock(home, "database").acquire()
    with lock, convert_storage_errors(home):
        yield


@contextmanager
def _open_migrated_database(home: Path) -> Iterator[DuckDBPyConnection]:
    path = get_database_path(home)
    if path.exists():
        with duckdb.connect(path) as db:
            if not list_pending_migrations(db):
                yield db
                return
            db.execute("CHECKPOINT")  # so that a copy of the file needs no write-ahead log
    apply_migrations(home, path)
    with duckdb.connect(path) as db:
        yield db
