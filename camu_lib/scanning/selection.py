"""Lists a source, and selects the objects that a scan processes."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection
from pydantic import AfterValidator

from camu_lib.config.sections import PositiveCount, Section
from camu_lib.sources.base import Source
from camu_lib.store.database import fetch_column, quote_path
from camu_lib.store.database_copy import open_database_copy
from camu_lib.types import StoredObject, convert_to_utc, get_utc_now
from camu_lib.utils.files import ensure_directory, read_sql_script

# Retries are last, to avoid starving new objects.
PENDING_SQL = """
    COPY (
        SELECT * EXCLUDE (attempted_at) FROM select_pending_objects('{table}', 'camu.objects')
        ORDER BY attempted_at NULLS FIRST, uploaded_at DESC NULLS LAST, uri LIMIT {limit}
    ) TO {path}
"""
BACKLOG_SQL = """SELECT count(*), if(count(size) = count(*), coalesce(sum(size), 0), NULL)
                 FROM select_pending_objects('selected', 'camu.objects')"""
PRESENCE_SQL = """
    COPY (
        SELECT uri, true AS is_deleted FROM objects ANTI JOIN entries USING (uri)
        WHERE source = getvariable('source') AND deleted_at IS NULL AND scanned_at < getvariable('listed_at')
        UNION SELECT uri, false FROM objects SEMI JOIN entries USING (uri) WHERE deleted_at IS NOT NULL
    ) TO {path}
"""


class Selection(Section):
    since: Annotated[datetime, AfterValidator(convert_to_utc)] | None = None
    limit: PositiveCount | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    sample: PositiveCount | None = None


@dataclass
class PendingObjects:
    """The objects that a run will scan. They are stored on disk, so memory use does not grow with the backlog."""

    directory: Path
    listed_count: int = 0  # of the objects that pass the selection's filters
    count: int = 0
    # Before the limit or the sample is applied. The size is None unless the listing has that of every object.
    backlog_count: int = 0
    backlog_bytes: int | None = None

    def get_path(self, name: str) -> Path:
        """The names are `listing`, `pending`, `sample` and `presence`. The last two may not exist."""
        return self.directory / name

    def iterate_batches(self, batch_size: int) -> Iterator[list[StoredObject]]:
        with pq.ParquetFile(self.get_path("pending.parquet")) as file:
            for batch in file.iter_batches(batch_size):
                yield [StoredObject(**row) for row in batch.to_pylist()]


@contextmanager
def find_pending_objects(
    home: Path, source: Source, selection: Selection, *, count_only: bool = False
) -> Iterator[PendingObjects]:
    """Select the objects that are not in the ledger at their version, newest first."""
    with TemporaryDirectory(dir=ensure_directory(home, "private"), prefix="listing-") as directory:
        pending, listed_at = PendingObjects(Path(directory)), get_utc_now()
        source.write_listing(ensure_directory(pending.directory, "listing"))
        with open_database_copy(home) as db:
            _define_selection(db, pending, source, selection, listed_at)
            [pending.listed_count] = fetch_column(
                db, "SELECT count(*) FROM entries WHERE is_selected(key, uploaded_at)"
            )
            if count_only or selection.limit or selection.sample:
                [(pending.backlog_count, pending.backlog_bytes)] = db.execute(BACKLOG_SQL).fetchall()
            if selection.sample:
                draw_sample(db, selection.sample, secrets.randbits(63))
                db.execute(f"COPY sampled TO {quote_path(pending.get_path('sample.parquet'))}")
            if count_only and not selection.sample:
                pending.count = min(pending.backlog_count, selection.limit or pending.backlog_count)
            else:
                path, table = (
                    quote_path(pending.get_path("pending.parquet")),
                    "sampled" if selection.sample else "selected",
                )
                [pending.count] = fetch_column(
                    db, PENDING_SQL.format(table=table, limit=selection.limit or "ALL", path=path)
                )
                pending.backlog_count = pending.backlog_count or pending.count
            # An empty listing is more often a fault, such as an unmounted disk, than the deletion of everything.
            if (
                source.is_complete
                and not count_only
                and not source.unlisted_keys
                and fetch_column(db, "SELECT 1 FROM entries LIMIT 1")
            ):
                db.execute(PRESENCE_SQL.format(path=quote_path(pending.get_path("presence.parquet"))))
        yield pending


def draw_sample(db: DuckDBPyConnection, size: int, seed: int) -> None:
    """Create the table `sampled` from `selected`, uniformly and without replacement."""
    db.execute(
        "CREATE OR REPLACE TEMP TABLE sampled AS FROM selected ORDER BY hash(uri || ?) LIMIT ?", [str(seed), size]
    )


def _define_selection(
    db: DuckDBPyConnection, pending: PendingObjects, source: Source, selection: Selection, listed_at: datetime
) -> None:
    variables = {
        "now": (get_utc_now(), "TIMESTAMP"),
        "listed_at": (listed_at, "TIMESTAMP"),
        "since": (selection.since, "TIMESTAMP"),
        "source": (source.name, "VARCHAR"),
        **{name: (getattr(source, name), "BOOLEAN") for name in ("is_complete", "is_uri_list")},
        # GLOB takes a backslash for an escape character.
        **{
            name: ([item.replace("\\", "\\\\") for item in getattr(selection, name)], "VARCHAR[]")
            for name in ("include", "exclude")
        },
    }
    for name, (value, sql_type) in variables.items():
        db.execute(f'SET VARIABLE "{name}" = ?::{sql_type}', [value])
    paths = ", ".join(map(quote_path, pending.get_path("listing").glob("*.parquet")))
    db.execute(
        f"CREATE TEMP VIEW entries AS FROM read_parquet([{paths}], hive_partitioning = false, file_row_number = true)"
    )
    db.execute(read_sql_script("pending_objects.sql") + read_sql_script("select_listing.sql"))
