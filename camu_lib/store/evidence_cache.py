"""The cache of extractor outputs, in the `readings` table. The first stored output for a key is final."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from duckdb import DuckDBPyConnection

from camu_lib.store.database import fetch_column, insert_rows, open_database, open_transaction


class EvidenceCache:
    """Buffers a batch's entries from `load_entries` to `save_entries`, so that no stage waits for the database.

    A meme whose entries are not loaded has no cache hits, and its outputs are not stored.
    """

    def __init__(self, home: Path) -> None:
        self.home = home
        # By meme, then by key.
        self._stored_values: dict[str, dict[str, str]] = {}
        self._unsaved_rows: dict[str, dict[str, dict[str, str]]] = {}

    def load_entries(self, db: DuckDBPyConnection, hashes: Collection[str]) -> None:
        for sha256 in hashes:
            self._stored_values[sha256], self._unsaved_rows[sha256] = {}, {}
        query = "SELECT sha256, key, value FROM readings WHERE sha256 IN ?::VARCHAR[]"
        for sha256, key, value in db.execute(query, [list(hashes)]).fetchall():
            self._stored_values[sha256][key] = value

    def save_entries(self, db: DuckDBPyConnection, hashes: Collection[str]) -> None:
        rows = [row for sha256 in hashes for row in self._unsaved_rows.pop(sha256).values()]
        for row in rows:
            if row["key"] in self._stored_values[row["sha256"]]:  # recomputed because the stored value was corrupt
                db.execute("DELETE FROM readings WHERE key = ?", [row["key"]])
        query = "SELECT key FROM readings WHERE sha256 IN ?::VARCHAR[]"
        stored_keys = set(fetch_column(db, query, [list({row["sha256"] for row in rows})]))  # of a concurrent run
        insert_rows(db, "readings", [row for row in rows if row["key"] not in stored_keys])
        for sha256 in hashes:
            del self._stored_values[sha256]

    @contextmanager
    def buffer_entries(self, hashes: Collection[str]) -> Iterator[None]:
        if not hashes:
            yield
            return
        with open_database(self.home) as db:
            self.load_entries(db, hashes)
        yield
        with open_transaction(self.home) as db:
            self.save_entries(db, hashes)

    def read_outputs(self, keys: Mapping[str, Sequence[str]]) -> dict[str, bytes]:
        """For each meme in `keys`, return the value under the first of its keys that has one."""
        outputs = {}
        for sha256, meme_keys in keys.items():
            unsaved_values = {key: row["value"] for key, row in self._unsaved_rows.get(sha256, {}).items()}
            values = self._stored_values.get(sha256, {}) | unsaved_values
            if key := next((key for key in meme_keys if key in values), None):
                outputs[sha256] = values[key].encode()
        return outputs

    def write_outputs(self, stage_name: str, entries: Iterable[tuple[str, str, bytes]]) -> None:
        """Each entry is a meme's SHA-256, a cache key and a JSON value."""
        for sha256, key, value in entries:
            if sha256 in self._unsaved_rows:
                row = {"key": key, "sha256": sha256, "stage": stage_name, "value": value.decode()}
                self._unsaved_rows[sha256][key] = row
