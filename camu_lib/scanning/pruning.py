"""Deletes expired queued images, and the temporary files of killed processes."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from camu_lib.config.settings import Settings
from camu_lib.store.activation_cache import SPOOL_DIRECTORY_PATTERN
from camu_lib.store.alerts import Alert, add_alerts
from camu_lib.store.database import fetch_column, open_transaction
from camu_lib.store.images import QUEUED_DIRECTORY_NAME
from camu_lib.store.snapshot import SNAPSHOT_FILE_NAME, open_snapshot

SECONDS_PER_DAY = 86_400
TEMPORARY_FILE_PATTERNS = (".*.partial", "*/.*.partial", "private/listing-*", "models/.*", SPOOL_DIRECTORY_PATTERN)
WARNING_DAYS = 3
# The newest image that has been in an alert for long enough to have been reviewed.
WARNED_UNTIL_SQL = """
    SELECT coalesce(max((details ->> 'stored_until')::DOUBLE), 0) FROM alerts
    WHERE kind = 'queue_expiring' AND epoch(raised_at) <= ?
"""


def prune_expired_files(settings: Settings) -> None:
    for pattern in TEMPORARY_FILE_PATTERNS:
        for path in _find_older_files(settings.home, pattern, time.time() - SECONDS_PER_DAY):
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
    _prune_queued_images(settings)


def _prune_queued_images(settings: Settings) -> None:
    """An image that is still in the review queue is deleted only after an alert has announced it."""
    home, keep_days, now = settings.home, settings.review.keep_days, time.time()
    expiry_time = now - keep_days * SECONDS_PER_DAY
    warning_seconds = min(WARNING_DAYS, keep_days / 2) * SECONDS_PER_DAY
    stored_times = _find_older_files(home, f"{QUEUED_DIRECTORY_NAME}/[!.]*", expiry_time + warning_seconds)
    unreviewed, warned_until = set[str](), 0.0
    if stored_times and keep_days and (home / SNAPSHOT_FILE_NAME).exists():
        with open_snapshot(home) as db:
            query = "SELECT sha256 FROM review_queue WHERE sha256 IN (SELECT unnest(?))"
            unreviewed = set(fetch_column(db, query, [[path.name for path in stored_times]]))
    if unreviewed:
        with open_transaction(home) as db:
            [warned_until] = fetch_column(db, WARNED_UNTIL_SQL, [now - warning_seconds / 2])
            [announced_until] = fetch_column(db, WARNED_UNTIL_SQL, [now])
            if times := [t for path, t in stored_times.items() if path.name in unreviewed and t > announced_until]:
                add_alerts(db, settings, [_build_expiry_alert(times, keep_days)])
    for path, stored_time in stored_times.items():
        if stored_time < expiry_time and (path.name not in unreviewed or stored_time <= warned_until):
            path.unlink(missing_ok=True)


def _build_expiry_alert(stored_times: list[float], keep_days: float) -> Alert:
    message = (
        f"The images of {len(stored_times):,} unreviewed memes will be deleted within {WARNING_DAYS} days, because "
        f"review.keep_days is {keep_days:g}. Review them, or raise that setting."
    )
    query = "SELECT uri, score FROM review_queue JOIN verdicts USING (uri, score) ORDER BY scanned_at LIMIT 50"
    details = {"memes": len(stored_times), "stored_until": max(stored_times)}
    return Alert("queue_expiring", str(max(stored_times)), message, query, details)


def _find_older_files(home: Path, pattern: str, max_time: float) -> dict[Path, float]:
    """Return each file's modification time."""
    modification_times = {}
    for path in home.glob(pattern):
        with suppress(FileNotFoundError):  # a concurrent command deleted it
            if (modification_time := path.stat().st_mtime) < max_time:
                modification_times[path] = modification_time
    return modification_times
