"""Summarizes a finished scan."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from camu_lib.monitoring.runs import Run
from camu_lib.store.database_copy import open_database_copy

if TYPE_CHECKING:
    from camu_lib.scanning.backlog_estimate import BacklogEstimate

MAX_ROW_COUNT = 10


@dataclass(frozen=True)
class ScanSummary:
    run_id: str
    counts: dict[str, int]
    seconds: float
    verdict_counts: dict[str, int]
    flagged: list[tuple[str, float, str, str]]  # verdict, score, key and text, most severe first
    rejected: list[tuple[str, str, str]]  # key, reason and detail, in key order
    estimates: Sequence[BacklogEstimate] = ()

    def serialize_fields(self) -> dict[str, Any]:
        """An estimate is its value and the two limits of its interval. One that is undefined or unbounded is None."""
        estimates = json.loads(json.dumps([asdict(item) for item in self.estimates]), parse_constant=lambda _: None)
        fields = {"run_id": self.run_id, "seconds": round(self.seconds, 3), "counts": self.counts}
        verdicts = {name: self.verdict_counts.get(name, 0) for name in ("hateful", "review", "benign")}
        return fields | {"verdicts": verdicts, "estimates": estimates, "summary": self.format_headline()}

    def format_headline(self) -> str:
        """It contains no user content, so it can be sent to Prefect."""
        counts = self.counts
        if not (scanned_count := counts["judged"] + counts["rejected"]):
            return "\n".join([f"Nothing new among {counts['listed']:,} objects.", *format_judge_counts(counts)])
        totals = ", ".join(f"{self.verdict_counts.get(name, 0):,} {name}" for name in ("hateful", "review", "benign"))
        lines = [
            f"Scanned {scanned_count:,} new objects in {self.seconds:.0f} s: {totals}, {counts['rejected']:,} rejected."
        ]
        if "audited" in counts:
            lines.append(
                f"Of {counts['audited']:,} memes audited, {counts['audit_flagged']:,} were flagged, "
                f"which suggests that screening missed {counts['audit_missed']:,}."
            )
        if remaining_count := counts["new"] - scanned_count:
            lines.append(f"The time limit was reached; {remaining_count:,} objects remain for the next scan.")
        return "\n".join([*lines, *format_judge_counts(counts)])


def format_judge_counts(counts: dict[str, int]) -> list[str]:
    answer_count, waiting_count = counts.get("judge_answers", 0), counts.get("judge_waiting", 0)
    line = f"The judge answered for {answer_count:,} memes, and {waiting_count:,} wait for the next run."
    return [line] if answer_count or waiting_count else []


def summarize_scan(run: Run) -> ScanSummary:
    if not run.metrics.counts["new"]:
        return ScanSummary(run.id, run.metrics.counts, run.get_elapsed_seconds(), {}, [], [], run.reports)
    with open_database_copy(run.settings.home) as db:
        db.execute("CREATE TEMP TABLE run_objects AS FROM objects WHERE run_id = ?", [run.id])
        db.execute("""
            CREATE TEMP VIEW run_scores AS FROM camu.scores SEMI JOIN run_objects USING (sha256);
            CREATE TEMP VIEW run_events AS FROM camu.verdict_history SEMI JOIN run_objects USING (uri);
            CREATE TEMP TABLE run_verdicts AS
            SELECT verdict, score, key, text
            FROM derive_verdicts('run_objects', 'run_scores', 'judgments', 'run_events')
        """)
        verdict_counts = dict(db.execute("SELECT verdict, count(*) FROM run_verdicts GROUP BY verdict").fetchall())
        flagged = db.execute(
            "SELECT verdict, score, key, text FROM run_verdicts WHERE verdict <> 'benign' ORDER BY 1, 2 DESC LIMIT ?",
            [MAX_ROW_COUNT],
        ).fetchall()
        rejected = db.execute(
            "SELECT key, reason, detail FROM objects WHERE run_id = ? AND reason IS NOT NULL ORDER BY key LIMIT ?",
            [run.id, MAX_ROW_COUNT],
        ).fetchall()
    return ScanSummary(
        run.id, run.metrics.counts, run.get_elapsed_seconds(), verdict_counts, flagged, rejected, run.reports
    )
