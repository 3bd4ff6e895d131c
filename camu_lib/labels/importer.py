"""Imports label files."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from camu_lib.config.settings import Settings
from camu_lib.labels.decisions import propagate_decisions
from camu_lib.labels.merging import MergeResult, merge_labels
from camu_lib.labels.parser import ImportOptions, ParsedRow, parse_rows
from camu_lib.labels.queries import ScannedObject, find_scanned_objects
from camu_lib.media.decode import compute_sha256, decode_image
from camu_lib.sources.directory import escape_file_name
from camu_lib.sources.tables import read_rows
from camu_lib.sources.uri_list import UriFetcher
from camu_lib.store.images import find_stored_image, store_labelled_image
from camu_lib.store.retrieval import FETCH_THREAD_COUNT
from camu_lib.types import Label, RejectedError, redact_secrets


@dataclass(frozen=True)
class ImportResult:
    """Describes one file."""

    path: Path
    labels: list[Label]
    merged: MergeResult
    blank_count: int  # rows whose label is blank
    errors: list[str]  # an error message for each row whose image could not be fetched


def import_labels(settings: Settings, paths: Sequence[Path], options: ImportOptions) -> tuple[list[ImportResult], int]:
    """Import the files in order. Also return the number of pairs of memes that were matched as reposts.

    Store nothing unless every row of every file parses. A row whose image cannot be fetched is skipped and reported.
    """
    parsed_files = []
    for path in paths:
        table = list(read_rows(path, options.list_expected_columns()))
        parsed_files.append((path, parse_rows(path, table, options), len(table)))
    results = []
    for path, rows, row_count in parsed_files:
        outcomes = _resolve_rows(settings, path, rows, options)
        labels = [outcome for outcome in outcomes if isinstance(outcome, Label)]
        merged = merge_labels(settings.home, labels, escape_file_name(path.name))
        errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
        results.append(ImportResult(path, labels, merged, row_count - len(rows), errors))
    return results, propagate_decisions(settings)


def _resolve_rows(
    settings: Settings, path: Path, rows: Sequence[ParsedRow], options: ImportOptions
) -> list[Label | str]:
    """Return each row's decision, or an error message."""
    image_rows = [row for row in rows if row.image]
    fetcher = UriFetcher((options.images or _find_image_directory(path, image_rows)).resolve(), settings.s3)
    objects = find_scanned_objects(settings.home, [fetcher.resolve_uri(row.image) for row in rows if row.image])

    def resolve_row(row: ParsedRow) -> Label | str:
        uri = fetcher.resolve_uri(row.image or "")
        try:
            return _resolve_object(
                _resolve_meme(row.label, uri, fetcher, objects.get(uri), settings.home), uri, objects
            )
        except RejectedError as error:
            return f"{row.location}: {redact_secrets(row.image or '')}: {error}"

    with ThreadPoolExecutor(FETCH_THREAD_COUNT) as pool:
        resolved_rows = pool.map(resolve_row, image_rows)
        return [next(resolved_rows) if row.image else row.label for row in rows]


def _find_image_directory(path: Path, rows: Sequence[ParsedRow]) -> Path:
    """Return the directory of `path` or, if no image is there, a subdirectory that public data sets use."""
    for name in ("", "images", "img", path.stem):
        if any(os.path.isfile(path.parent / name / (row.image or "")) for row in rows):
            return path.parent / name
    return path.parent


def _resolve_meme(label: Label, uri: str, fetcher: UriFetcher, scanned: ScannedObject | None, home: Path) -> Label:
    """Set `label.sha256` from the first that is available: the row, the image's content, or the ledger."""
    if label.sha256 and find_stored_image(home, label.sha256):
        return label  # an exported review queue can then be imported without S3 credentials
    try:
        content = fetcher.fetch_object(uri).content
        if not find_stored_image(home, sha256 := compute_sha256(content)):
            decode_image(content)
    except RejectedError:
        if label.sha256:
            return label
        if not scanned:
            raise
        return replace(label, sha256=scanned.sha256)
    if label.sha256 is None and scanned and scanned.sha256 != sha256:
        raise RejectedError(
            "changed", "the image has changed since it was scanned; identify the labelled one in a sha256 column"
        )
    if label.sha256 in (None, sha256) and label.hateful is not None:
        store_labelled_image(home, sha256, content)
    return replace(label, sha256=label.sha256 or sha256)


def _resolve_object(label: Label, uri: str, objects: Mapping[str, ScannedObject]) -> Label:
    if uri in objects:
        return replace(label, uri=uri, source=objects[uri].source)
    if label.scope != "meme":
        raise RejectedError("not_found", f"the scope {label.scope} needs an object that has been scanned")
    return label
