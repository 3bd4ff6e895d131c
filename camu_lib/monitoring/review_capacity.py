"""Finds the `review` threshold at which the flagged memes fit `review.daily_capacity`."""

from decimal import ROUND_CEILING, Context, Decimal
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from camu_lib.store.database import fetch_records

WINDOW_DAYS = 28
THRESHOLD_DIGITS = 3  # significant digits
# A meme enters the queue once, at its first upload. Scores from different models are not comparable.
RECENT_MEMES_SQL = f"""
    WITH memes AS MATERIALIZED (
        SELECT
            sha256, greatest(score, image_score) AS score, model_verdict,
            unreadable OR coalesce(unreliable_script, matched_sha256, matched_list) IS NOT NULL AS needs_review,
            min(least(uploaded_at, scanned_at)) AS uploaded_at
        FROM verdicts WHERE model_version = (SELECT model_version FROM models WHERE champion)
        AND source = coalesce($source, source) GROUP BY ALL)
    SELECT
        score, uploaded_at, model_verdict <> 'benign' OR is_sampled AS is_queued,
        model_verdict = 'hateful' OR needs_review OR is_sampled AS is_always_queued
    FROM (SELECT *, sha256 IN (SELECT sha256 FROM spot_checks) AS is_sampled FROM memes)
    WHERE uploaded_at >= (SELECT max(uploaded_at) - INTERVAL {WINDOW_DAYS} DAYS FROM memes)
"""
WORKLOAD_SQL = f"""
    WITH recent AS MATERIALIZED ({RECENT_MEMES_SQL}),
    totals AS (
        SELECT
            count(*) AS meme_count,
            greatest(epoch(max(uploaded_at) - min(uploaded_at)) / 86400, 1) AS day_count,
            count(*) FILTER (is_queued) AS queued_count,
            count(*) FILTER (is_always_queued) AS always_queued_count,
            floor($daily_capacity * day_count)::BIGINT - always_queued_count AS spare_count
        FROM recent)
    SELECT *, coalesce(
        (SELECT max(review_from) FROM verdicts WHERE source = $source),
        (SELECT last(review_from) FROM models WHERE champion)) AS current_threshold, (
        SELECT score FROM recent WHERE NOT is_always_queued
        ORDER BY score DESC LIMIT 1 OFFSET (SELECT greatest(spare_count, 0) FROM totals)) AS first_excluded_score
    FROM totals
"""


class CapacityAdvice(NamedTuple):
    message: str
    is_exceeded: bool = False


def advise_review_threshold(
    snapshot: DuckDBPyConnection, daily_capacity: int, source: str | None = None
) -> CapacityAdvice:
    """With a `daily_capacity` of 0, describe only the current workload."""
    [row] = fetch_records(snapshot, WORKLOAD_SQL, {"daily_capacity": daily_capacity, "source": source})
    if not row["meme_count"]:
        return CapacityAdvice("The champion has scored no uploads, so the review workload is unknown.")
    daily_count, daily_minimum = (row[name] / row["day_count"] for name in ("queued_count", "always_queued_count"))
    workload = (
        f"The review threshold of {row['current_threshold']:.3g} queues {daily_count:,.1f} memes a day, measured on "
        f"{row['meme_count']:,} memes that were uploaded in {row['day_count']:.1f} days."
    )
    if not daily_capacity:
        advice = "Set review.daily_capacity to get the threshold that fits your team."
    elif row["spare_count"] < 0:
        advice = (
            f"No review threshold fits the capacity of {daily_capacity:,} a day, because {daily_minimum:,.1f} a day "
            "are classified as hateful, are unreadable or are in the random sample."
        )
    elif row["first_excluded_score"] is None:
        advice = f"The capacity of {daily_capacity:,} a day covers every upload."
    else:
        threshold = _round_above(row["first_excluded_score"])
        advice = f"thresholds.review = {threshold} is the lowest that fits the capacity of {daily_capacity:,} a day."
    return CapacityAdvice(f"{workload} {advice}", 0 < daily_capacity < daily_count)


def _round_above(score: float) -> float:
    """The verdict rule includes a score that equals the threshold, so the result is strictly greater than `score`."""
    return float(Context(THRESHOLD_DIGITS, ROUND_CEILING).next_plus(Decimal(str(score))))
