"""Exports new events, and the verdicts that they changed, as Parquet files that are partitioned by date."""

import pyarrow.compute as pc

from camu_lib.config.settings import Settings
from camu_lib.enforcement.change_export import list_unwritten_ranges, mark_range_written, write_parquet_file
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.store.database import build_lock
from camu_lib.store.snapshot import open_snapshot

EVENTS_SQL = "FROM verdict_history WHERE seq BETWEEN $first AND $last"
QUERIES = {
    "events": f"SELECT *, changed_at::DATE AS date {EVENTS_SQL} ORDER BY seq",
    "verdicts": f"""SELECT * FROM verdicts JOIN (
                        SELECT uri, max(seq) AS seq, max(changed_at)::DATE AS date {EVENTS_SQL} GROUP BY uri
                    ) USING (uri) ORDER BY seq""",
}


def export_to_warehouse(settings: Settings, destination: str) -> int:
    """Return the number of events written. After a failure, the next export writes the same files again."""
    home, key, event_count = settings.home, f"export {destination}", 0
    with build_lock(home, "warehouse"):
        ranges = list_unwritten_ranges(home, key)
        if ranges:
            publish_snapshot(settings)  # afterwards, so that it has every event of the ranges
        for first_seq, last_seq in ranges:
            with open_snapshot(home) as db:
                parameters = {"first": first_seq, "last": last_seq}
                tables = {name: db.sql(query, params=parameters).to_arrow_table() for name, query in QUERIES.items()}
            for name, table in tables.items():
                for date in table["date"].unique():
                    uri = f"{destination}/{name}/date={date}/{name}-{first_seq:012}-{last_seq:012}.parquet"
                    write_parquet_file(settings, uri, table.filter(pc.field("date") == date).drop_columns("date"))
            mark_range_written(home, key, first_seq)
            event_count += len(tables["events"])
    return event_count
