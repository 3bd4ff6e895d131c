"""Reads an object's verdict, evidence and history from the snapshot."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from camu_lib.sources.directory import list_candidate_uris
from camu_lib.store.database import fetch_records
from camu_lib.store.snapshot import open_snapshot
from camu_lib.types import CamuError

type Row = dict[str, Any]
# The views that have rows for a meme, each with its ORDER BY clause.
EVIDENCE_VIEWS = {"captions": "weight DESC", "detections": "confidence DESC", "masked_captions": "source"}
HISTORY_VIEWS = {"model_scores": "scored_at", "label_history": "decided_at", "judgments": "judged_at"}


def read_meme_rows(
    db: DuckDBPyConnection, hashes: Sequence[str], views: Mapping[str, str]
) -> dict[str, dict[str, list[Row]]]:
    """Return the rows by SHA-256, and then by view."""
    rows_by_meme: dict[str, dict[str, list[Row]]] = defaultdict(lambda: {view: [] for view in views})
    for view, sort_order in views.items():
        query = f"FROM {view} WHERE sha256 IN (SELECT unnest(?::VARCHAR[])) ORDER BY {sort_order}"
        for row in fetch_records(db, query, [list(hashes)]):
            rows_by_meme[row.pop("sha256")][view].append(row)
    return rows_by_meme


def explain_object(home: Path, target: str) -> Row:
    """`target` is an object's URI, path or key, or a meme's SHA-256, which selects its newest object."""
    with open_snapshot(home) as db:
        uri = _resolve_uri(db, target)
        history = fetch_records(db, "SELECT * EXCLUDE (uri) FROM verdict_history WHERE uri = ? ORDER BY seq", [uri])
        rejection = next(iter(fetch_records(db, "FROM rejections WHERE uri = ?", [uri])), None)
        if not (verdict_row := next(iter(fetch_records(db, "FROM verdicts WHERE uri = ?", [uri])), None)):
            return (rejection or {}) | {"history": history}
        sha256 = verdict_row["sha256"]
        [(object_count,)] = db.execute("SELECT count(*) FROM verdicts WHERE sha256 = ?", [sha256]).fetchall()
        label = next(iter(fetch_records(db, "FROM labels WHERE sha256 = ?", [verdict_row["label_sha256"]])), None)
        meme_rows = read_meme_rows(db, [sha256], EVIDENCE_VIEWS | HISTORY_VIEWS | {"stage_outputs": "stage"})[sha256]
    details = {"copies": object_count, "label": label, "history": history, "rejection": rejection}
    return verdict_row | meme_rows | details


def _resolve_uri(db: DuckDBPyConnection, target: str) -> str:
    objects = "(SELECT uri, key, sha256, scanned_at FROM verdicts UNION ALL BY NAME FROM rejections)"
    for condition, value in (
        ("uri IN ?", list_candidate_uris(target)),
        ("sha256 = ?", target.lower()),
        ("key = ?", target),
    ):
        query = f"SELECT uri FROM {objects} WHERE {condition} GROUP BY uri ORDER BY max(scanned_at) DESC, uri LIMIT 2"
        uris: list[str] = [uri for (uri,) in db.execute(query, [value]).fetchall()]
        if len(uris) > 1 and condition.startswith("key"):
            raise CamuError(f"more than one object has the key {target}, such as {' and '.join(uris)}; pass its URI")
        if uris:
            return uris[0]
    raise CamuError(f"no scanned object has the URI, key or SHA-256 {target}")
