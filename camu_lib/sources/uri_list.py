"""An object source that reads a table of URIs. The other columns become each object's metadata."""

import logging
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from itertools import batched
from pathlib import Path

from camu_lib.config.sections import S3Settings
from camu_lib.sources.base import Download, Source
from camu_lib.sources.directory import convert_uri_to_path, read_file, read_file_metadata
from camu_lib.sources.downloads import open_local_copy
from camu_lib.sources.s3 import MAX_CONNECTIONS, S3Client, normalize_version, split_uri
from camu_lib.sources.tables import Row, get_cell, normalize_name, parse_timestamp, read_rows, serialize_metadata
from camu_lib.types import CamuError, RejectedError, StoredObject, redact_secrets

log = logging.getLogger(__name__)
RESERVED_COLUMNS = {"uri", "version", "uploaded_at"}
LISTING_BATCH_SIZE = 1000


class UriFetcher:
    """Fetches files and S3 objects by URI. Other schemes are rejected, so a list cannot cause HTTP requests."""

    def __init__(self, base_directory: Path, settings: S3Settings) -> None:
        self.base_directory = base_directory
        self.settings = settings

    @cached_property
    def s3_client(self) -> S3Client:
        return S3Client(self.settings)

    def resolve_uri(self, entry: str) -> str:
        """Return the absolute URI of `entry`, which is a URI or a path relative to `base_directory`."""
        if entry.startswith("file://"):
            return Path(os.path.abspath(convert_uri_to_path(entry))).as_uri()
        return entry if re.match(r"\w+://", entry) else Path(os.path.abspath(self.base_directory / entry)).as_uri()

    def fetch_object(self, uri: str) -> Download:
        if uri.startswith("s3://"):
            return self.s3_client.fetch_object(uri)
        if uri.startswith("file://"):
            return read_file(convert_uri_to_path(uri))
        raise RejectedError("unsupported_uri", "only s3:// and file:// URIs and paths can be fetched")


class UriListSource(UriFetcher, Source):
    is_uri_list = True

    def __init__(self, uri: str, settings: S3Settings) -> None:
        self.name, self._is_on_s3 = uri, uri.startswith("s3://")
        super().__init__(convert_uri_to_path(uri).parent, settings)
        self._has_versions = False
        if not self._is_on_s3:
            next(self._iterate_entries(), None)  # validates the file

    def resolve_uri(self, entry: str) -> str:
        """A list on S3 cannot name a local file, since others may write to its bucket."""
        if not self._is_on_s3 or re.match(r"(?!file:)\w+://", entry):
            return super().resolve_uri(entry)
        return f"{self.name.rpartition('/')[0]}/{entry}"

    def fetch_object(self, uri: str) -> Download:
        download = super().fetch_object(uri)
        return download._replace(version=None) if self._has_versions else download

    def list_objects(self) -> Iterator[StoredObject]:
        with ThreadPoolExecutor(MAX_CONNECTIONS) as pool:
            for batch in batched(self._iterate_entries(), LISTING_BATCH_SIZE, strict=False):
                # Threads are faster only for network requests.
                needs_requests = any(not listed.version and listed.uri.startswith("s3://") for listed in batch)
                yield from (pool.map if needs_requests else map)(self._fill_version, batch)

    def _iterate_entries(self) -> Iterator[StoredObject]:
        for location, row in self._read_rows():
            entry = get_cell(row, "uri")
            if re.match("https?://", entry := str(entry)):  # it will be rejected, and may contain a signature
                entry = redact_secrets(entry)
            uri, version = self.resolve_uri(entry), normalize_version(str(get_cell(row, "version") or ""))
            self._has_versions |= bool(version)
            yield StoredObject(
                uri=uri,
                key=split_uri(uri)[1] if uri.startswith("s3://") else entry,
                version=version,
                uploaded_at=parse_timestamp(get_cell(row, "uploaded_at"), location),
                post_text=str(get_cell(row, "post_text") or "") or None,
                metadata=serialize_metadata(
                    {column: value for column, value in row.items() if normalize_name(column) not in RESERVED_COLUMNS}
                ),
            )

    def _read_rows(self) -> Iterator[tuple[str, Row]]:
        """Skip the rows with a blank uri, such as posts without an image."""
        blank_count, row_count, first_location, columns = 0, 0, "", ""
        with open_local_copy(self.name, self.settings) as path:
            for location, row in read_rows(path, ["uri"]):
                row_count += 1
                if get_cell(row, "uri") is not None:
                    yield location, row
                    continue
                if not blank_count or "uri" in map(normalize_name, row):
                    columns = ", ".join(row) if "uri" not in map(normalize_name, row) else ""
                blank_count, first_location = blank_count + 1, first_location or location
        if blank_count == row_count and columns:
            hint = "; for an S3 Inventory report, scan its manifest.json" * path.name.endswith((".gz", ".parquet"))
            raise CamuError(f"{first_location}: no uri; a list needs a column named uri, and has {columns}{hint}")
        if blank_count:
            log.warning("Rows with a blank uri were skipped: %d, from %s on", blank_count, first_location)

    def _fill_version(self, listed: StoredObject) -> StoredObject:
        if listed.version or not listed.uri.startswith(("s3://", "file://")):
            return listed
        if listed.uri.startswith("s3://"):
            current = self.s3_client.fetch_metadata(listed.uri)
        else:
            current = read_file_metadata(convert_uri_to_path(listed.uri), listed.key)
        return replace(
            listed, version=current.version, size=current.size, uploaded_at=listed.uploaded_at or current.uploaded_at
        )
