"""A run holds the lock of its kind until it exits, so a `running` row whose lock is free belongs to a killed run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from duckdb import DuckDBPyConnection
from filelock import Timeout

from camu_lib.store.database import build_lock
from camu_lib.types import CamuError

LOCK_TIMEOUT_SECONDS = 3  # a killed process holds its lock until its memory is freed
MARK_INTERRUPTED_SQL = "UPDATE runs SET status = 'interrupted' WHERE kind = ? AND status = 'running'"


@contextmanager
def acquire_run_lock(home: Path, kind: str, error_message: str) -> Iterator[None]:
    try:
        lock = build_lock(home, kind).acquire(timeout=LOCK_TIMEOUT_SECONDS)
    except Timeout as error:
        raise CamuError(error_message) from error
    with lock:
        yield


def mark_dead_runs(db: DuckDBPyConnection, home: Path, timeout_seconds: float = 0) -> bool:
    """Mark each killed run as interrupted, and return whether there was one."""
    has_dead_runs = False
    for (kind,) in db.execute("SELECT DISTINCT kind FROM runs WHERE status = 'running'").fetchall():
        with suppress(Timeout), build_lock(home, kind).acquire(timeout=timeout_seconds):
            db.execute(MARK_INTERRUPTED_SQL, [kind])
            has_dead_runs = True
    return has_dead_runs
