"""A size-limited disk cache of frozen activations, separate from the database. A corrupt entry is a cache miss."""

import logging
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from camu_lib.types import CamuError
from camu_lib.utils.files import ensure_directory
from camu_lib.utils.stable_hash import KeyPart, compute_cache_key

log = logging.getLogger(__name__)
SPOOL_DIRECTORY_PATTERN = "cache/tmp*"  # the directories to which a retrain spools its features
TEXT_KEY_PATTERN = "?" * 64  # a digest with no meme prefix
SCHEMA_VERSION = 2
SCHEMA_SQL = f"""
    PRAGMA page_size = 16384;
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, checksum INTEGER NOT NULL, content BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS uses (key TEXT PRIMARY KEY, size INTEGER NOT NULL, used_at REAL NOT NULL);
    PRAGMA user_version = {SCHEMA_VERSION};
    COMMIT;
"""
DELETE_ORPHANS_SQL = "DELETE FROM entries WHERE key NOT IN (SELECT key FROM uses)"


def build_image_key(stage_identity: KeyPart, sha256: str) -> str:
    """The key starts with `sha256`, so that erasure can find a meme's entries."""
    return f"{sha256}:{compute_cache_key(stage_identity, sha256)}"


class ActivationCache:
    def __init__(self, home: Path) -> None:
        self.path = ensure_directory(home, "cache") / "activations.sqlite"
        self._lock = threading.Lock()  # threads share the connection, and therefore its transaction
        self._verified_keys: set[str] = set()
        self._db = self._open_connection()
        if not self._is_file_valid():
            self._db.close()
            self._delete_files()
            self._db = self._open_connection()
        with self._open_transaction() as db:
            db.executescript(f"{SCHEMA_SQL} PRAGMA secure_delete = ON;")

    def claim_keys(self, keys: list[str]) -> set[str]:
        """Mark `keys` as used, and return those that have an entry with a valid checksum."""
        with self._open_transaction():
            present_keys = self._mark_used(keys)
            self._verified_keys.update(
                [key for key in present_keys - self._verified_keys if self._read_verified_entry(key) is not None]
            )
            return present_keys & self._verified_keys

    def read_entry(self, key: str) -> bytes:
        """`key` must have been returned by `claim_keys` or passed to `write_entries`."""
        with self._open_transaction():
            content = self._read_verified_entry(key)
        if content is None:
            raise CamuError(f"an entry of {self.path} was deleted or corrupted while in use; run the command again")
        return content

    def find_entries(self, keys: list[str]) -> dict[str, bytes]:
        """Claim and read the entries in one transaction, which is safe while another process evicts entries."""
        with self._open_transaction():
            return {
                key: content for key in self._mark_used(keys) if (content := self._read_verified_entry(key)) is not None
            }

    def write_entries(self, entries: Mapping[str, bytes]) -> None:
        with self._open_transaction() as db:
            for key, content in entries.items():
                db.execute("REPLACE INTO entries VALUES (?, ?, ?)", (key, zlib.crc32(content), content))
                db.execute("REPLACE INTO uses VALUES (?, ?, ?)", (key, len(content), time.time()))

    def read_outputs(self, keys: Mapping[str, Sequence[str]]) -> dict[str, bytes]:
        """For each meme in `keys`, return the entry under the first of its keys that has one."""
        entries = self.find_entries([key for meme_keys in keys.values() for key in meme_keys])
        return {
            sha256: entries[key] for sha256, meme_keys in keys.items() for key in reversed(meme_keys) if key in entries
        }

    def write_outputs(self, stage_name: str, entries: Iterable[tuple[str, str, bytes]]) -> None:
        """Each entry is a meme's SHA-256, a cache key and a value."""
        self.write_entries({key: content for _, key, content in entries})

    def close(self) -> None:
        self._db.close()

    def evict_entries(self, max_bytes: float) -> None:
        """Evict the least recently used entries. Call it between training runs, since each needs all of its entries."""
        with self._open_transaction() as db:
            db.execute(
                """DELETE FROM uses WHERE key IN (
                    SELECT key FROM (SELECT key, sum(size) OVER (ORDER BY used_at DESC, key) AS total_size FROM uses)
                    WHERE total_size > ?)""",
                (max_bytes,),
            )
            db.execute(DELETE_ORPHANS_SQL)

    def delete_entries(self, key_patterns: Iterable[str]) -> None:
        with self._open_transaction() as db:
            db.executemany("DELETE FROM uses WHERE key GLOB ?", [(pattern,) for pattern in key_patterns])
            db.execute(DELETE_ORPHANS_SQL)

    def _open_connection(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=600, check_same_thread=False)

    def _is_file_valid(self) -> bool:
        with suppress(sqlite3.DatabaseError):
            schema_version, page_count, integrity = (
                self._db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("user_version", "page_count", "quick_check")
            )
            return bool(not page_count or (schema_version, integrity) == (SCHEMA_VERSION, "ok"))
        return False

    def _delete_files(self) -> None:
        log.warning("Clearing the cache %s, which is corrupt or has another schema version", self.path)
        for path in self.path.parent.glob(f"{self.path.name}*"):
            path.unlink(missing_ok=True)

    def _mark_used(self, keys: list[str]) -> set[str]:
        """Return the keys that are present."""
        statement, now = "UPDATE uses SET used_at = ? WHERE key = ?", time.time()
        return {key for key in keys if self._db.execute(statement, (now, key)).rowcount}

    def _read_verified_entry(self, key: str) -> bytes | None:
        query = "SELECT checksum, content FROM entries WHERE key = ?"
        checksum, content = self._db.execute(query, (key,)).fetchone() or (None, b"")
        return content if isinstance(content, bytes) and zlib.crc32(content) == checksum else None

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.DatabaseError as error:
            raise CamuError(f"cannot use the cache {self.path}: {error}") from error


def erase_activations(home: Path, hashes: Iterable[str], *, include_texts: bool) -> None:
    """The key of a text entry does not identify its meme, so `include_texts` deletes every text entry."""
    for spool_directory in home.glob(SPOOL_DIRECTORY_PATTERN):
        shutil.rmtree(spool_directory)
    with closing(ActivationCache(home)) as cache:
        cache.delete_entries([f"{sha256}:*" for sha256 in hashes] + ([TEXT_KEY_PATTERN] if include_texts else []))
