"""Matches the memes of a run's batches with the labelled memes and the hash lists."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

from camu_lib.config.settings import Settings
from camu_lib.matching import queries
from camu_lib.matching.hash_lists import add_list_matches
from camu_lib.matching.known_hashes import KnownHashes, ListMatch
from camu_lib.matching.reposts import Comparison, compare_candidates, store_comparison
from camu_lib.matching.stage import MemeHashes
from camu_lib.media.decode import Meme
from camu_lib.store.database import insert_rows, open_database


@dataclass
class BatchMatches:
    hashes: Mapping[str, MemeHashes] = field(default_factory=dict)
    comparison: Comparison = field(default_factory=Comparison)
    list_matches: set[ListMatch] = field(default_factory=set)
    # What was stored when the matches were found.
    next_labelled_id: int = 0
    index_version: int = 0

    def list_queued_memes(self) -> set[str]:
        return {item.repost_sha256 for item in self.comparison.near_duplicates} | dict(self.list_matches).keys()


class BatchMatcher:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.known_hashes = KnownHashes()

    def find_matches(self, hashes: Mapping[str, MemeHashes], memes: Mapping[str, Meme]) -> BatchMatches:
        """Call it before the write, so that a meme's first event reflects its match."""
        if not hashes:
            return BatchMatches()
        with open_database(self.settings.home) as db:
            candidates = queries.find_labelled_candidates(db, _get_perceptual_hashes(hashes))
            next_labelled_id, index_version = queries.read_next_labelled_id(db), self.known_hashes.load_new_rows(db)
        comparison = compare_candidates(self.settings, candidates + self.known_hashes.find_candidates(hashes), memes)
        list_matches = self.known_hashes.find_list_matches(hashes)
        return BatchMatches(hashes, comparison, list_matches, next_labelled_id, index_version)

    def write_matches(self, db: DuckDBPyConnection, matches: BatchMatches, scored_hashes: Collection[str]) -> set[str]:
        """Store the hashes and matches of the memes in `scored_hashes`. Return the memes whose verdict may change."""
        if not (hashes := {sha256: item for sha256, item in matches.hashes.items() if sha256 in scored_hashes}):
            return set()
        queries.add_scanned_hashes(db, perceptual_hashes := _get_perceptual_hashes(hashes))
        rows = [{"sha256": sha256, "hash": value} for sha256, item in hashes.items() for value in item.pdq]
        insert_rows(db, "pdq_hashes", rows)
        candidates = [item for item in matches.comparison.unverified if item.repost_sha256 in hashes]
        # A decision or an import may have followed `find_matches`.
        if queries.read_next_labelled_id(db) > matches.next_labelled_id:
            candidates += queries.find_labelled_candidates(db, perceptual_hashes, matches.next_labelled_id)
        list_matches = matches.list_matches
        if self.known_hashes.load_new_rows(db) != matches.index_version:
            candidates += self.known_hashes.find_candidates(hashes)
            list_matches = self.known_hashes.find_list_matches(hashes)
        queries.add_candidates(db, candidates)
        changed_hashes = store_comparison(db, matches.comparison, lambda item: item.repost_sha256 in hashes)
        return changed_hashes | add_list_matches(db, list_matches)


def _get_perceptual_hashes(hashes: Mapping[str, MemeHashes]) -> dict[str, set[int]]:
    return {sha256: item.perceptual for sha256, item in hashes.items()}
