"""Links labelled memes to their reposts, which inherit their labels, and to their near-duplicates, which do not."""

import logging
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import batched, chain, groupby
from operator import attrgetter

from duckdb import DuckDBPyConnection
from PIL.Image import Image

from camu_lib.config.settings import Settings
from camu_lib.matching import queries
from camu_lib.matching.known_hashes import search_scanned_variants
from camu_lib.matching.near_duplicates import compute_variant_hashes, is_near_duplicate
from camu_lib.matching.perceptual_hash import (
    HashedCrop,
    compute_hashed_crops,
    compute_perceptual_hashes,
    has_same_frames,
)
from camu_lib.matching.queries import MatchCandidate
from camu_lib.media.decode import Meme
from camu_lib.store.database import open_transaction
from camu_lib.store.events import update_verdicts
from camu_lib.store.images import store_labelled_image
from camu_lib.store.retrieval import FETCH_THREAD_COUNT, MemeRetriever
from camu_lib.types import RejectedError, Rejection, get_failures, get_successes

log = logging.getLogger(__name__)
BACKFILL_BATCH_SIZE, VERIFY_BATCH_SIZE = 128, 32
MAX_CANDIDATES_PER_MEME = 8  # a popular template can have hundreds of labelled memes with similar hashes


@dataclass
class Comparison:
    reposts: list[MatchCandidate] = field(default_factory=list)
    near_duplicates: list[MatchCandidate] = field(default_factory=list)
    unverified: set[MatchCandidate] = field(default_factory=set)  # an image could not be fetched


def backfill_hashes(settings: Settings) -> int:
    """Store and hash each labelled image that is now retrievable, then match all pending hashes.

    Returns the number of reposts found.
    """
    _hash_labelled_memes(settings)
    queries.search_scanned_hashes(settings.home)
    search_scanned_variants(settings.home)
    repost_count = 0
    for groups in batched(_group_by_repost(queries.read_candidates(settings.home)), VERIFY_BATCH_SIZE, strict=False):
        comparison = compare_candidates(settings, candidates := list(chain.from_iterable(groups)), {})
        with open_transaction(settings.home) as db:
            stored = queries.remove_candidates(db, [item for item in candidates if item not in comparison.unverified])
            update_verdicts(db, store_comparison(db, comparison, stored.__contains__))
        repost_count += len(comparison.reposts)
    return repost_count


def compare_candidates(
    settings: Settings, candidates: Iterable[MatchCandidate], loaded_memes: Mapping[str, Meme]
) -> Comparison:
    retriever, failures = MemeRetriever(settings, include_quarantined=True), dict[str, Rejection]()

    @lru_cache(maxsize=2 * MAX_CANDIDATES_PER_MEME)
    def load_frames(sha256: str) -> tuple[Image | None, list[list[HashedCrop]]]:
        fetched = {} if sha256 in loaded_memes else retriever.fetch_results([sha256])
        failures.update(get_failures(fetched))
        memes = [loaded_memes[sha256]] if sha256 in loaded_memes else map(Meme, get_successes(fetched).values())
        try:
            return next(
                ((meme.image, list(map(compute_hashed_crops, meme.frames.images))) for meme in memes), (None, [])
            )
        except RejectedError:
            return None, []

    comparison, repost_pairs = Comparison(), set()
    for meme_candidates in _group_by_repost(candidates):
        nearest = {item.original_sha256: item for item in reversed(meme_candidates)}.values()
        for candidate in sorted(nearest, key=attrgetter("distance"))[:MAX_CANDIDATES_PER_MEME]:
            if (pair := frozenset(candidate[:2])) in repost_pairs:
                continue
            (image, crops), (original_image, original_crops) = map(load_frames, candidate[:2])
            if has_same_frames(crops, original_crops):
                comparison.reposts.append(candidate)
                repost_pairs.add(pair)
            elif image and original_image and is_near_duplicate(image, original_image):
                comparison.near_duplicates.append(candidate)
            elif pair & failures.keys():
                comparison.unverified.update(item for item in meme_candidates if item[:2] == candidate[:2])
    _log_fetch_failures(failures)
    return comparison


def store_comparison(
    db: DuckDBPyConnection, comparison: Comparison, is_current: Callable[[MatchCandidate], bool]
) -> set[str]:
    """Return the memes whose verdict may change."""
    changed_hashes = queries.merge_families(db, list(filter(is_current, comparison.reposts)))
    return {*changed_hashes, *queries.add_near_duplicates(db, list(filter(is_current, comparison.near_duplicates)))}


def _hash_labelled_memes(settings: Settings) -> None:
    retriever, failures = MemeRetriever(settings, include_quarantined=True), dict[str, Rejection]()
    unhashed, without_variants = queries.list_unhashed_labelled_memes(settings.home)

    def store_and_hash(sha256: str, content: bytes) -> tuple[set[int], bytes]:
        store_labelled_image(settings.home, sha256, content)
        try:
            image = Meme(content).image
        except RejectedError:
            return set(), b""
        return compute_perceptual_hashes(image), compute_variant_hashes(image) if sha256 in without_variants else b""

    with ThreadPoolExecutor(FETCH_THREAD_COUNT) as pool:
        for batch in batched(sorted(unhashed | without_variants), BACKFILL_BATCH_SIZE, strict=False):
            fetched = retriever.fetch_results(batch)
            failures |= get_failures(fetched)
            if contents := get_successes(fetched):
                results = dict(zip(contents, pool.map(store_and_hash, contents, contents.values()), strict=True))
                with open_transaction(settings.home) as db:
                    queries.add_labelled_hashes(db, {key: results[key][0] for key in results.keys() & unhashed})
                    queries.add_variant_hashes(db, {key: results[key][1] for key in results.keys() & without_variants})
    _log_fetch_failures(failures)


def _group_by_repost(candidates: Iterable[MatchCandidate]) -> list[list[MatchCandidate]]:
    """Each group is ordered by distance."""
    ordered = sorted(candidates, key=attrgetter("repost_sha256", "distance", "original_sha256"))
    return [list(group) for _, group in groupby(ordered, attrgetter("repost_sha256"))]


def _log_fetch_failures(failures: Mapping[str, Rejection]) -> None:
    if failures:
        detail = next(iter(failures.values())).detail
        log.warning("Could not fetch %d images for repost matching; the next scan retries: %r", len(failures), detail)
