"""The interface of an object source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from camu_lib.types import CamuError, RejectedError, StoredObject
from camu_lib.utils.file_signatures import HEADER_SIZE, identify_media

MAX_OBJECT_BYTES = 64 * 2**20
LISTING_CHUNK_SIZE = 50_000
LISTING_SCHEMA = pa.schema(
    {
        "uri": pa.string(),
        "key": pa.string(),
        "version": pa.string(),
        "uploaded_at": pa.timestamp("us"),
        "metadata": pa.string(),
        "post_text": pa.string(),
        "size": pa.int64(),
    }
)


class Download(NamedTuple):
    content: bytes
    version: str | None  # differs from the listed version after an overwrite; None means that the listed one applies


class Source(ABC):
    """The constructor raises CamuError if the source is not readable."""

    name: str
    is_complete = False  # an object that its listing lacks has been deleted
    is_uri_list = False  # its listing can repeat an object, and has metadata
    unlisted_keys: Sequence[tuple[str, str]] = ()  # the parts that the last listing could not read, with each cause

    @abstractmethod
    def list_objects(self) -> Iterator[StoredObject]:
        """Yield every object, in any order."""

    @abstractmethod
    def fetch_object(self, uri: str) -> Download:
        """Raise RejectedError for a failure that affects only this object."""

    def enforce_complete_listing(self, excluded_patterns: Sequence[str]) -> None:
        """Raise CamuError if the last listing could not read a part that no pattern excludes."""
        for key, cause in self.unlisted_keys:
            if not any(fnmatchcase(key, pattern) for pattern in excluded_patterns):
                raise CamuError(f"the listing of {self.name} is incomplete: cannot read {key}: {cause}")

    def write_listing(self, directory: Path) -> None:
        """Write one or more Parquet files with LISTING_SCHEMA."""
        with pq.ParquetWriter(directory / "0.parquet", LISTING_SCHEMA) as writer:
            for chunk in batched(self.list_objects(), LISTING_CHUNK_SIZE, strict=False):
                writer.write_table(build_listing_table(chunk))


def build_listing_table(objects: Iterable[StoredObject]) -> pa.Table:
    return pa.Table.from_pylist(list(map(vars, objects)), LISTING_SCHEMA)


def enforce_size_limit(size: int, read_bytes: Callable[[int], bytes]) -> None:
    if size > MAX_OBJECT_BYTES:
        identify_media(read_bytes(HEADER_SIZE))  # an archive, for example, needs no review
        detail = f"object size exceeds the limit: {size:,} bytes, maximum {MAX_OBJECT_BYTES:,}"
        raise RejectedError("too_large", detail, may_be_viewable=True)
