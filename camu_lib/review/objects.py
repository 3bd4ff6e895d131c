"""Reads the present state of single objects from the private database, and searches the snapshot for them."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from camu_lib.sources.directory import list_candidate_uris
from camu_lib.store.database import fetch_column, fetch_records, open_database, select_by_key
from camu_lib.store.events import derive_selected_objects
from camu_lib.store.snapshot import open_snapshot
from camu_lib.types import get_utc_now
from camu_lib.utils.files import read_sql_script

type Row = dict[str, Any]
MAX_RESULT_COUNT = 100
DECISIONS_SQL = """
    SELECT decided_at, decided_by, hateful, quarantined, disputed, kind, scope, rule_id, note FROM labels
    WHERE sha256 = $sha256
    AND CASE scope WHEN 'object' THEN uri = $uri WHEN 'source' THEN source = $source ELSE true END
    ORDER BY decided_at, seq
"""
SEARCH_SQL = f"""
    WITH matches AS (
        SELECT uri FROM (SELECT uri, metadata FROM verdicts UNION ALL SELECT uri, metadata FROM replaced_metadata)
        -- The first condition is far cheaper than parsing each row's JSON.
        WHERE ($is_escaped OR contains(metadata, $text))
        AND $text IN (metadata ->> $post_field, metadata ->> $author_field)
        UNION SELECT uri FROM verdicts WHERE $text IN (key, sha256))
    SELECT uri, verdict, decided_by, uploaded_at, metadata FROM verdicts SEMI JOIN matches USING (uri)
    ORDER BY uploaded_at DESC, uri LIMIT {MAX_RESULT_COUNT}
"""


def read_review_items(home: Path, hashes: Collection[str]) -> list[Row]:
    """Return the rows of `review_queue` that these memes have now."""
    with open_database(home) as db:
        select_by_key(db, "objects", "sha256", hashes)
        if not derive_selected_objects(db, with_text=True):
            return []
        db.execute("SET VARIABLE now = ?::TIMESTAMP", [get_utc_now()])
        db.execute(read_sql_script("review_queue.sql"))
        return fetch_records(db, "FROM select_review_items('derived_verdicts')")


def read_object(home: Path, target: str) -> Row | None:
    """Return the verdict of the object at a URI or path, with `copies`, `events` and `decisions`."""
    with open_database(home) as db:
        select_by_key(db, "objects", "uri", list_candidate_uris(target))
        if not derive_selected_objects(db, with_text=True):
            return None
        row = fetch_records(db, "FROM derived_verdicts")[0]
        [row["copies"]] = fetch_column(db, "SELECT count(*) FROM objects WHERE sha256 = ?", [row["sha256"]])
        events = fetch_records(db, "FROM verdict_history WHERE uri = ?", [row["uri"]])
        row["events"] = sorted(events, key=lambda event: event["seq"])
        row["decisions"] = fetch_records(db, DECISIONS_SQL, {name: row[name] for name in ("sha256", "uri", "source")})
    return row


def search_objects(home: Path, text: str, post_field: str, author_field: str) -> list[Row]:
    """Find the objects with this post, author, key or SHA-256, as of the last snapshot."""
    is_escaped = not (text.isascii() and text.isprintable()) or '"' in text or "\\" in text
    parameters = {"text": text, "post_field": post_field, "author_field": author_field, "is_escaped": is_escaped}
    with open_snapshot(home) as db:
        return fetch_records(db, SEARCH_SQL, parameters)
