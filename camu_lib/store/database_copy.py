"""Point-in-time copies of the private database, for reads that would hold its lock too long."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from duckdb import DuckDBPyConnection
from filelock import FileLock, Timeout

from camu_lib.store.database import (
    build_lock,
    convert_storage_errors,
    define_macros,
    get_database_path,
    open_database,
    quote_path,
)
from camu_lib.utils.files import read_sql_script

MEMORY_LIMIT = "1 GB"  # larger intermediate results spill to disk
SPILL_DIRECTORY_PREFIX = "spill-"
COPY_CHUNK_BYTES = 32 * 2**20


@contextmanager
def create_database_copy(home: Path) -> Iterator[Path]:
    """Yield the path of a consistent copy. Open it inside the block, since it is unlinked afterwards.

    While the copy lock is held, `open_database` makes no checkpoint, so the file is constant and writers do not wait.
    """
    copy_path = get_database_path(home).with_name("copy.duckdb")
    with build_lock(home, "copy"):
        with open_database(home) as db:
            db.execute("CHECKPOINT")
        try:
            _copy_file(get_database_path(home), copy_path)
            yield copy_path
        finally:
            copy_path.unlink(missing_ok=True)


@contextmanager
def open_database_copy(home: Path) -> Iterator[DuckDBPyConnection]:
    """Open a read-only copy as the catalog `camu`. It also has the macros of `derive_verdicts.sql`."""
    with convert_storage_errors(home), ExitStack() as stack:
        with create_database_copy(home) as path:
            spill_directory = stack.enter_context(_create_spill_directory(path.parent))
            db = stack.enter_context(
                duckdb.connect(config={"memory_limit": MEMORY_LIMIT, "temp_directory": spill_directory})
            )
            db.execute(f"ATTACH {quote_path(path)} AS camu (READ_ONLY); USE camu")
        define_macros(db)
        db.execute(read_sql_script("derive_verdicts.sql"))
        yield db


def _copy_file(source_path: Path, target_path: Path) -> None:
    """Flush each full chunk, because gigabytes of dirty pages would stall the fsync of every concurrent commit."""
    with source_path.open("rb") as source, target_path.open("wb") as target:
        while target.write(source.read(COPY_CHUNK_BYTES)) == COPY_CHUNK_BYTES:
            os.fsync(target.fileno())


@contextmanager
def _create_spill_directory(parent_directory: Path) -> Iterator[str]:
    """Also remove those of killed processes, which may hold erased data. The caller holds the copy lock."""
    for directory in parent_directory.glob(f"{SPILL_DIRECTORY_PREFIX}*"):
        with suppress(Timeout, FileNotFoundError), FileLock(directory / "lock", blocking=False):
            shutil.rmtree(directory, ignore_errors=True)
    with (
        TemporaryDirectory(prefix=SPILL_DIRECTORY_PREFIX, dir=parent_directory, ignore_cleanup_errors=True) as name,
        FileLock(Path(name, "lock")),
    ):
        yield name
