"""Emits the events of changes that can touch every object: new thresholds, a rollback, or an upgrade."""

from pathlib import Path

from duckdb import DuckDBPyConnection

from camu_lib.store.database import open_transaction
from camu_lib.store.events import append_events, read_last_seq

EVENTS_PER_TRANSACTION = 100  # keeps each hold of the lock under a second with ten million objects


def reconcile_verdicts(copy_db: DuckDBPyConnection, home: Path) -> int:
    """Create `current_verdicts` in a copy of the database, and append the events that the database lacks.

    Return their number. The caller holds the publication lock, so no object is erased meanwhile.
    """
    copy_db.execute("CREATE TEMP TABLE current_verdicts AS FROM derive_all_verdicts()")
    copied_seq, change_count = read_last_seq(copy_db), 0
    newer_uris: set[str] = set()  # of the objects that another command has updated since the copy
    changes = copy_db.sql("FROM current_verdicts WHERE cause NOT NULL ORDER BY scanned_at, uri")
    for batch in changes.to_arrow_reader(EVENTS_PER_TRANSACTION):
        with open_transaction(home) as db:
            newer_uris.update(*db.execute("SELECT uri FROM verdict_history WHERE seq > ?", [copied_seq]).fetchall())
            db.register("batch", batch)
            db.execute(
                "CREATE TEMP TABLE changed_verdicts AS FROM batch WHERE uri NOT IN ?::VARCHAR[]",
                [list(newer_uris.intersection(batch["uri"].to_pylist()))],
            )
            append_events(db)
            copied_seq = read_last_seq(db)
        change_count += len(batch)
    return change_count
