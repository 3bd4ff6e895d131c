"""Queries on the `nights` table, which holds the counts of each scan of a source."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from camu_lib.store.database import fetch_records, insert_rows, open_database
from camu_lib.types import Thresholds, get_utc_now
from camu_lib.utils.files import read_sql_script

type Row = dict[str, Any]
MAX_UPLOAD_DELAY = timedelta(days=1)  # an upload that precedes the newest known one by more than this is backlog
MIN_TIMESTAMP = datetime(1900, 1, 1)
BURST_ALERT_COOLDOWN = timedelta(days=7)
MAX_SPOT_CHECK_FRACTION = 0.02  # keeps a small scan from filling the review queue with spot checks


class Stratum(NamedTuple):
    """The memes that received one verdict."""

    verdict: str
    meme_count: int
    sample_hashes: list[str]


def read_nights(db: DuckDBPyConnection, source: str) -> list[Row]:
    return fetch_records(db, "FROM nights WHERE source = ? ORDER BY ended_at", [source])


def aggregate_night(
    db: DuckDBPyConnection, source: str, previous_row: Row | None, model_version: str, thresholds: Thresholds
) -> Row:
    """Count the uploads since `previous_row` by the model's verdict, ignoring labels.

    It creates the temporary table `arrived_memes`, which `find_bursts` and `sample_spot_checks` read.
    """
    window_start = previous_row["ended_at"] if previous_row else MIN_TIMESTAMP
    newest_upload = previous_row["newest_upload"] if previous_row else MIN_TIMESTAMP
    fresh_from = newest_upload - MAX_UPLOAD_DELAY if previous_row else None
    window = {"source": source, "after": window_start, "fresh_from": fresh_from}
    for name, value in window.items():
        db.execute(f'SET VARIABLE "{name}" = ?::{"VARCHAR" if name == "source" else "TIMESTAMP"}', [value])
    db.execute(read_sql_script("arrivals.sql"))
    [counts] = fetch_records(
        db,
        """FROM (
            SELECT greatest(max(upload_time), $newest_upload) AS newest_upload,
                count(*) FILTER (is_recent) AS objects,
                count(*) FILTER (is_recent AND sha256 IS NULL) AS rejected
            FROM arrived_objects
        ), (
            SELECT
                count(DISTINCT family) FILTER (upload_count > 0) AS memes,
                count(DISTINCT family) FILTER (upload_count > 0 AND verdict = 'hateful') AS hateful,
                count(*) FILTER (verdict <> 'benign') AS flagged,
                count(*) FILTER (screen_score < $screen) AS passed,
                count(*) FILTER (screen_score < $screen AND depth = 'full') AS audited,
                count(*) FILTER (screen_score < $screen AND depth = 'full' AND verdict <> 'benign') AS audit_flagged
            -- By score alone, because an unreadable meme or an image signal is not a miss of screening.
            FROM (SELECT *, compute_verdict(score, NULL, false, NULL, $hateful, $review) AS verdict FROM arrived_memes)
            WHERE model_version = $model_version
        )""",
        vars(thresholds) | {"model_version": model_version, "newest_upload": newest_upload},
    )
    metadata = {"ended_at": get_utc_now(), "model_version": model_version, "hateful_threshold": thresholds.hateful}
    return window | counts | metadata


def find_bursts(db: DuckDBPyConnection, thresholds: Thresholds, min_upload_count: int) -> list[tuple[str, int]]:
    """Return each hateful meme that has `min_upload_count` recent uploads and no recent alert, with its count."""
    query = """
        SELECT family, sum(upload_count) FROM arrived_memes
        WHERE compute_verdict(score, image_score, unreadable, label, $hateful, $review) = 'hateful'
        AND family NOT IN (
            SELECT unnest(json_keys(details, '$.copies')) FROM alerts WHERE kind = 'burst' AND raised_at > $since)
        GROUP BY family HAVING sum(upload_count) >= $min_upload_count ORDER BY 2 DESC, 1
    """
    parameters = {
        "hateful": thresholds.hateful,
        "review": thresholds.review,
        "min_upload_count": min_upload_count,
        "since": get_utc_now() - BURST_ALERT_COOLDOWN,
    }
    return db.execute(query, parameters).fetchall()


def sample_spot_checks(db: DuckDBPyConnection, run_id: str, thresholds: Thresholds, max_count: int) -> list[Row]:
    """Return a random sample of the night's unlabelled benign memes, as rows for `spot_checks`."""
    query = """
        WITH benign AS (
            SELECT sha256 FROM arrived_memes ANTI JOIN spot_checks USING (sha256)
            WHERE label IS NULL
            AND compute_verdict(score, image_score, unreadable, NULL, $hateful, $review) = 'benign'),
        sizes AS (SELECT count(*) AS total, least($max_count, ceil(total * $max_fraction)) AS sample_size FROM benign)
        SELECT sha256, $run_id AS run_id, (SELECT total / sample_size FROM sizes) AS weight FROM benign
        ORDER BY md5(sha256 || $run_id) LIMIT (SELECT sample_size::BIGINT FROM sizes)
    """
    parameters = {
        "hateful": thresholds.hateful,
        "review": thresholds.review,
        "max_count": max_count,
        "max_fraction": MAX_SPOT_CHECK_FRACTION,
        "run_id": run_id,
    }
    return fetch_records(db, query, parameters)


