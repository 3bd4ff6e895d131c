"""Selects the source class from the source's URI, and resolves the names in `[sources]`."""

import re
from pathlib import Path
from typing import NamedTuple

from camu_lib.config.settings import Settings
from camu_lib.sources.base import Source
from camu_lib.sources.directory import DirectorySource, convert_uri_to_path
from camu_lib.sources.inventory import InventorySource
from camu_lib.sources.s3 import S3Source
from camu_lib.sources.tables import get_table_suffix
from camu_lib.sources.uri_list import UriListSource
from camu_lib.types import CamuError, redact_secrets

MANIFEST_PATTERN = re.compile(r"(?<=/)(?:\d{4}-\d\d-\d\dT\d\d-\d\dZ/)?manifest\.json$")


class ScanTarget(NamedTuple):
    uri: str
    settings: Settings  # with the overrides of its named source
    queue_url: str = ""

    def open_source(self) -> Source:
        if self.queue_url:
            return S3Source(self.uri, self.settings.s3, is_listed=False)
        return open_source(self.uri, self.settings)


def list_scan_targets(argument: str | None, settings: Settings) -> list[ScanTarget]:
    """`argument` is a name or a URI. Without one, return `scan.source` and every named source."""
    named = {
        name: ScanTarget(item.uri, settings.apply_source(name), item.queue_url)
        for name, item in settings.sources.items()
    }
    if argument in named:
        return [named[argument]]
    uri = argument or settings.scan.source
    same_target = named.get(find_source_name(get_source_id(uri), settings) or "") if uri else None
    if argument:
        return [ScanTarget(argument, same_target.settings if same_target else settings)]
    targets = [*([ScanTarget(uri, settings)] if uri and not same_target else []), *named.values()]
    if not targets:
        raise CamuError("nothing to scan: name a source, or set scan.source in camu.toml")
    return targets


def find_source_name(source_id: str, settings: Settings) -> str | None:
    return map_source_names(settings).get(source_id)


def map_source_names(settings: Settings) -> dict[str, str]:
    """Return the name of each named source, by its id."""
    names = {get_source_id(item.uri): name for name, item in settings.sources.items()}
    if repeated := settings.sources.keys() - names.values():
        raise CamuError(f"sources.{min(repeated)} has the same uri as another source")
    return names


def get_source_id(uri: str) -> str:
    """Return the value of the `source` column. All reports of one inventory have the same."""
    return MANIFEST_PATTERN.sub("", _resolve_uri(uri))


def open_source(uri: str, settings: Settings) -> Source:
    if re.match(r"(?!file:|s3:)\w+://", uri):
        raise CamuError(
            f"cannot scan {redact_secrets(uri)}: a source is a directory, an s3:// prefix or a list of URIs"
        )
    is_s3, absolute_uri = uri.startswith("s3://"), _resolve_uri(uri)
    if MANIFEST_PATTERN.search(absolute_uri):
        return InventorySource(get_source_id(uri), absolute_uri, settings.s3)
    if get_table_suffix(uri) and (is_s3 or not _parse_path(uri).is_dir()):
        return UriListSource(absolute_uri, settings.s3)
    return S3Source(uri, settings.s3) if is_s3 else DirectorySource(_parse_path(uri), excluded_directory=settings.home)


def _parse_path(uri: str) -> Path:
    return convert_uri_to_path(uri) if uri.startswith("file://") else Path(uri).expanduser()


def _resolve_uri(uri: str) -> str:
    return uri if re.match(r"(?!file:)\w+://", uri) else _parse_path(uri).resolve().as_uri()
