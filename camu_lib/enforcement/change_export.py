"""Exports the new rows of `verdict_history` as Parquet files, for consumers of the change feed."""

import io
import logging
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from camu_lib.config.settings import Settings
from camu_lib.store.alerts import Alert, add_alerts
from camu_lib.store.database import build_lock, open_database, open_transaction
from camu_lib.store.events import FEED_COLUMNS
from camu_lib.types import CamuError, summarize_error
from camu_lib.utils.files import write_atomically

log = logging.getLogger(__name__)
MAX_ROWS_PER_FILE = 100_000  # each file is read under the database lock
PLAN_EXPORTS_SQL = """
    INSERT INTO exports
    SELECT $destination, min(seq), max(seq), false FROM (
        SELECT seq, row_number() OVER (ORDER BY seq) - 1 AS row_index FROM verdict_history
        WHERE seq > (SELECT coalesce(max(last_seq), 0) FROM exports WHERE destination = $destination))
    GROUP BY row_index // $max_rows, seq - row_index  -- no file spans the gap that a restore leaves
"""


def export_changes(settings: Settings) -> None:
    """A failure delays no verdict: it raises an alert, and the next publication retries the same files."""
    home, destination = settings.home, settings.enforcement.changes.rstrip("/")
    with build_lock(home, "export"):
        for first_seq, last_seq in list_unwritten_ranges(home, destination):
            uri = f"{destination}/changes-{first_seq:012}-{last_seq:012}.parquet"
            try:
                write_parquet_file(settings, uri, _read_changes(home, first_seq, last_seq))
            except (CamuError, OSError) as error:
                log.warning("Changes were not written to %s: %s", destination, summarize_error(error))
                message = f"Changes from seq {first_seq} could not be written to {destination}. Each run retries."
                alert = Alert(
                    "export_failed",
                    f"{destination} {first_seq}",
                    message,
                    f"FROM verdict_history WHERE seq >= {first_seq}",
                )
                with open_transaction(home) as db:
                    add_alerts(db, settings, [alert])
                return
            mark_range_written(home, destination, first_seq)


def list_unwritten_ranges(home: Path, destination: str) -> list[tuple[int, int]]:
    """Return the first and last seq of each file. A range is stored before its file, so that a retry repeats it."""
    with open_transaction(home) as db:
        db.execute(PLAN_EXPORTS_SQL, {"destination": destination, "max_rows": MAX_ROWS_PER_FILE})
        query = "SELECT first_seq, last_seq FROM exports WHERE destination = ? AND NOT written ORDER BY 1"
        return db.execute(query, [destination]).fetchall()


def mark_range_written(home: Path, destination: str, first_seq: int) -> None:
    with open_transaction(home) as db:
        db.execute(
            "UPDATE exports SET written = true WHERE destination = ? AND first_seq = ?", [destination, first_seq]
        )


def _read_changes(home: Path, first_seq: int, last_seq: int) -> pa.Table:
    query = f"SELECT {FEED_COLUMNS} FROM verdict_history WHERE seq BETWEEN ? AND ? ORDER BY seq"
    with open_database(home) as db:
        return db.sql(query, params=[first_seq, last_seq]).to_arrow_table()


def write_parquet_file(settings: Settings, uri: str, table: pa.Table) -> None:
    pq.write_table(table, buffer := io.BytesIO())
    content = buffer.getvalue()
    if uri.startswith("s3://"):
        from camu_lib.sources.s3 import S3Client

        S3Client(settings.s3).put_object(uri, content)
    else:
        (path := Path(uri).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
