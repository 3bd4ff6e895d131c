"""Erases objects and memes, including their bytes in the database, snapshots and caches."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from camu_lib.config.settings import Settings
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.sources.directory import list_candidate_uris
from camu_lib.store.activation_cache import erase_activations
from camu_lib.store.database import build_lock, fetch_column, open_transaction
from camu_lib.store.images import erase_image
from camu_lib.store.locks import acquire_run_lock
from camu_lib.store.review_database import erase_review_rows
from camu_lib.types import CamuError, get_utc_now, is_sha256
from camu_lib.utils.files import read_sql_script

FIND_MEME_SQL = " UNION ALL ".join(
    f"SELECT sha256 FROM {table} WHERE sha256 = $sha256" for table in ("scores", "readings", "labels")
)
# The target memes, and each current or overwritten meme of an erased object that no other object holds.
CREATE_ERASED_MEMES_SQL = """
    CREATE TEMP TABLE erased_memes AS SELECT unnest(?::VARCHAR[]) AS sha256 UNION (
        SELECT sha256 FROM (SELECT uri, sha256 FROM objects UNION ALL SELECT uri, sha256 FROM verdict_history)
        WHERE uri IN (FROM erased_objects) AND sha256 IS NOT NULL
        EXCEPT SELECT sha256 FROM objects WHERE uri NOT IN (FROM erased_objects))
"""


class ErasureResult(NamedTuple):
    object_count: int
    meme_count: int
    retained_memes: list[str]  # the objects' memes that are retained, because other objects hold them


def erase_targets(settings: Settings, targets: Sequence[str]) -> ErasureResult:
    """A target is an object's URI or path, or a meme's SHA-256. Erase nothing unless every target is known."""
    home = settings.home
    with ExitStack() as stack:
        for kind in ("retrain", "rescore"):  # they would write erased data back from memory
            stack.enter_context(
                acquire_run_lock(home, kind, f"a {kind} is running in {home}; retry when it has finished")
            )
        for name in ("backup", "journal", "publication"):  # they hold copies of the data
            stack.enter_context(build_lock(home, name))
        with open_transaction(home) as db:
            pending_erasures = db.execute("FROM erasures").fetchall()
            unknown_targets = _select_targets(db, targets)
            result = None if unknown_targets else _erase_selection(db, home)
    if result or pending_erasures:
        publish_snapshot(settings)
    if not result:
        names = ", ".join(unknown_targets[:5])
        raise CamuError(f"nothing was erased: nothing is stored about {names}; use a URI or a SHA-256 from `verdicts`")
    return result


def _select_targets(db: DuckDBPyConnection, targets: Sequence[str]) -> list[str]:
    """Create the temporary tables `erased_objects` and `erased_memes`, and return the unknown targets."""
    hashes_by_target = {target: target.lower() for target in targets if is_sha256(target)}
    uris_by_target = {target: list_candidate_uris(target) for target in targets if target not in hashes_by_target}
    db.execute(
        """CREATE TEMP TABLE erased_objects AS SELECT DISTINCT uri FROM objects
           WHERE uri IN (SELECT unnest(?::VARCHAR[])) OR sha256 IN (SELECT unnest(?::VARCHAR[]))""",
        [[uri for uris in uris_by_target.values() for uri in uris], list(hashes_by_target.values())],
    )
    db.execute(CREATE_ERASED_MEMES_SQL, [list(hashes_by_target.values())])
    matched_uris = {uri for (uri,) in db.execute("FROM erased_objects").fetchall()}
    return [target for target, uris in uris_by_target.items() if matched_uris.isdisjoint(uris)] + [
        target
        for target, sha256 in hashes_by_target.items()
        if not db.execute(FIND_MEME_SQL, {"sha256": sha256}).fetchall()
    ]


def _erase_selection(db: DuckDBPyConnection, home: Path) -> ErasureResult:
    """Delete the files before the transaction commits, so that an interrupted erasure can be repeated."""
    query = """SELECT sha256 FROM legal_holds WHERE released_at IS NULL AND (sha256 IN (FROM erased_memes)
               OR sha256 IN (SELECT sha256 FROM objects SEMI JOIN erased_objects USING (uri)))"""
    if held_memes := fetch_column(db, query):
        raise CamuError(f"nothing was erased, because the meme {held_memes[0]} is on legal hold")
    hashes = fetch_column(db, "FROM erased_memes")
    retained_memes = fetch_column(
        db,
        """SELECT sha256 FROM objects SEMI JOIN erased_objects USING (uri) WHERE sha256 NOT NULL
           EXCEPT FROM erased_memes""",
    )
    result = ErasureResult(len(fetch_column(db, "FROM erased_objects")), len(hashes), retained_memes)
    labelled_memes = fetch_column(db, "SELECT sha256 FROM labels SEMI JOIN erased_memes USING (sha256)")
    erase_activations(home, hashes, include_texts=bool(labelled_memes))
    for sha256 in hashes:
        erase_image(home, sha256)
        db.execute(
            """UPDATE alerts SET query = replace(query, $sha256, ''),
               details = json_merge_patch(details, json_object('copies', json_object($sha256, NULL)))
               WHERE contains(details, $sha256)""",
            {"sha256": sha256},
        )
    erase_review_rows(home, hashes, fetch_column(db, "FROM erased_objects"))
    for report_path in (*home.glob("report*.html"), *home.glob(".report*.partial")):  # before 0.5.0, they held memes
        report_path.unlink()
    db.execute("SET VARIABLE now = ?::TIMESTAMP", [get_utc_now()])
    db.execute(read_sql_script("derive_verdicts.sql") + read_sql_script("forget.sql"))
    return result
