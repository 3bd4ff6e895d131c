"""Records which objects have been deleted from their source."""

from collections.abc import Collection
from pathlib import Path

import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from camu_lib.store.database import open_transaction
from camu_lib.types import get_utc_now

OBJECTS_PER_TRANSACTION = 2000


def record_presence(db: DuckDBPyConnection, deleted_uris: Collection[str], present_uris: Collection[str]) -> None:
    """A deleted object keeps its verdict, so neither change has an event."""
    if deleted_uris:
        query = "UPDATE objects SET deleted_at = coalesce(deleted_at, ?) WHERE uri IN ?::VARCHAR[]"
        db.execute(query, [get_utc_now(), list(deleted_uris)])
    if present_uris:
        db.execute("UPDATE objects SET deleted_at = NULL WHERE uri IN ?::VARCHAR[]", [list(present_uris)])


def apply_presence_file(home: Path, path: Path) -> int:
    """Return the number of newly deleted objects."""
    deleted_count = 0
    for batch in pq.ParquetFile(path).iter_batches(OBJECTS_PER_TRANSACTION) if path.exists() else ():
        rows = batch.to_pylist()
        deleted_uris, present_uris = (
            [row["uri"] for row in rows if row["is_deleted"] == flag] for flag in (True, False)
        )
        with open_transaction(home) as db:
            record_presence(db, deleted_uris, present_uris)
        deleted_count += len(deleted_uris)
    return deleted_count
