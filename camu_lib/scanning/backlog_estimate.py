"""Estimates what a whole source holds and costs, from a uniform sample of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from camu_lib.scanning.selection import PendingObjects
from camu_lib.store.database_copy import open_database_copy
from camu_lib.utils.intervals import UNDEFINED_ESTIMATE, Estimate, estimate_proportion

# Only the sample's objects with an outcome count, so a scan that stops at its time limit still gives an estimate.
SAMPLE_SQL = """
    CREATE TEMP TABLE sample_objects AS FROM objects WHERE uri IN (SELECT uri FROM read_parquet(getvariable('path')));
    CREATE TEMP VIEW sample_scores AS FROM camu.scores SEMI JOIN sample_objects USING (sha256);
    CREATE TEMP VIEW sample_events AS FROM camu.verdict_history SEMI JOIN sample_objects USING (uri);
    SELECT
        coalesce(bool_or(verdict = 'hateful'), false) AS is_hateful,
        coalesce(bool_or(verdict <> 'benign' AND NOT confirmed OR o.may_be_viewable), false) AS is_queued,
        max(o.size) AS size
    FROM sample_objects o
    LEFT JOIN derive_verdicts('sample_objects', 'sample_scores', 'judgments', 'sample_events') USING (uri)
    GROUP BY uri
"""


@dataclass(frozen=True)
class BacklogEstimate:
    """Each estimate has a 95% interval."""

    source: str
    object_count: int
    sample_size: int
    unscanned_count: int  # after the sample
    hateful_share: Estimate
    review_load: Estimate  # objects
    bytes_to_fetch: Estimate
    hours: Estimate

    def format_lines(self) -> list[str]:
        return [
            f"{self.source} has {self.object_count:,} objects. From {self.sample_size:,}, with 95% intervals:",
            f"  Hateful share      {self.hateful_share:.1%}",
            f"  Objects to review  {self.review_load:,.0f}",
            f"  Gigabytes to fetch {_scale_estimate(self.bytes_to_fetch, 1e-9):,.2f}",
            f"  Hours to scan      {self.hours:,.1f}, for the {self.unscanned_count:,} objects that remain",
        ]


def estimate_backlog(
    home: Path, source: str, pending: PendingObjects, batch_timings: Sequence[tuple[int, float]]
) -> BacklogEstimate:
    """`batch_timings` has the object count and the seconds of each batch, without the time to load models."""
    with open_database_copy(home) as db:
        db.execute("SET VARIABLE path = ?", [str(pending.get_path("sample.parquet"))])
        rows = db.execute(SAMPLE_SQL).fetchall()
    scanned_count = sum(count for count, _ in batch_timings)
    unscanned_count = pending.backlog_count - scanned_count
    hateful_share, queued_share = (estimate_share([row[column] for row in rows]) for column in (0, 1))
    sizes = [size for _, _, size in rows if size is not None]
    bytes_to_fetch = _scale_estimate(_estimate_mean(sizes, [1] * len(sizes)), unscanned_count)
    if pending.backlog_bytes is not None:
        bytes_to_fetch = Estimate(*[pending.backlog_bytes * unscanned_count / max(pending.backlog_count, 1)] * 3)
    seconds = _estimate_mean(
        [seconds / count for count, seconds in batch_timings], [count for count, _ in batch_timings]
    )
    return BacklogEstimate(
        *(source, pending.listed_count, len(rows), unscanned_count, hateful_share),
        review_load=_scale_estimate(queued_share, pending.listed_count),
        bytes_to_fetch=bytes_to_fetch,
        hours=_scale_estimate(seconds, unscanned_count / 3600),
    )


def estimate_share(flags: Sequence[bool]) -> Estimate:
    return estimate_proportion(sum(flags) / len(flags), len(flags)) if flags else UNDEFINED_ESTIMATE


def _estimate_mean(values: Sequence[float], weights: Sequence[int]) -> Estimate:
    """Return Student's interval. One value gives no bound."""
    if not values:
        return UNDEFINED_ESTIMATE
    mean = float(np.average(values, weights=weights))
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else np.inf
    return Estimate(mean, max(0, mean - margin), mean + margin)


def _scale_estimate(estimate: Estimate, factor: float) -> Estimate:
    return Estimate(*(value * factor if factor else 0 for value in estimate))
