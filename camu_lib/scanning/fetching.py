"""Prefetches the next batch while the stages process the current one."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from camu_lib.media.decode import Meme
from camu_lib.sources.base import Source
from camu_lib.types import RejectedError, Rejection, StoredObject
from camu_lib.utils.run_metrics import RunMetrics

FETCH_THREAD_COUNT = 8


@dataclass
class FetchedBatch:
    """An object's outcome is its meme's SHA-256, or a rejection. Duplicates share one entry in `memes`."""

    outcomes: dict[StoredObject, str | Rejection] = field(default_factory=dict)
    memes: dict[str, Meme] = field(default_factory=dict)


def prefetch_batches(
    source: Source, batches: Iterable[list[StoredObject]], metrics: RunMetrics
) -> Generator[FetchedBatch]:
    def fetch_meme(stored: StoredObject) -> tuple[StoredObject, Meme | Rejection]:
        try:
            content, version = source.fetch_object(stored.uri)
        except RejectedError as error:
            return stored, error.rejection
        # Record the fetched version. Under the listed one, an object that is overwritten before the fetch and restored
        # after it would keep the verdict of the other content.
        return replace(stored, version=version or stored.version, size=len(content)), Meme(content)

    def fetch_next_batch() -> FetchedBatch:
        objects, fetched = next(batch_iterator, []), FetchedBatch()
        with metrics.measure_time("fetch"):
            for stored, result in fetch_pool.map(fetch_meme, objects):
                if isinstance(result, Meme):
                    fetched.memes[result.sha256] = result
                fetched.outcomes[stored] = result.sha256 if isinstance(result, Meme) else result
        return fetched

    batch_iterator = iter(batches)
    with ThreadPoolExecutor(FETCH_THREAD_COUNT) as fetch_pool, ThreadPoolExecutor(1) as prefetch_pool:
        future = prefetch_pool.submit(fetch_next_batch)
        while (fetched := future.result()).outcomes:
            future = prefetch_pool.submit(fetch_next_batch)
            yield fetched
