"""Files appeals. An open appeal is an item of the review queue, and its decision has the kind `appeal`."""

import time
from pathlib import Path
from typing import Any

from camu_lib.review.objects import read_object
from camu_lib.store.review_database import open_review_database
from camu_lib.types import CamuError

APPEAL_KEY_PREFIX = "appeal-"
MAX_REASON_LENGTH = 4000


def file_appeal(home: Path, target: str, reason: str) -> int:
    """Return the appeal's id. An object has one open appeal, so filing it again returns the same id."""
    if len(reason) > MAX_REASON_LENGTH:
        raise CamuError(f"the reason exceeds the limit: {len(reason):,} characters, maximum {MAX_REASON_LENGTH:,}")
    if not (row := read_object(home, target)):
        raise CamuError(f"no object with a verdict has the URI {target}")
    if row["quarantined"]:
        raise CamuError(f"{target} is in quarantine, which only `camu quarantine release` can end")
    with open_review_database(home, for_writing=True) as db:
        db.execute(
            "INSERT OR IGNORE INTO appeals (sha256, uri, reason, first_moderator, filed_at) VALUES (?, ?, ?, ?, ?)",
            [row["sha256"], row["uri"], reason, row["moderator"], time.time()],
        )
        query = "SELECT appeal_id FROM appeals WHERE uri = ? AND decision_id IS NULL"
        return int(db.execute(query, [row["uri"]]).fetchone()[0])


def list_open_appeals(home: Path) -> list[dict[str, Any]]:
    with open_review_database(home) as db:
        return list(map(dict, db.execute("SELECT * FROM appeals WHERE decision_id IS NULL ORDER BY appeal_id")))
