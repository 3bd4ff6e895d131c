"""Recomputes the verdicts that a change touches, and appends their events in the caller's transaction."""

from collections.abc import Collection

from duckdb import DuckDBPyConnection

from camu_lib.store.database import fetch_column, select_by_key
from camu_lib.types import get_utc_now
from camu_lib.utils.files import read_sql_script

# The public columns of an event.
FEED_COLUMNS = "* EXCLUDE (score_id, label_seq, disputed, last_decision_seq)"
# Each column costs one block read for each row, so only those that `derive_verdicts` needs are selected.
SCORE_COLUMNS = """score_id, sha256, post_hash, model_version, score, screen_score, unreadable, image_score,
                   image_signal, frame_seconds, unreliable_script, scored_at,
                   false AS partial, '' AS depth, '' AS caption"""
EVENT_COLUMNS = "seq, uri, sha256, verdict, label_seq, rule_id, rationale, metadata, disputed, last_decision_seq"


def update_verdicts(db: DuckDBPyConnection, hashes: Collection[str] = (), uris: Collection[str] = ()) -> None:
    """Update the objects that hold the memes in `hashes`, and then the objects at `uris`.

    The temporary table `derived_verdicts` holds those that were updated last.
    """
    for key_column, keys in (("sha256", hashes), ("uri", uris)):
        if keys:
            select_by_key(db, "objects", key_column, keys)
            if derive_selected_objects(db):
                db.execute("CREATE OR REPLACE TEMP VIEW changed_verdicts AS FROM derived_verdicts WHERE cause NOT NULL")
                append_events(db)


def update_family_verdicts(db: DuckDBPyConnection, hashes: Collection[str]) -> None:
    """Update the objects that hold these memes, their reposts or their near-duplicates."""
    query = "SELECT sha256 FROM reposts WHERE family IN (SELECT family FROM reposts WHERE sha256 IN ?::VARCHAR[])"
    hashes = {*hashes, *fetch_column(db, query, [list(hashes)])}
    query = "SELECT sha256 FROM near_duplicates WHERE original_sha256 IN ?::VARCHAR[]"
    update_verdicts(db, {*hashes, *fetch_column(db, query, [list(hashes)])})


def append_events(db: DuckDBPyConnection) -> None:
    """Append the rows of the temporary table `changed_verdicts` to the change feed."""
    db.execute("SET VARIABLE now = ?::TIMESTAMP", [get_utc_now()])
    db.execute(read_sql_script("append_events.sql"))


def read_last_seq(db: DuckDBPyConnection) -> int:
    return int(fetch_column(db, "FROM feed_position")[0])


def derive_selected_objects(db: DuckDBPyConnection, *, with_text: bool = False) -> bool:
    """Create the temporary table `derived_verdicts` from `selected_objects`. Return False if none has a meme."""
    hashes_by_uri = dict(db.execute("SELECT uri, sha256 FROM selected_objects WHERE sha256 NOT NULL").fetchall())
    if not (hashes := set(hashes_by_uri.values())):
        return False
    text_columns = "text, language" if with_text else "'' AS text, '' AS language"
    select_by_key(db, "scores", "sha256", hashes, f"{SCORE_COLUMNS}, {text_columns}")
    select_by_key(db, "judgments", "sha256", hashes)
    select_by_key(db, "verdict_history", "uri", hashes_by_uri, EVENT_COLUMNS)
    db.execute(read_sql_script("derive_verdicts.sql"))
    db.execute("""
        CREATE OR REPLACE TEMP TABLE derived_verdicts AS
        FROM derive_verdicts('selected_objects', 'selected_scores', 'selected_judgments', 'selected_verdict_history')
    """)
    return True
