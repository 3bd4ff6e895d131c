"""Prometheus metrics, which are read from the snapshot and so delay no command."""

from collections.abc import Iterator
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from camu_lib.store.snapshot import SNAPSHOT_FILE_NAME, open_snapshot

SOURCE_LABEL_SQL = "coalesce((SELECT min(name) FROM sources WHERE sources.source = t.source), t.source)"
LAST_SCAN_SQL = (
    "(FROM runs WHERE kind IN ('scan', 'follow') QUALIFY started_at = max(started_at) OVER (PARTITION BY kind))"
)
# The description and the query of each gauge. The last column is its value, and the others are its labels.
GAUGES = {
    "last_success_timestamp_seconds": (
        "The end of the last completed run.",
        "SELECT kind, epoch(max(finished_at)) FROM runs WHERE status = 'completed' GROUP BY kind",
    ),
    "last_run_failed": (
        "1 if the last finished run failed or was killed.",
        """SELECT kind, arg_max(status = 'failed' OR finished_at IS NULL, started_at)::INTEGER FROM runs
           WHERE status <> 'running' GROUP BY kind""",
    ),
    "backlog_objects": (
        "The objects and messages that the last scan left for the next.",
        "SELECT arg_max((counts ->> 'backlog')::BIGINT, started_at) FROM runs",
    ),
    "throughput_objects_per_second": (
        "The rate of the last scan that had new objects.",
        """SELECT arg_max((counts ->> 'judged')::DOUBLE / (seconds ->> 'total')::DOUBLE, started_at) FROM runs
           WHERE kind = 'scan' AND (counts ->> 'judged')::BIGINT > 0""",
    ),
    "failed_objects": (
        "The objects that a fault of the system failed in the last run.",
        f"SELECT kind, max(coalesce((counts ->> 'failed')::BIGINT, 0)) FROM {LAST_SCAN_SQL} GROUP BY kind",
    ),
    "rejected_objects": (
        "The objects whose latest version is rejected.",
        "SELECT reason, count(*) FROM rejections GROUP BY reason",
    ),
    "review_queue_memes": ("The memes that wait for a moderator.", "SELECT count(*) FROM review_queue"),
    "review_queue_age_seconds": (
        "The time since the oldest flagged meme in the queue was scanned.",
        """SELECT coalesce(epoch(now()) - epoch(min(scanned_at)), 0) FROM review_queue
           WHERE reason NOT IN ('random', 'cleared')""",
    ),
    "hateful_ratio": (
        "The model's hateful rate among a source's fresh memes, in its last scan that had any.",
        f"SELECT {SOURCE_LABEL_SQL} AS source, arg_max(hateful_rate, ended_at) FROM nights t GROUP BY t.source",
    ),
    "hateful_ratio_expected_maximum": (
        "The upper limit of the range that the drift check expected for that rate.",
        f"SELECT {SOURCE_LABEL_SQL} AS source, arg_max(expected_high, ended_at) FROM nights t GROUP BY t.source",
    ),
}


class SnapshotCollector(Collector):
    def __init__(self, home: Path) -> None:
        self.home = home

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if not (self.home / SNAPSHOT_FILE_NAME).exists():
            return
        with open_snapshot(self.home) as db:
            for name, (description, query) in GAUGES.items():
                cursor = db.execute(query)
                gauge = GaugeMetricFamily(
                    f"camu_{name}", description, labels=[item[0] for item in cursor.description[:-1]]
                )
                for *labels, value in cursor.fetchall():
                    if value is not None:
                        gauge.add_metric(labels, value)
                yield gauge
