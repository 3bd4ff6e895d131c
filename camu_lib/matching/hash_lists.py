"""Imports and exports lists of PDQ hashes."""

import re
from collections.abc import Collection, Iterator
from itertools import batched
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from camu_lib.config.settings import Settings
from camu_lib.matching.hash_index import HashIndex, parse_hashes
from camu_lib.matching.known_hashes import ListMatch
from camu_lib.matching.pdq import MAX_PDQ_DISTANCE, compute_pdq_hashes
from camu_lib.matching.queries import SEARCH_CHUNK_SIZE
from camu_lib.media.decode import Meme
from camu_lib.store.database import fetch_column, open_database, open_transaction
from camu_lib.store.database_copy import open_database_copy
from camu_lib.store.events import update_verdicts
from camu_lib.store.retrieval import MemeRetriever
from camu_lib.types import CamuError
from camu_lib.utils.cpu import map_in_threads

# A bare hash, `pdq HASH` from `threatexchange hash`, or `HASH,QUALITY,FILE` and `hash=HASH,...` from the PDQ tools.
ENTRY_PATTERN = re.compile(r"""(?:^|^"|\bpdq[\s,;"']+|\bhash=)([0-9a-f]{64})\b""", re.IGNORECASE)
OTHER_SIGNAL_PATTERN = re.compile(r"(?:\S+\s+)?(?:video_md5|vpdq|url|url_md5|raw_text|trend_query|pdq_ocr)\s")
MIN_SET_BITS, MAX_SET_BITS = 112, 144  # about half the bits of a PDQ hash are set
BATCH_SIZE = 100


def read_hash_file(path: Path) -> set[bytes]:
    hashes = set()
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise CamuError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    for line_number, line in enumerate(map(str.strip, lines), 1):
        is_header = line_number == 1 and re.search("hash|pdq", line, re.IGNORECASE) and not re.search(r"\w{32}", line)
        if match := ENTRY_PATTERN.search(line):
            if MIN_SET_BITS <= int(match[1], 16).bit_count() <= MAX_SET_BITS:  # the others are of blank images
                hashes.add(bytes.fromhex(match[1]))
        elif line and not (is_header or line.startswith("#") or OTHER_SIGNAL_PATTERN.match(line)):
            raise CamuError(f"{path}, line {line_number}: expected a PDQ hash of 64 hexadecimal digits")
    if not hashes:
        raise CamuError(f"{path} has no PDQ hash")
    return hashes


def replace_hash_list(home: Path, name: str, hashes: Collection[bytes]) -> int:
    """Make these the hashes of the list `name`. Return the number of scanned memes that match one."""
    with open_transaction(home) as db:
        db.register("new_hashes", pa.table({"hashes": pa.array(hashes, pa.binary())}))
        condition = "list_name = $name AND hashes NOT IN (FROM new_hashes)"
        db.execute(f"DELETE FROM listed_hashes WHERE {condition}", {"name": name})
        db.execute(
            """INSERT INTO listed_hashes BY NAME SELECT $name AS list_name, hashes FROM new_hashes
               WHERE hashes NOT IN (SELECT hashes FROM listed_hashes WHERE list_name = $name)""",
            {"name": name},
        )
        query = f"DELETE FROM list_matches WHERE {condition} RETURNING sha256"
        update_verdicts(db, set(fetch_column(db, query, {"name": name})))
    matches = set(_search_scanned_memes(home, list(hashes)))
    for batch in batched(matches, BATCH_SIZE, strict=False):
        with open_transaction(home) as db:
            update_verdicts(db, add_list_matches(db, batch))
    return len({sha256 for sha256, _ in matches})


def add_list_matches(db: DuckDBPyConnection, matches: Collection[ListMatch]) -> set[str]:
    """Return the memes that gained a match. A hash or a meme that was removed since the search gains none."""
    if not matches:
        return set()
    query = """INSERT INTO list_matches BY NAME
               SELECT sha256, list_name, hashes
               FROM (SELECT unnest($memes) AS sha256, unnest($hashes) AS hashes) JOIN listed_hashes USING (hashes)
               ANTI JOIN list_matches USING (sha256, list_name, hashes)
               WHERE sha256 IN (SELECT sha256 FROM scores WHERE sha256 IN $memes) RETURNING sha256"""
    memes, hashes = map(list, zip(*matches, strict=True))
    return set(fetch_column(db, query, {"memes": memes, "hashes": hashes}))


def count_listed_hashes(home: Path) -> dict[str, int]:
    with open_database(home) as db:
        return dict(db.execute("SELECT list_name, count(*) FROM listed_hashes GROUP BY 1 ORDER BY 1").fetchall())


def iterate_hateful_hashes(settings: Settings) -> Iterator[str]:
    """Yield the hash of each still image that is labelled hateful everywhere, and is not in quarantine."""
    with open_database_copy(settings.home) as db:
        query = "SELECT sha256 FROM select_current_labels() WHERE hateful AND sha256 NOT NULL ORDER BY seq"
        labelled = fetch_column(db, query)
    retriever = MemeRetriever(settings)
    for batch in batched(labelled, BATCH_SIZE, strict=False):
        yield from filter(None, map_in_threads(_hash_still_image, retriever.fetch_contents(batch).values()))


def _hash_still_image(content: bytes) -> str | None:
    """One frame of a hateful animation may be harmless."""
    frames = Meme(content).frames
    hashes = compute_pdq_hashes(frames.primary_image) if len(frames.timeline) <= 1 else []
    return hashes[0].hex() if hashes else None


def _search_scanned_memes(home: Path, hashes: list[bytes]) -> Iterator[ListMatch]:
    if not hashes:
        return
    listed = parse_hashes(hashes)
    with open_database_copy(home) as db:
        for chunk in db.sql("FROM pdq_hashes").to_arrow_reader(SEARCH_CHUNK_SIZE):
            index = HashIndex(parse_hashes(chunk["hash"].to_pylist()))
            for listed_index, row, _ in index.search_hashes(listed, MAX_PDQ_DISTANCE):
                yield chunk["sha256"][row].as_py(), hashes[listed_index]
