"""The ledger records which objects have been scanned, and the outcome of each."""

from collections.abc import Mapping

from duckdb import DuckDBPyConnection

from camu_lib.store.database import fetch_records, insert_rows
from camu_lib.types import Rejection, StoredObject, get_utc_now, hash_post_text


def record_outcomes(
    db: DuckDBPyConnection, run_id: str, source: str, outcomes: Mapping[StoredObject, str | Rejection]
) -> None:
    """An outcome is a meme's SHA-256, or a rejection. A rejection keeps the row of the last classified version."""
    query = "DELETE FROM objects WHERE uri IN ?::VARCHAR[] RETURNING *"
    previous_rows = fetch_records(db, query, [[stored.uri for stored in outcomes]])
    classified_rows = {row["uri"]: row for row in previous_rows if row["sha256"]}
    failure_counts = {(row["uri"], row["version"]): row["failures"] for row in previous_rows}
    defaults = {"source": source, "run_id": run_id, "scanned_at": get_utc_now(), "post_hash": "", "failures": 0}
    defaults |= {"sha256": None, "reason": None, "detail": None, "will_retry": False, "may_be_viewable": False}
    defaults |= {"deleted_at": None, "is_content_erased": False}
    rows = []
    for stored, outcome in outcomes.items():
        if not isinstance(outcome, Rejection):
            rows.append(vars(stored) | defaults | {"sha256": outcome, "post_hash": hash_post_text(stored.post_text)})
            continue
        if classified_row := classified_rows.get(stored.uri):
            rows.append(classified_row | {"deleted_at": None})
        if not classified_row or classified_row["version"] != stored.version:
            failure_count = failure_counts.get((stored.uri, stored.version), 0) + 1
            rows.append(vars(stored) | defaults | vars(outcome) | {"failures": failure_count})
    insert_rows(db, "objects", rows)
