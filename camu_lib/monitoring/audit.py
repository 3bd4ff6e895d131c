"""Estimates the false negatives of screening from the audit sample: memes that passed it but ran at full depth."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from scipy.special import betaincinv


class AuditEstimate(NamedTuple):
    audited_count: int
    flagged_count: int  # of the audited memes
    estimated_miss_count: float  # the flags that full depth would add among the unaudited memes
    miss_rate: float  # as a fraction of all the flags that full depth would give
    miss_rate_lower_bound: float  # one-sided, at 95% confidence

    def to_alert_details(self) -> dict[str, float]:
        """These keys are stored, and are sent to webhooks."""
        return {
            "audited": self.audited_count,
            "found": self.flagged_count,
            "missed": self.estimated_miss_count,
            "share": self.miss_rate,
            "least_share": self.miss_rate_lower_bound,
        }


def estimate_screening_misses(night_rows: Sequence[Mapping[str, Any]]) -> AuditEstimate | None:
    """Return None if no meme was audited, or if all were."""
    sampled_rows = [row for row in night_rows if row["audited"] < row["passed"]]
    total_flagged_count, passed_count, audited_count, flagged_count = (
        sum(row[column] for row in sampled_rows) for column in ("flagged", "passed", "audited", "audit_flagged")
    )
    if not audited_count:
        return None
    # The Clopper-Pearson lower bound.
    min_flag_rate = float(betaincinv(flagged_count, audited_count - flagged_count + 1, 0.05)) if flagged_count else 0
    miss_count, min_miss_count = (
        flag_rate * (passed_count - audited_count) for flag_rate in (flagged_count / audited_count, min_flag_rate)
    )
    miss_rate, min_miss_rate = (count / max(count + total_flagged_count, 1) for count in (miss_count, min_miss_count))
    return AuditEstimate(audited_count, flagged_count, miss_count, miss_rate, min_miss_rate)
