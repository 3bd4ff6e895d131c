"""Searches the hashes of hateful memes' variants, and those of the imported lists."""

import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from camu_lib.matching.hash_index import HASH_BYTES, HashArray, HashIndex, parse_hashes
from camu_lib.matching.near_duplicates import MAX_VARIANT_DISTANCE
from camu_lib.matching.pdq import MAX_PDQ_DISTANCE
from camu_lib.matching.queries import SEARCH_CHUNK_SIZE, WORD_COLUMNS, MatchCandidate, add_candidates
from camu_lib.matching.stage import MemeHashes
from camu_lib.store.database import fetch_column, open_database, open_transaction

MAX_SEGMENT_COUNT = 4
VARIANT_BATCH_SIZE = 1000  # originals in one search of the scanned memes

type ListMatch = tuple[str, bytes]  # a meme's SHA-256, and a listed hash


class TableIndex:
    """An index of a table's column `hashes`, in which each value is one or more hashes. It ignores deletions."""

    def __init__(self, table: str, key_column: str) -> None:
        self._query = f"SELECT id, {key_column} AS key, hashes FROM {table} WHERE id > ? ORDER BY id"
        self._segments: list[tuple[HashIndex, Any]] = []  # each with the key of each hash
        self._last_id = 0

    def load_new_rows(self, db: DuckDBPyConnection) -> bool:
        """Return whether there were any."""
        rows: Any = db.sql(self._query, params=[self._last_id]).to_arrow_table()
        if not rows.num_rows:
            return False
        blobs = rows["hashes"].to_pylist()
        hashes = parse_hashes(blobs)
        keys = np.repeat(rows["key"].to_numpy(), [len(blob) // HASH_BYTES for blob in blobs])
        segments = self._segments
        if len(segments) == MAX_SEGMENT_COUNT:  # the first is by far the largest, so it is not rebuilt
            hashes = np.concatenate([*(index.hashes for index, _ in segments[1:]), hashes])
            keys, segments = np.concatenate([*(old_keys for _, old_keys in segments[1:]), keys]), segments[:1]
        self._segments, self._last_id = [*segments, (HashIndex(hashes), keys)], rows["id"][-1].as_py()
        return True

    def search_hashes(self, queries: Mapping[str, HashArray], max_distance: int) -> Iterator[tuple[str, Any, int]]:
        """Yield the query's key, the row's key and the distance of each match."""
        for index, keys in self._segments:
            for query_key, hashes in queries.items():
                for _, row, distance in index.search_hashes(hashes, max_distance):
                    yield query_key, keys[row], distance


class KnownHashes:
    """Thread-safe. One instance serves a run."""

    def __init__(self) -> None:
        self._variants, self._listed = TableIndex("variant_hashes", "sha256"), TableIndex("listed_hashes", "hashes")
        self._lock = threading.Lock()
        self._version = 0

    def load_new_rows(self, db: DuckDBPyConnection) -> int:
        """Return a number that changes when the index does."""
        with self._lock:
            self._version += self._variants.load_new_rows(db) + self._listed.load_new_rows(db)
            return self._version

    def find_candidates(self, hashes: Mapping[str, MemeHashes]) -> list[MatchCandidate]:
        queries = {
            sha256: parse_hashes(value.to_bytes(HASH_BYTES) for value in item.perceptual)
            for sha256, item in hashes.items()
        }
        return _select_nearest(self._variants.search_hashes(queries, MAX_VARIANT_DISTANCE))

    def find_list_matches(self, hashes: Mapping[str, MemeHashes]) -> set[ListMatch]:
        queries = {sha256: parse_hashes(item.pdq | item.rotated_pdq) for sha256, item in hashes.items()}
        return {(sha256, value) for sha256, value, _ in self._listed.search_hashes(queries, MAX_PDQ_DISTANCE)}


def search_scanned_variants(home: Path) -> None:
    """Store the candidates of each new original's variants. The position is stored too, so a killed search resumes."""
    while True:
        with open_database(home) as db:
            if (start := fetch_column(db, "SELECT min(next_fingerprint_id) FROM variant_hashes")[0]) is None:
                return
            query = "SELECT id, sha256, hashes FROM variant_hashes WHERE next_fingerprint_id = ? LIMIT ?"
            ids, originals, blobs = zip(*db.execute(query, [start, VARIANT_BATCH_SIZE]).fetchall(), strict=True)
            query = "FROM fingerprints WHERE id >= ? AND id < ?"
            scanned: Any = db.sql(query, params=[start, stop := start + SEARCH_CHUNK_SIZE]).to_arrow_table()
            has_more = bool(fetch_column(db, "SELECT 1 FROM fingerprints WHERE id >= ? LIMIT 1", [stop]))
        words = np.stack([scanned[name].to_numpy() for name in WORD_COLUMNS], axis=1)
        index = HashIndex(parse_hashes([words.astype(">u8").tobytes()]))
        candidates = _select_nearest(
            (scanned["sha256"][row].as_py(), original, distance)
            for original, blob in zip(originals, blobs, strict=True)
            for _, row, distance in index.search_hashes(parse_hashes([blob]), MAX_VARIANT_DISTANCE)
        )
        with open_transaction(home) as db:
            add_candidates(db, candidates)
            query = "UPDATE variant_hashes SET next_fingerprint_id = ? WHERE id IN ?"
            db.execute(query, [stop if has_more else None, list(ids)])


def _select_nearest(matches: Iterator[tuple[str, str, int]]) -> list[MatchCandidate]:
    distances = {(meme, original): distance for meme, original, distance in sorted(matches, reverse=True)}
    return [MatchCandidate(*pair, distance) for pair, distance in distances.items() if pair[0] != pair[1]]
