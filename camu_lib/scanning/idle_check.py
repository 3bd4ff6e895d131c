"""Determines whether a scan would find nothing to classify."""

from collections.abc import Sequence
from pathlib import Path

from camu_lib.scanning.selection import Selection, find_pending_objects
from camu_lib.sources.factory import ScanTarget
from camu_lib.store.database import fetch_column, open_database
from camu_lib.types import CamuError

MAX_LISTING_SECONDS = 3  # the scan lists its sources again, so a slower listing would cost more than it can save
LAST_LISTING_SQL = """SELECT status = 'completed' AND (seconds ->> 'list')::DOUBLE <= ?
                      FROM runs WHERE kind = 'scan' ORDER BY started_at DESC LIMIT 1"""


def is_scan_idle(home: Path, targets: Sequence[ScanTarget], selection: Selection) -> bool:
    """Return False if the answer is not quick to find, or if a source has a fault, which the scan must record."""
    with open_database(home) as db:
        is_quick = any(fetch_column(db, LAST_LISTING_SQL, [MAX_LISTING_SECONDS]))
    try:
        return is_quick and not any(_may_have_work(home, target, selection) for target in targets)
    except CamuError:
        return False


def _may_have_work(home: Path, target: ScanTarget, selection: Selection) -> bool:
    if target.queue_url:
        return True
    with find_pending_objects(home, target.open_source(), selection, count_only=True) as pending:
        return pending.count > 0
