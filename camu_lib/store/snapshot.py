"""Opens the published snapshot for reading."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from camu_lib.types import CamuError, summarize_error
from camu_lib.utils.files import SQL_DIRECTORY

SNAPSHOT_FILE_NAME = "verdicts.duckdb"


def get_schema_number() -> str:
    """Return the number of the latest migration, which starts the name of each snapshot's directory."""
    return max(path.name[:3] for path in (SQL_DIRECTORY / "migrations").glob("*.sql"))


def is_snapshot_outdated(home: Path) -> bool:
    """Return whether an earlier release published it. A shared copy has no database to be replaced from."""
    path = home / SNAPSHOT_FILE_NAME
    is_current = path.resolve().parent.name.startswith(f"{get_schema_number()}-")
    return not is_current and path.exists() and (home / "private" / "camu.duckdb").exists()


@contextmanager
def open_snapshot(home: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    path = home / SNAPSHOT_FILE_NAME
    if not path.exists():
        raise CamuError(f"{path} does not exist yet; run `camu scan` first")
    try:
        db = duckdb.connect(path.resolve(), read_only=True)
    except duckdb.IOException as error:
        cause = "another program has it open for writing" if "lock" in str(error) else summarize_error(error)
        raise CamuError(f"cannot open {path}: {cause}; `camu publish` creates a new snapshot") from error
    with db:
        try:
            db.execute("SET TimeZone = 'UTC'")
            yield db
        except duckdb.Error as error:
            raise CamuError(summarize_error(error)) from error
