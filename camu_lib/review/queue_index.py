"""The review queue in memory: the snapshot's, corrected by what has changed in the private database since."""

import threading
from collections.abc import Callable, Collection
from datetime import datetime
from itertools import islice
from pathlib import Path

from camu_lib.review.objects import Row, read_review_items
from camu_lib.store.database import fetch_column, fetch_records, open_database
from camu_lib.store.snapshot import open_snapshot
from camu_lib.types import get_utc_now

SAMPLE_REASONS = ("random", "cleared")
MAX_ITEM_COUNT = 100_000  # the rest of a longer queue is loaded from later snapshots
REFRESH_BATCH_SIZE = 25  # memes for each hold of the database lock
CHANGED_MEMES_SQL = """
    SELECT sha256 FROM verdict_history WHERE changed_at >= $since AND cause NOT IN ('scan', 'forgotten')
    UNION SELECT sha256 FROM labels WHERE imported_at >= $since AND sha256 IS NOT NULL
    UNION SELECT sha256 FROM undone_labels WHERE undone_at >= $since
    UNION SELECT sha256 FROM judgments WHERE judged_at >= $since
"""
NEW_UPLOADS_SQL = """
    SELECT sha256, count(*) FROM verdict_history
    WHERE changed_at >= $since AND cause = 'scan' AND verdict <> 'benign' AND NOT confirmed GROUP BY sha256
"""


class QueueIndex:
    """One thread updates it, and any thread may read it."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.is_loaded = threading.Event()
        self.filter_values: dict[str, list[str]] = {}
        self.journal_time = 0.0  # it reflects each row of the journal that was created up to this time
        self._items: dict[str, Row] = {}  # by SHA-256
        self._ordered: tuple[list[Row], list[Row]] = ([], [])  # the flagged memes, and the samples
        self._stale_hashes: set[str] = set()  # not offered until they are read again
        self._synced_at = datetime.min
        self._unloaded_count = 0

    def load_snapshot(self) -> None:
        with open_snapshot(self.home) as db:
            [published_at] = fetch_column(db, "SELECT published_at FROM publication")
            [total_count] = fetch_column(db, "SELECT count(*) FROM review_queue")
            rows = fetch_records(db, "FROM review_queue WHERE position <= ? ORDER BY position", [MAX_ITEM_COUNT])
        items, self._unloaded_count = {row["sha256"]: row for row in rows}, total_count - len(rows)
        synced_at, stale_hashes = self._read_changes(items, published_at)
        self._stale_hashes |= stale_hashes
        self._items, self._synced_at, self.filter_values = items, synced_at, {}
        self._reorder_items(items.values())
        self.is_loaded.set()

    def find_changes(self) -> None:
        self._synced_at, stale_hashes = self._read_changes(self._items, self._synced_at)
        self._stale_hashes |= stale_hashes

    def refresh_stale_items(self) -> bool:
        """Read one batch of the changed memes, and return whether more remain."""
        if hashes := set(islice(self._stale_hashes, REFRESH_BATCH_SIZE)):
            rows = read_review_items(self.home, hashes)
            for sha256 in hashes:
                self._items.pop(sha256, None)
            self._items |= {row["sha256"]: row for row in rows}
            if rows:  # `select_item` skips the removed ones
                self._reorder_items(rows)
            self._stale_hashes -= hashes
        return bool(self._stale_hashes)

    def select_item(self, is_eligible: Callable[[Row], bool], *, prefer_sample: bool) -> Row | None:
        flagged, samples = self._ordered
        for items in (samples, flagged) if prefer_sample else (flagged, samples):
            for row in filter(is_eligible, items):
                if self._items.get(row["sha256"]) is row and row["sha256"] not in self._stale_hashes:
                    return row
        return None

    def has_item(self, sha256: str) -> bool:
        return sha256 in self._items and sha256 not in self._stale_hashes

    def count_items(self) -> int:
        return len(self._items) + self._unloaded_count

    def _read_changes(self, items: dict[str, Row], since: datetime) -> tuple[datetime, set[str]]:
        with open_database(self.home) as db:
            now = get_utc_now()  # under the lock, so no earlier change is uncommitted
            hashes = set(fetch_column(db, CHANGED_MEMES_SQL, {"since": since}))
            upload_counts = db.execute(NEW_UPLOADS_SQL, {"since": since}).fetchall()
        for sha256, upload_count in upload_counts:
            if (item := items.get(sha256)) and item["reason"] == "flagged":  # reading a viral meme again is slow
                item["expected_harm"] *= 1 + upload_count / item["copies"]
                item["copies"] += upload_count
            else:
                hashes.add(sha256)
        return now, hashes

    def _reorder_items(self, new_rows: Collection[Row]) -> None:
        """The rows are nearly in order already, so sorting takes linear time."""
        flagged = [row for row in self._items.values() if row["reason"] not in SAMPLE_REASONS]
        flagged.sort(
            key=lambda row: -row["expected_harm"] if row["reason"] in ("flagged", "rejected") else -float("inf")
        )
        self._ordered = flagged, [row for row in self._items.values() if row["reason"] in SAMPLE_REASONS]
        new_values = {
            "source": {source for row in new_rows for source in row["sources"]},
            "rule": {row["rule_id"] for row in new_rows},
            "group": {group for row in new_rows for group in row["target_groups"] or ()},
            "language": {row["language"] for row in new_rows},
        }
        self.filter_values = {
            name: sorted({*values, *self.filter_values.get(name, ())} - {None}) for name, values in new_values.items()
        }
