"""The append-only table of scores, with the evidence of each."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from camu_lib.store.database import fetch_column, fetch_records, insert_rows, open_database, select_by_key
from camu_lib.store.database_copy import open_database_copy
from camu_lib.types import (
    Candidate,
    Classification,
    Detection,
    MaskedCaption,
    StageOutput,
    Upload,
    get_utc_now,
    hash_post_text,
)

SELECTED_SCORES_SQL = "FROM select_current_scores('selected_scores') WHERE post_hash = ''"
# A quarantined meme is not processed again.
STALE_SCORES_SQL = """
    FROM (
        SELECT sha256, score_id, unreadable, model_version <> $version AS has_old_model,
            extractor_key <> if(depth = 'full', $full, $screen) AS has_old_evidence
        FROM select_current_scores('camu.scores') WHERE post_hash = '' AND extractor_key NOT IN ('rejected', 'erased'))
    WHERE (has_old_model OR has_old_evidence) AND sha256 NOT IN (SELECT sha256 FROM select_quarantined_memes())
    AND sha256 IN (
        SELECT sha256 FROM objects WHERE coalesce(uploaded_at, scanned_at) >= coalesce($since::TIMESTAMP, '-infinity'))
"""
INCOMPLETE_EXTRACTOR_KEY = "incomplete"  # a remote captioner was unavailable, so a later run asks again
STALE_PAGE_SIZE = 10_000
RECENT_DAYS = 7
STRUCT_COLUMNS = {
    "candidates": Candidate,
    "detections": Detection,
    "masked": MaskedCaption,
    "stage_outputs": StageOutput,
}


def add_scores(db: DuckDBPyConnection, run_id: str, classifications: Iterable[Classification]) -> None:
    rows = [_build_row(item) | {"run_id": run_id, "scored_at": get_utc_now()} for item in classifications]
    insert_rows(db, "scores", rows)


def add_post_scores(db: DuckDBPyConnection, run_id: str, classifications: Mapping[Upload, Classification]) -> None:
    rows = [
        _build_row(item)
        | {"sha256": sha256, "post_hash": hash_post_text(post_text), "run_id": run_id, "scored_at": get_utc_now()}
        for (sha256, post_text), item in classifications.items()
    ]
    insert_rows(db, "scores", rows)


def list_posts(home: Path, hashes: Collection[str]) -> list[Upload]:
    with open_database(home) as db:
        rows = db.execute("SELECT DISTINCT sha256, post_text FROM objects WHERE sha256 IN ?::VARCHAR[]", [list(hashes)])
        return [Upload(sha256, post_text) for sha256, post_text in rows.fetchall() if post_text]


def _build_row(classification: Classification) -> dict[str, Any]:
    """The field names of a Classification are public, and are also the column names."""
    return vars(classification) | {
        name: [item._asdict() for item in getattr(classification, name)] for name in STRUCT_COLUMNS
    }


def read_current_scores(db: DuckDBPyConnection, hashes: Collection[str]) -> dict[str, tuple[str, str, float]]:
    """Return the model version, depth and value of each meme's current score. One without its text has no version."""
    select_by_key(
        db, "scores", "sha256", hashes, "score_id, sha256, post_hash, model_version, depth, score, extractor_key"
    )
    query = f"SELECT sha256, (if(extractor_key = 'erased', '', model_version), depth, score) {SELECTED_SCORES_SQL}"
    return dict(db.execute(query).fetchall())


class StaleCounts(NamedTuple):
    total: int
    old_model: int
    old_evidence: int
    unreadable: int  # of those with old evidence

    def format_plan(self) -> str:
        return (
            f"Memes to rescore: {self.total:,}. To extract again: {self.old_evidence:,}, "
            f"starting with {self.unreadable:,} that have unreadable text."
        )


def count_stale_memes(
    home: Path, version: str, extractor_keys: Mapping[str, str], since: datetime | None = None
) -> StaleCounts:
    query = f"""SELECT count(*), count(*) FILTER (has_old_model), count(*) FILTER (has_old_evidence),
                count(*) FILTER (has_old_evidence AND unreadable) {STALE_SCORES_SQL}"""
    with open_database_copy(home) as db:
        return StaleCounts(*db.execute(query, {"version": version, "since": since, **extractor_keys}).fetchall()[0])


def iterate_stale_memes(
    home: Path, version: str, extractor_keys: Mapping[str, str], since: datetime | None
) -> Iterator[str]:
    """Yield the memes with another model's score or with old evidence: the unreadable ones, then the most recent."""
    query = f"SELECT sha256 {STALE_SCORES_SQL} ORDER BY has_old_evidence AND unreadable DESC, score_id DESC"
    with open_database_copy(home) as db:
        cursor = db.execute(query, {"version": version, "since": since, **extractor_keys})
        while page := cursor.fetchmany(STALE_PAGE_SIZE):
            yield from (sha256 for (sha256,) in page)


def list_incomplete_memes(home: Path, limit: int) -> list[str]:
    """Return the newest memes that lack a caption because of a transient fault."""
    query = """SELECT sha256 FROM select_current_scores('camu.scores') WHERE extractor_key = ?
               AND sha256 IN (SELECT sha256 FROM objects WHERE deleted_at IS NULL) ORDER BY score_id DESC LIMIT ?"""
    with open_database_copy(home) as db:
        return fetch_column(db, query, [INCOMPLETE_EXTRACTOR_KEY, limit])


def sample_recent_memes(home: Path, count: int) -> list[str]:
    """Sample by hash from the last RECENT_DAYS of uploads, or from the newest `count` uploads if those span longer."""
    query = f"""
        WITH uploads AS (
            SELECT sha256, least(uploaded_at, scanned_at) AS upload_time FROM objects WHERE sha256 IS NOT NULL),
        cutoff AS (
            SELECT least(max(upload_time) - INTERVAL {RECENT_DAYS} DAYS, max(upload_time, $count)[-1]) FROM uploads)
        SELECT DISTINCT sha256 FROM uploads WHERE upload_time >= (FROM cutoff) ORDER BY reverse(sha256) LIMIT $count
    """
    with open_database_copy(home) as db:
        return fetch_column(db, query, {"count": count})


def read_stored_classifications(home: Path, hashes: Sequence[str]) -> dict[str, Classification]:
    """Return each meme's current score, with its evidence."""
    with open_database(home) as db:
        select_by_key(db, "scores", "sha256", hashes)
        rows = fetch_records(db, f"SELECT * EXCLUDE (score_id, post_hash, run_id, scored_at) {SELECTED_SCORES_SQL}")
    for row in rows:
        row |= {name: tuple(struct(**item) for item in row[name] or ()) for name, struct in STRUCT_COLUMNS.items()}
    return {row["sha256"]: Classification(**row) for row in rows}
