"""Erases the text and the image of uploads that were deleted from their source. Verdicts and decisions remain."""

from datetime import timedelta

from filelock import Timeout

from camu_lib.config.settings import Settings
from camu_lib.store.activation_cache import erase_activations
from camu_lib.store.database import build_lock, fetch_column, open_transaction
from camu_lib.store.images import erase_image
from camu_lib.types import get_utc_now
from camu_lib.utils.files import read_sql_script

SELECT_EXPIRED_SQL = """
    CREATE TEMP TABLE expired_objects AS
    SELECT uri, sha256, post_hash FROM objects WHERE deleted_at < getvariable('cutoff') AND NOT is_content_erased
    AND coalesce(sha256, '') NOT IN (SELECT sha256 FROM legal_holds WHERE released_at IS NULL)
    AND coalesce(sha256, '') NOT IN (SELECT sha256 FROM select_quarantined_memes());
    CREATE TEMP TABLE expired_memes AS
    SELECT sha256 FROM objects SEMI JOIN expired_objects USING (sha256)
    GROUP BY sha256 HAVING bool_and(coalesce(deleted_at < getvariable('cutoff'), false))
"""


def erase_expired_content(settings: Settings) -> None:
    """The next publication removes the bytes. A retrain or a rescore would write them back, so either defers it."""
    home, days = settings.home, settings.retention.deleted_days
    if days is None:
        return
    try:
        with (
            build_lock(home, "retrain").acquire(blocking=False),
            build_lock(home, "rescore").acquire(blocking=False),
            open_transaction(home) as db,
        ):
            db.execute("SET VARIABLE cutoff = ?::TIMESTAMP", [get_utc_now() - timedelta(days=days)])
            db.execute(SELECT_EXPIRED_SQL)
            if fetch_column(db, "SELECT 1 FROM expired_objects LIMIT 1"):
                hashes = fetch_column(db, "FROM expired_memes")
                is_labelled = fetch_column(db, "SELECT 1 FROM labels SEMI JOIN expired_memes USING (sha256) LIMIT 1")
                erase_activations(home, hashes, include_texts=bool(is_labelled))
                for sha256 in hashes:
                    erase_image(home, sha256)
                db.execute(read_sql_script("erase_content.sql"))
    except Timeout:
        return
