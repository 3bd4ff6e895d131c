"""Stores images, because platforms delete hateful uploads: labelled ones permanently, queued ones temporarily."""

from pathlib import Path

from camu_lib.config.settings import Settings
from camu_lib.utils.files import ensure_directory, remove_partial_files, write_atomically

LABELLED_DIRECTORY_NAME, QUEUED_DIRECTORY_NAME = "pictures", "queued"


def find_stored_image(home: Path, sha256: str) -> Path | None:
    return next(
        (path for name in (LABELLED_DIRECTORY_NAME, QUEUED_DIRECTORY_NAME) if (path := home / name / sha256).exists()),
        None,
    )


def store_labelled_image(home: Path, sha256: str, content: bytes) -> None:
    if not (path := ensure_directory(home, LABELLED_DIRECTORY_NAME) / sha256).exists():
        write_atomically(path, content)


def store_queued_image(settings: Settings, sha256: str, content: bytes) -> None:
    if settings.review.keep_days:
        write_atomically(ensure_directory(settings.home, QUEUED_DIRECTORY_NAME) / sha256, content)


def erase_image(home: Path, sha256: str) -> None:
    for name in (LABELLED_DIRECTORY_NAME, QUEUED_DIRECTORY_NAME):
        (home / name / sha256).unlink(missing_ok=True)
        remove_partial_files(home / name / sha256)
