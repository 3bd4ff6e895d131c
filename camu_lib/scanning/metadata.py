"""Merges a URI list's metadata into objects that are listed twice, or that an earlier scan has recorded."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from camu_lib.store.database import open_transaction
from camu_lib.store.database_copy import open_database_copy

ROW_ID_RANGE_SIZE = 50_000  # one transaction updates one range of rows, so that it rewrites few blocks
DIFFERING_METADATA_SQL = f"""
    WITH listed AS (
        FROM read_parquet($listed, hive_partitioning = false, file_row_number = true) WHERE metadata <> '{{}}'),
    pairs AS (
        SELECT o.rowid AS row_id, uri, o.metadata::VARCHAR AS stored, l.metadata AS listed, file_row_number
        FROM objects o JOIN listed l USING (uri) WHERE l.version IN (o.version, ''))
    SELECT row_id // {ROW_ID_RANGE_SIZE}, row_id, uri, stored, list(listed ORDER BY file_row_number) FROM pairs
    WHERE row_id IN (SELECT row_id FROM pairs WHERE stored <> listed) GROUP BY ALL ORDER BY row_id
"""
UPDATE_METADATA_SQL = """
    UPDATE objects SET metadata = changes.metadata FROM changes
    WHERE objects.rowid BETWEEN $first_row_id AND $last_row_id AND objects.rowid = row_id AND objects.uri = changes.uri
    AND objects.metadata::VARCHAR <> changes.metadata
"""
ADD_REPLACED_METADATA_SQL = """
    INSERT INTO replaced_metadata
    SELECT uri, unnest(replaced::VARCHAR[]) FROM changes
    WHERE uri IN (SELECT uri FROM objects WHERE rowid BETWEEN $first_row_id AND $last_row_id)
    EXCEPT SELECT uri, metadata::VARCHAR FROM replaced_metadata
"""


def merge_listed_metadata(home: Path, listing_path: Path) -> None:
    """The next publication emits the events of the changed objects."""
    if not ds.dataset(listing_path).count_rows(pc.field("metadata") != "{}"):
        return
    with open_database_copy(home) as copy_db:
        cursor = copy_db.execute(DIFFERING_METADATA_SQL, {"listed": str(listing_path)})
        for _, rows in groupby(iter(cursor.fetchone, None), lambda row: row[0]):
            changes = [
                {"row_id": row_id, "uri": uri} | change
                for _, row_id, uri, stored, listed in rows
                if (change := _merge_metadata(stored, listed))
            ]
            if changes:
                bounds = {"first_row_id": changes[0]["row_id"], "last_row_id": changes[-1]["row_id"]}
                with open_transaction(home) as db:
                    db.register("changes", pa.Table.from_pylist(changes))
                    db.execute(UPDATE_METADATA_SQL, bounds)
                    db.execute(ADD_REPLACED_METADATA_SQL, bounds)


def _merge_metadata(stored_json: str, listed_jsons: list[str]) -> dict[str, Any]:
    """Later values replace earlier ones unless they are blank. Return nothing if there is nothing to store."""
    stored, *listed = (json.loads(text) for text in (stored_json, *listed_jsons))
    values = [{key: value for key, value in item.items() if value not in (None, "")} for item in (stored, *listed)]
    merged = stored | {key: value for item in values for key, value in item.items()}
    replaced = {json.dumps(item) for item in values if any(merged[key] != value for key, value in item.items())}
    if merged == stored and not replaced:
        return {}
    return {"metadata": stored_json if merged == stored else json.dumps(merged), "replaced": sorted(replaced)}
