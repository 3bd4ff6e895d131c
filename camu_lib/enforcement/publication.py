"""Publishes `verdicts.duckdb`. In DuckDB even a reader blocks the writer, so analysts get a copy."""

import shutil
import uuid
from pathlib import Path

from duckdb import DuckDBPyConnection

from camu_lib.config.settings import Settings
from camu_lib.enforcement.change_export import export_changes
from camu_lib.enforcement.reconciliation import reconcile_verdicts
from camu_lib.enforcement.webhook import send_due_events
from camu_lib.store.database import build_lock, fetch_column, open_database, quote_path, rewrite_database
from camu_lib.store.database_copy import open_database_copy
from camu_lib.store.locks import mark_dead_runs
from camu_lib.store.registry import get_champion, get_model_version
from camu_lib.store.registry_records import flush_champion_history
from camu_lib.store.snapshot import SNAPSHOT_FILE_NAME, get_schema_number
from camu_lib.types import CamuError, get_utc_now
from camu_lib.utils.files import (
    SQL_DIRECTORY,
    ensure_directory,
    read_sql_script,
    remove_partial_files,
    replace_atomically,
)


def publish_snapshot(settings: Settings) -> None:
    """Replace the snapshot, and deliver the new events. It works on a copy of the database, so it blocks no decision.

    Also complete any erasure, promotion or threshold change that a killed command left unfinished.
    """
    home = settings.home
    send_due_events(settings)  # first, so that enforcement never waits for a snapshot
    with build_lock(home, "publication"):
        with open_database(home) as db:
            mark_dead_runs(db, home)
            flush_champion_history(db, home)
            erasure_ids = fetch_column(db, "FROM erasures")
        if erasure_ids:
            rewrite_database(home)
        _remove_old_snapshots(home)  # first, because the new snapshot may need the disk space
        try:
            while not _try_replacing_snapshot(home):
                send_due_events(settings)
        except BaseException:
            _remove_old_snapshots(home)
            raise
        if erasure_ids:  # otherwise the previous snapshot remains, for a reader that has just resolved the symlink
            _remove_old_snapshots(home)
        if settings.snapshot.share:
            _share_snapshot(home / SNAPSHOT_FILE_NAME, Path(settings.snapshot.share).expanduser())
        if erasure_ids:
            with open_database(home) as db:
                db.execute("DELETE FROM erasures WHERE id IN ?::UUID[]", [erasure_ids])
    if settings.enforcement.changes:
        export_changes(settings)


def _try_replacing_snapshot(home: Path) -> bool:
    """Return False if the change feed lacked events, which are then in the database and not in this copy of it."""
    copied_at = get_utc_now()
    with open_database_copy(home) as db:
        if reconcile_verdicts(db, home):
            return False
        db.execute("SET VARIABLE now = ?::TIMESTAMP", [copied_at])
        _write_snapshot(db, home)
    return True


def _write_snapshot(db: DuckDBPyConnection, home: Path) -> None:
    # Each snapshot has its own directory, so that a reader's lock or leftover write-ahead log affects no other.
    directory = ensure_directory(ensure_directory(home, "snapshots"), f"{get_schema_number()}-{uuid.uuid4().hex}")
    path, link = directory / SNAPSHOT_FILE_NAME, directory / "link"
    db.execute("SET VARIABLE champion = ?", [get_model_version(get_champion(home))])
    db.execute(read_sql_script("snapshot_inputs.sql") + read_sql_script("review_queue.sql"))
    db.execute(f"ATTACH {quote_path(path)} AS snapshot (STORAGE_VERSION 'v1.0.0'); USE snapshot")
    # `verdicts` is created first, because other views select from it.
    for script in sorted((SQL_DIRECTORY / "views").glob("*.sql"), key=lambda script: script.stem != "verdicts"):
        db.execute(read_sql_script(f"views/{script.name}"))
    # Comparing a TIMESTAMP with now() would use the client's time zone.
    db.execute("CREATE MACRO utc_now() AS make_timestamp(epoch_us(now()))")
    db.execute("CHECKPOINT snapshot; USE camu; DETACH snapshot")  # DETACH alone can ignore a full disk
    link.symlink_to(path.relative_to(home))
    link.replace(home / SNAPSHOT_FILE_NAME)


def _remove_old_snapshots(home: Path) -> None:
    current_directory = (home / SNAPSHOT_FILE_NAME).resolve().parent
    for directory in set(ensure_directory(home, "snapshots").iterdir()) - {current_directory}:
        shutil.rmtree(directory, ignore_errors=True)


def _share_snapshot(snapshot_path: Path, share_directory: Path) -> None:
    """The permissions of `share_directory` control who can read the copy."""
    try:
        share_directory.mkdir(mode=0o750, parents=True, exist_ok=True)
        remove_partial_files(share_directory / SNAPSHOT_FILE_NAME)
        with replace_atomically(share_directory / SNAPSHOT_FILE_NAME) as partial_path:
            shutil.copyfile(snapshot_path, partial_path)
            partial_path.chmod(0o444)
    except OSError as error:
        raise CamuError(f"cannot copy the snapshot to snapshot.share, {share_directory}: {error.strerror}") from error