def sample_memes_by_verdict(
    db: DuckDBPyConnection, source: str, night_rows: Sequence[Row], sample_sizes: Mapping[str, int]
) -> list[Stratum]:
    """Draw a sample of these nights' memes, stratified by the verdict of the model that scored each."""
    db.execute(
        "CREATE TEMP TABLE sampled_nights AS FROM nights WHERE source = ? AND ended_at IN ?",
        [source, [row["ended_at"] for row in night_rows]],
    )
    query = """
        WITH memes AS (
            SELECT sha256 FROM objects o JOIN sampled_nights n
            ON o.source = n.source AND scanned_at > after AND scanned_at <= ended_at
            WHERE least(uploaded_at, scanned_at) >= fresh_from)
        SELECT compute_verdict(score, NULL, false, NULL, hateful_threshold, review_threshold),
            count(*), arg_min(sha256, md5(sha256), $max_sample_size)
        FROM select_current_scores('camu.scores') SEMI JOIN memes USING (sha256) JOIN models USING (model_version)
        WHERE post_hash = '' GROUP BY ALL
    """
    rows = db.execute(query, {"max_sample_size": max(sample_sizes.values())}).fetchall()
    return [Stratum(verdict, meme_count, hashes[: sample_sizes[verdict]]) for verdict, meme_count, hashes in rows]


def save_night(db: DuckDBPyConnection, night_row: Row, updated_rows: Sequence[Row], spot_checks: Sequence[Row]) -> None:
    """`updated_rows` holds the earlier nights whose drift state has changed."""
    for row in updated_rows:
        query = "UPDATE nights SET level = ?, doubt = ?, in_baseline = ? WHERE source = ? AND ended_at = ?"
        db.execute(query, [row[column] for column in ("level", "doubt", "in_baseline", "source", "ended_at")])
    insert_rows(db, "nights", [night_row])
    insert_rows(db, "spot_checks", spot_checks)


def get_last_scan_time(db: DuckDBPyConnection, source: str) -> datetime | None:
    query = "SELECT max(scanned_at) FROM objects WHERE source = ? AND NOT will_retry"
    timestamp: datetime | None = db.execute(query, [source]).fetchall()[0][0]
    return timestamp


def has_new_arrivals(home: Path, source: str) -> bool:
    """Whether an object of `source` was scanned after its last row in `nights`."""
    query = """SELECT 1 FROM objects WHERE source = $source
               AND scanned_at > (SELECT coalesce(max(ended_at), '-infinity') FROM nights WHERE source = $source)
               LIMIT 1"""
    with open_database(home) as db:
        return bool(db.execute(query, {"source": source}).fetchall())
