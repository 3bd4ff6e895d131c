"""Retrieves the content of memes that were labelled or scanned."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from duckdb import DuckDBPyConnection

from camu_lib.config.settings import Settings
from camu_lib.media.decode import Meme, compute_sha256
from camu_lib.sources.uri_list import UriFetcher
from camu_lib.store.database import fetch_column, open_database
from camu_lib.store.images import find_stored_image
from camu_lib.types import CamuError, RejectedError, Rejection, Results, get_successes

FETCH_THREAD_COUNT = 4
MAX_URIS_PER_MEME = 20


class MemeRetriever:
    """Tries the images stored in CAMU_HOME first, then the objects that held each meme."""

    def __init__(self, settings: Settings, *, include_quarantined: bool = False) -> None:
        """Only repost matching sets `include_quarantined`. To all other callers, such a meme appears deleted."""
        self.home = settings.home
        self.include_quarantined = include_quarantined
        self.fetcher = UriFetcher(Path(), settings.s3)

    def fetch_results(self, hashes: Sequence[str]) -> Results[bytes]:
        """A storage error gives a Rejection. A meme whose objects were all deleted or overwritten is omitted."""
        if hashes and not self.include_quarantined:
            with open_database(self.home) as db:
                quarantined = find_quarantined_memes(db, hashes)
            hashes = [sha256 for sha256 in hashes if sha256 not in quarantined]
        local_uris = {sha256: [path.as_uri()] for sha256 in hashes if (path := find_stored_image(self.home, sha256))}
        results = self._fetch_all(local_uris)
        missing = [sha256 for sha256 in hashes if not isinstance(results.get(sha256), bytes)]
        results |= self._fetch_all(find_uris_by_meme(self.home, missing))
        return {sha256: results[sha256] for sha256 in hashes if sha256 in results}

    def fetch_contents(self, hashes: Sequence[str]) -> dict[str, bytes]:
        return get_successes(self.fetch_results(hashes))

    def fetch_memes(self, hashes: Sequence[str]) -> list[Meme]:
        return [Meme(content) for content in self.fetch_contents(hashes).values()]

    def _fetch_all(self, uris_by_meme: Mapping[str, Sequence[str]]) -> Results[bytes]:
        with ThreadPoolExecutor(FETCH_THREAD_COUNT) as pool:
            results = pool.map(self._fetch_content, uris_by_meme, uris_by_meme.values())
            return {sha256: result for sha256, result in zip(uris_by_meme, results, strict=True) if result}

    def _fetch_content(self, sha256: str, uris: Sequence[str]) -> bytes | Rejection | None:
        failure = None
        for uri in uris:
            try:
                if compute_sha256(content := self.fetcher.fetch_object(uri).content) == sha256:
                    return content
            except RejectedError as error:
                if error.rejection.reason == "fetch_failed":
                    failure = error.rejection
            except CamuError as error:  # a user who imports labels may have no S3 credentials
                return Rejection("fetch_failed", str(error), will_retry=True)
        return failure


def find_quarantined_memes(db: DuckDBPyConnection, hashes: Collection[str]) -> set[str]:
    query = "SELECT sha256 FROM select_quarantined_memes() WHERE sha256 IN ?::VARCHAR[]"
    return set(fetch_column(db, query, [list(hashes)]))


def find_uris_by_meme(home: Path, hashes: Sequence[str]) -> dict[str, list[str]]:
    """Return the URIs of the objects that hold each meme, most recently scanned first."""
    if not hashes:
        return {}
    query = f"""SELECT sha256, arg_max(uri, (scanned_at, uri), {MAX_URIS_PER_MEME}) FROM objects
                WHERE sha256 IN ?::VARCHAR[] GROUP BY sha256"""
    with open_database(home) as db:
        return dict(db.execute(query, [list(hashes)]).fetchall())
