"""Reads the append-only table of labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from camu_lib.store.database import fetch_column, fetch_records, open_database, select_by_key
from camu_lib.store.database_copy import open_database_copy
from camu_lib.types import Label, Split

# Decisions with a narrower scope follow a community's rules or a post's text, so they train no model.
TRAINING_LABELS_SQL = """
    FROM select_current_labels() ANTI JOIN select_quarantined_memes() USING (sha256)
    WHERE hateful IS NOT NULL AND NOT disputed
"""
MAX_JUDGE_LABEL_COUNT = 5000
JUDGE_LABELS_SQL = f"""
    SELECT sha256, ruling, judged_at, coalesce(family, sha256) AS family
    FROM (SELECT DISTINCT ON (sha256) * FROM judgments WHERE post_hash = '' AND policy_source = ''
        ORDER BY judgment_id DESC) j
    LEFT JOIN reposts USING (sha256)
    WHERE ruling IN ('hateful', 'benign') AND coalesce(reposts.family, sha256) NOT IN (
        SELECT coalesce(family, sha256) FROM labels LEFT JOIN reposts USING (sha256) WHERE sha256 IS NOT NULL)
    ORDER BY judgment_id DESC LIMIT {MAX_JUDGE_LABEL_COUNT}
"""


class ScannedObject(NamedTuple):
    sha256: str
    source: str


def read_current_labels(home: Path, *splits: Split) -> list[Label]:
    """Return the labels in `splits` that may be trained on, ordered by decision time."""
    columns = "sha256, text, hateful, split, decided_by AS moderator, decided_at, ordinary, weight, family"
    query = f"SELECT {columns} FROM ({TRAINING_LABELS_SQL}) WHERE split IN ? ORDER BY decided_at, seq"
    with open_database_copy(home) as db:
        return [Label(**row) for row in fetch_records(db, query, [list(splits)])]


def count_new_labels(home: Path, *, include_judge: bool) -> int:
    """Count the training and validation labels imported since the start of the last retrain that produced a model."""
    query = f"""
        SELECT count(*) FROM (
            SELECT imported_at FROM select_current_labels() WHERE split <> 'test'
            UNION ALL SELECT judged_at FROM ({JUDGE_LABELS_SQL}) WHERE ?
        ) WHERE imported_at > (
            SELECT coalesce(max(started_at), '-infinity') FROM runs
            WHERE kind = 'retrain' AND status = 'completed' AND json_exists(counts, '$.epochs'))
    """
    with open_database_copy(home) as db:
        return int(fetch_column(db, query, [include_judge])[0])


def find_scanned_objects(home: Path, uris: Sequence[str]) -> dict[str, ScannedObject]:
    """A rejection that is in the review queue counts too, and outranks an earlier version."""
    query = """SELECT uri, coalesce(sha256, hash_object_version(uri, version)), source FROM selected_objects
               WHERE sha256 NOT NULL OR is_queued_rejection(reason, may_be_viewable, failures)
               ORDER BY reason NOT NULL"""
    with open_database(home) as db:
        select_by_key(db, "objects", "uri", uris, "uri, version, sha256, source, reason, may_be_viewable, failures")
        return {uri: ScannedObject(sha256, source) for uri, sha256, source in db.execute(query).fetchall()}


def read_judge_labels(home: Path) -> list[Label]:
    """Return the judge's latest confident answers on memes whose family has no decision. They are model-labelled."""
    with open_database_copy(home) as db:
        rows = db.execute(f"SELECT sha256, ruling = 'hateful', family FROM ({JUDGE_LABELS_SQL})").fetchall()
    return [Label(sha256, None, hateful, "train", family=family) for sha256, hateful, family in rows]
