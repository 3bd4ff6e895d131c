"""Queries on perceptual hashes and on families, which are the sets of memes that are reposts of one another."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from camu_lib.matching.perceptual_hash import MAX_HAMMING_DISTANCE
from camu_lib.store.database import fetch_column, insert_rows, open_database, open_transaction, select_by_key
from camu_lib.utils.files import read_sql_script

WORD_COLUMNS = ("word_0", "word_1", "word_2", "word_3")  # 64 bits each, the most significant first
HASH_SCHEMA = pa.schema({"sha256": pa.string(), **dict.fromkeys(WORD_COLUMNS, pa.uint64())})
SEARCH_CHUNK_SIZE = 250_000  # rows of `fingerprints` for each hold of the lock
type PerceptualHashes = Mapping[str, Iterable[int]]  # by SHA-256


class MatchCandidate(NamedTuple):
    repost_sha256: str
    original_sha256: str  # a labelled meme
    distance: int  # between their perceptual hashes, in bits


def find_labelled_candidates(db: DuckDBPyConnection, hashes: PerceptualHashes, min_id: int = 0) -> list[MatchCandidate]:
    """Compare `hashes` with the rows of `labelled_fingerprints` from `min_id` on."""
    _register_hashes(db, hashes)
    return _find_candidates(db, "FROM new_hashes", "FROM labelled_fingerprints WHERE id >= $min_id", min_id=min_id)


def read_next_labelled_id(db: DuckDBPyConnection) -> int:
    return int(fetch_column(db, "SELECT coalesce(max(id), 0) + 1 FROM labelled_fingerprints")[0])


def add_scanned_hashes(db: DuckDBPyConnection, hashes: PerceptualHashes) -> None:
    _register_hashes(db, hashes)
    db.execute("INSERT INTO fingerprints BY NAME FROM new_hashes")


def add_labelled_hashes(db: DuckDBPyConnection, hashes: PerceptualHashes) -> None:
    """Compare them with the other labelled memes. `search_scanned_hashes` compares them with the scanned ones."""
    _register_hashes(db, hashes)
    db.execute("""INSERT INTO labelled_fingerprints BY NAME
                  SELECT *, 0 AS next_fingerprint_id FROM new_hashes SEMI JOIN labels USING (sha256)""")
    add_candidates(db, _find_candidates(db, "FROM labelled_fingerprints", "FROM new_hashes"))


def search_scanned_hashes(home: Path) -> None:
    """Store the candidates of each new labelled hash. The position is stored too, so a killed search resumes."""
    while True:
        with open_transaction(home) as db:
            if (start := fetch_column(db, "SELECT min(next_fingerprint_id) FROM labelled_fingerprints")[0]) is None:
                return
            bounds = {"start": start, "stop": start + SEARCH_CHUNK_SIZE}
            scanned = "FROM fingerprints WHERE id >= $start AND id < $stop"
            pending = "FROM labelled_fingerprints WHERE next_fingerprint_id = $start"
            add_candidates(db, _find_candidates(db, scanned, pending, **bounds))
            db.execute(
                """UPDATE labelled_fingerprints
                   SET next_fingerprint_id = if(EXISTS (FROM fingerprints WHERE id >= $stop), $stop, NULL)
                   WHERE next_fingerprint_id = $start""",
                bounds,
            )


def add_candidates(db: DuckDBPyConnection, candidates: Iterable[MatchCandidate]) -> None:
    """A stored candidate remains until its pixels have been compared, so a crash or an outage loses no match."""
    insert_rows(db, "match_candidates", [candidate._asdict() for candidate in candidates])


def read_candidates(home: Path) -> list[MatchCandidate]:
    with open_database(home) as db:
        return list(map(MatchCandidate._make, db.execute("SELECT DISTINCT * FROM match_candidates").fetchall()))


def remove_candidates(db: DuckDBPyConnection, candidates: Sequence[MatchCandidate]) -> set[MatchCandidate]:
    """Return those that were still stored."""
    query = """DELETE FROM match_candidates
               WHERE repost_sha256 || original_sha256 IN (SELECT unnest(?::VARCHAR[])) RETURNING *"""
    rows = db.execute(query, [[item.repost_sha256 + item.original_sha256 for item in candidates]]).fetchall()
    return set(map(MatchCandidate._make, rows))


def merge_families(db: DuckDBPyConnection, matches: Sequence[MatchCandidate]) -> list[str]:
    """Merge the families of each match, and return the memes to which other decisions may now apply."""
    if not matches:
        return []
    hashes = [sha256 for match in matches for sha256 in match[:2]]
    # An original that `camu forget` has erased since the comparison has no hash.
    originals = set(fetch_column(db, "SELECT sha256 FROM labelled_fingerprints WHERE sha256 IN ?", [hashes]))
    parents = dict(db.execute("SELECT sha256, family FROM reposts WHERE sha256 IN ?", [hashes]).fetchall())

    def find_root(sha256: str) -> str:
        while (parent := parents.setdefault(sha256, sha256)) != sha256:
            sha256 = parent
        return sha256

    for repost, original, _ in matches:
        if original in originals:
            family = find_root(original)
            parents[find_root(repost)] = family
    db.execute("CREATE OR REPLACE TEMP TABLE merged (sha256 VARCHAR, family VARCHAR)")
    insert_rows(db, "merged", [{"sha256": sha256, "family": find_root(sha256)} for sha256 in list(parents)])
    return fetch_column(db, read_sql_script("merge_families.sql"))


def add_near_duplicates(db: DuckDBPyConnection, matches: Sequence[MatchCandidate]) -> list[str]:
    """Return the memes that gained a match. An original that was erased since the comparison has no hash."""
    if not matches:
        return []
    query = """INSERT INTO near_duplicates
               SELECT * FROM (SELECT unnest(?) AS sha256, unnest(?) AS original_sha256)
               WHERE original_sha256 IN (SELECT sha256 FROM labelled_fingerprints)
               EXCEPT FROM near_duplicates RETURNING sha256"""
    return fetch_column(db, query, [[item[index] for item in matches] for index in (0, 1)])


def add_variant_hashes(db: DuckDBPyConnection, hashes: Mapping[str, bytes]) -> None:
    query = """INSERT INTO variant_hashes BY NAME SELECT *, 0 AS next_fingerprint_id
               FROM (SELECT unnest(?::VARCHAR[]) AS sha256, unnest(?::BLOB[]) AS hashes)
               SEMI JOIN labels USING (sha256)"""
    db.execute(query, [list(hashes), list(hashes.values())])


def list_unhashed_labelled_memes(home: Path) -> tuple[set[str], set[str]]:
    """Return the labelled memes that have no perceptual hash, and the hateful ones that have no variant hashes."""
    query = """SELECT sha256 FROM labels WHERE sha256 IS NOT NULL
               GROUP BY sha256, subject, scope, if(scope = 'meme', '', uri)
               HAVING arg_max({condition}, (decided_at, seq)) OR bool_or(quarantined)
               EXCEPT SELECT sha256 FROM {table}"""
    with open_database(home) as db:
        unhashed = set(fetch_column(db, query.format(condition="hateful NOT NULL", table="labelled_fingerprints")))
        without_variants = set(fetch_column(db, query.format(condition="hateful IS TRUE", table="variant_hashes")))
        select_by_key(db, "scores", "sha256", unhashed | without_variants, "sha256, extractor_key")
        rejected = set(fetch_column(db, "SELECT sha256 FROM selected_scores WHERE extractor_key = 'rejected'"))
    return unhashed - rejected, without_variants - rejected


def _register_hashes(db: DuckDBPyConnection, hashes: PerceptualHashes) -> None:
    rows = [
        {"sha256": sha256} | {name: (value >> 64 * (3 - index)) % 2**64 for index, name in enumerate(WORD_COLUMNS)}
        for sha256, values in hashes.items()
        for value in values
    ]
    db.register("new_hashes", pa.Table.from_pylist(rows, HASH_SCHEMA))


def _find_candidates(db: DuckDBPyConnection, reposts: str, originals: str, **parameters: Any) -> list[MatchCandidate]:
    """`reposts` and `originals` are queries."""
    query = read_sql_script("match_candidates.sql").format(reposts=reposts, originals=originals)
    rows = db.execute(query, parameters | {"max_distance": MAX_HAMMING_DISTANCE}).fetchall()
    return list(map(MatchCandidate._make, rows))
