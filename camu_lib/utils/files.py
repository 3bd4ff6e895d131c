"""Paths of the files that ship with CAMU, and atomic writes under CAMU_HOME."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
# The wheel has these files inside the package; a checkout has them in the repository root.
_DATA_DIRECTORY = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "sql").is_dir() else _PACKAGE_DIRECTORY.parent
SQL_DIRECTORY = _DATA_DIRECTORY / "sql"
DEPLOYMENTS_PATH = _DATA_DIRECTORY / "prefect.yaml"
STARTER_DIRECTORY = _PACKAGE_DIRECTORY / "starter"
PRIVATE_DIRECTORY_MODE = 0o700
PRIVATE_FILE_MODE = 0o600


@cache
def read_sql_script(name: str) -> str:
    return (SQL_DIRECTORY / name).read_text(encoding="utf-8")


def ensure_directory(home: Path, name: str) -> Path:
    """Create `home / name` if it is missing, and restrict `home` to its owner."""
    home.mkdir(mode=PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    status = home.stat()
    # A sticky directory, such as /tmp, is shared by all users.
    if status.st_mode & 0o077 and status.st_uid == os.getuid() and not status.st_mode & stat.S_ISVTX:
        home.chmod(PRIVATE_DIRECTORY_MODE)
    (home / name).mkdir(mode=PRIVATE_DIRECTORY_MODE, exist_ok=True)
    return home / name


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, and rename it to `path` if the block succeeds."""
    partial_path = path.with_name(f".{path.name[:64]}.{uuid.uuid4().hex}.partial")
    try:
        yield partial_path
        with partial_path.open("rb") as file:
            os.fsync(file.fileno())
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    with replace_atomically(path) as partial_path:
        partial_path.touch(mode)
        partial_path.write_bytes(content)


def remove_partial_files(path: Path) -> None:
    """Remove the temporary files of processes that were killed while they wrote `path`."""
    for partial_path in path.parent.glob(f".{path.name[:64]}.*.partial"):
        partial_path.unlink(missing_ok=True)
