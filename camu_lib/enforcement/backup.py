"""Writes everything that cannot be recomputed to one tar file, and restores it."""

import io
import shutil
import tarfile
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from camu_lib.enforcement.webhook import CURSOR_PATH, SECRET_PATH
from camu_lib.store.database import build_lock, get_database_path, open_transaction
from camu_lib.store.database_copy import create_database_copy
from camu_lib.store.images import LABELLED_DIRECTORY_NAME, QUEUED_DIRECTORY_NAME
from camu_lib.store.review_database import REVIEW_DATABASE_PATH, has_review_database, serialize_review_database
from camu_lib.types import CamuError, summarize_error
from camu_lib.utils.files import PRIVATE_FILE_MODE, ensure_directory, replace_atomically

DATABASE_PATH = get_database_path(Path())
# Archived before the database is copied: an older cursor repeats events, and a newer one would skip them.
STATE_PATTERNS = ("camu.toml", "*.md", f"{CURSOR_PATH.with_suffix('')}*", f"{SECRET_PATH}*")
# Archived afterwards, because each file is written before the row that refers to it.
DIRECTORY_NAMES = ("models", LABELLED_DIRECTORY_NAME, QUEUED_DIRECTORY_NAME)
END_MARKER_NAME = "complete"  # a tar file that is truncated between two members is otherwise valid


def create_backup(home: Path, path: Path) -> None:
    if not get_database_path(home).exists():
        raise CamuError(f"there is no database in {home} to back up")
    with (
        build_lock(home, "backup"),  # excludes `camu forget`
        replace_atomically(path) as partial_path,
    ):
        partial_path.touch(PRIVATE_FILE_MODE)
        with tarfile.open(partial_path, "w") as archive:
            for relative_path in _list_files(home, *STATE_PATTERNS):
                _add_file(archive, home, relative_path)
            if has_review_database(home):  # a decision that leaves its journal meanwhile is then in both
                (member := tarfile.TarInfo(str(REVIEW_DATABASE_PATH))).size = len(
                    content := serialize_review_database(home)
                )
                archive.addfile(member, io.BytesIO(content))
            with create_database_copy(home) as copy_path:
                database_file = copy_path.open("rb")
            with database_file:
                archive.addfile(archive.gettarinfo(arcname=str(DATABASE_PATH), fileobj=database_file), database_file)
            for name in DIRECTORY_NAMES:
                for file_path in sorted((home / name).rglob("*")):
                    if not any(part.startswith(".") for part in file_path.relative_to(home).parts):
                        _add_file(archive, home, file_path.relative_to(home))
            archive.addfile(tarfile.TarInfo(END_MARKER_NAME))


def restore_backup(home: Path, path: Path) -> None:
    """The database is moved last, so an interrupted restore can be repeated. An existing `camu.toml` is kept."""
    if get_database_path(home).exists():
        raise CamuError(f"{home} already has a database; move the directory away, or restore to another CAMU_HOME")
    with TemporaryDirectory(dir=ensure_directory(home, "private"), prefix="restore-") as directory:
        staging_home = Path(directory)
        try:
            with tarfile.open(path) as archive:
                archive.extractall(staging_home, filter="data")
        except (tarfile.TarError, EOFError) as error:
            raise CamuError(f"{path} is not a complete backup: {summarize_error(error)}") from error
        if not all((staging_home / name).is_file() for name in (END_MARKER_NAME, DATABASE_PATH)):
            raise CamuError(f"{path} is not a complete backup from `camu backup`")
        with open_transaction(staging_home) as db:
            # Consumers may have read events that are newer than the backup. No database emits an event each
            # microsecond, so the Unix time in microseconds exceeds their seq.
            db.execute("UPDATE feed_position SET last_seq = greatest(last_seq, ?)", [time.time_ns() // 1000])
        for relative_path in _list_files(staging_home, "camu.toml", "*.md"):
            if (home / relative_path).exists():
                (staging_home / relative_path).unlink(missing_ok=True)
        for name in DIRECTORY_NAMES:
            if (staging_home / name).exists():
                shutil.copytree(staging_home / name, home / name, copy_function=shutil.move, dirs_exist_ok=True)
        for relative_path in (*_list_files(staging_home, *STATE_PATTERNS), REVIEW_DATABASE_PATH, DATABASE_PATH):
            with suppress(FileNotFoundError):
                (staging_home / relative_path).replace(home / relative_path)


def _list_files(home: Path, *patterns: str) -> list[Path]:
    return [path.relative_to(home) for pattern in patterns for path in home.glob(pattern)]


def _add_file(archive: tarfile.TarFile, home: Path, relative_path: Path) -> None:
    """The size is read from the open file, because a concurrent command may replace or prune the path."""
    with suppress(FileNotFoundError, IsADirectoryError), (home / relative_path).open("rb") as file:
        member = archive.gettarinfo(arcname=str(relative_path), fileobj=file)
        archive.addfile(member, file)
