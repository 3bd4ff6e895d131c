"""Reads the CSV, JSON Lines and Parquet files that hold URI lists and labels."""

import bz2
import gzip
import json
import lzma
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from compression import zstd
from datetime import datetime
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from camu_lib.sources.delimited_text import AmbiguousQuoteError, RecordReader
from camu_lib.types import CamuError, convert_to_utc, summarize_error
from camu_lib.utils.csv_escaping import unescape_formula

type Row = dict[str, Any]
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
DECOMPRESSION_ERRORS = zlib.error, lzma.LZMAError, zstd.ZstdError
SEPARATORS = ",;\t"
MAX_HEADER_SEARCH_LINES = 50
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd.open}


def get_table_suffix(name: str) -> str | None:
    """Return the suffix of the format, which the suffix of a compression can follow."""
    path = Path(name.lower())
    suffix = (path.with_suffix("") if path.suffix in OPENERS else path).suffix
    return suffix if suffix in TABLE_SUFFIXES else None


def read_rows(path: Path, expected_columns: Collection[str]) -> Iterator[tuple[str, Row]]:
    """Yield each non-blank row with its location, such as `labels.csv, line 3`, for error messages.

    The header of a CSV file is the line that contains the most `expected_columns`. Title lines may precede it.
    """
    open_file = OPENERS.get(path.suffix.lower(), open)
    if not (suffix := get_table_suffix(path.name)):
        raise CamuError(f"{path}: the file extension must be one of {', '.join(TABLE_SUFFIXES)}")
    try:
        if suffix == ".parquet":
            with open_file(path, "rb") as file:
                rows = (row for batch in pq.ParquetFile(file).iter_batches() for row in batch.to_pylist())
                yield from ((f"{path}, row {row_number}", row) for row_number, row in enumerate(rows, 1))
            return
        with open_file(path, "rt", encoding="utf-8-sig", newline="") as file:
            numbered_rows = (
                _read_csv_rows(path, file, expected_columns)
                if suffix in (".csv", ".tsv")
                else _read_json_rows(path, file)
            )
            yield from ((f"{path}, line {line_number}", row) for line_number, row in numbered_rows)
    except UnicodeDecodeError as error:
        raise CamuError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (OSError, EOFError, ValueError, OverflowError, pa.ArrowException, *DECOMPRESSION_ERRORS) as error:
        raise CamuError(f"cannot read {path}: {getattr(error, 'strerror', None) or summarize_error(error)}") from error


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """Convert `Not-Hateful` and `not hateful` to `not_hateful`. `-1` keeps its sign."""
    return re.sub(r"(?<=\w)[\s-]+", "_", name.strip().casefold())


def get_cell(row: Row, *names: str) -> Any:
    """Return the first non-empty value in the columns `names`. Column names are compared in normalized form."""
    values = {
        normalize_name(column): value.strip() if isinstance(value, str) else value for column, value in row.items()
    }
    return next((values[name] for name in names if values.get(name) not in (None, "")), None)


def serialize_metadata(row: Row) -> str:
    """Normalize the case of keys and the spaces around values, so that one user or post is counted as one."""
    metadata = {key.strip().lower(): value.strip() if isinstance(value, str) else value for key, value in row.items()}
    return json.dumps(metadata, default=str)


def parse_timestamp(value: Any, location: str) -> datetime | None:
    """Accept only ISO 8601, because a date such as 01/02/2026 is ambiguous."""
    if value is None:
        return None
    try:
        return convert_to_utc(datetime.fromisoformat(str(value)))
    except (ValueError, OverflowError) as error:
        raise CamuError(f"{location}: invalid timestamp {value!r}; use the form 2026-01-31T14:00:00Z") from error


def _find_header(lines: list[str], expected_columns: Collection[str], is_tsv: bool) -> tuple[int, str]:
    """Return the header's line index and its separator."""
    expected_names, candidates = set(map(normalize_name, expected_columns)), []
    for index, line in enumerate(lines):
        separator = max(SEPARATORS[::-1] if is_tsv else SEPARATORS, key=line.count)
        cells = [normalize_name(cell.strip('" \r\n')) for cell in line.split(separator) if cell.strip('" \r\n')]
        if cells:
            match_count = len(expected_names.intersection(cells))
            may_be_title = match_count == len(cells) == 1  # such as "Labels"
            candidates.append((-match_count, may_be_title, index, separator))
    return min(candidates)[2:] if candidates else (0, ",")


def _read_csv_rows(path: Path, file: Iterator[str], expected_columns: Collection[str]) -> Iterator[tuple[int, Row]]:
    first_lines = list(islice(file, MAX_HEADER_SEARCH_LINES))
    header_index, separator = _find_header(first_lines, expected_columns, get_table_suffix(path.name) == ".tsv")
    reader = RecordReader(chain([""] * header_index, first_lines[header_index:], file), separator)
    try:
        records = iter(reader)
        columns = [column.strip() for column in next(records, [])]
        normalized_names = [normalize_name(column) for column in columns if column]
        if duplicate_names := {name for name in normalized_names if normalized_names.count(name) > 1}:
            raise CamuError(f"{path} has two columns named {min(duplicate_names)!r}")
        for cells in records:
            if any(map(str.strip, cells[len(columns) :])):
                raise CamuError(
                    f"{path}, line {reader.line_number}: more values than the columns {', '.join(columns)}; "
                    "a value that contains the separator must be quoted"
                )
            pairs = zip_longest(columns, cells[: len(columns)], fillvalue="")
            yield reader.line_number, {name: unescape_formula(text) for name, text in pairs if name}
    except AmbiguousQuoteError as error:
        raise CamuError(f"{path}, line {reader.line_number}: {error}") from error


def _read_json_rows(path: Path, file: TextIO) -> Iterator[tuple[int, Row]]:
    for line_number, line in enumerate(file, 1):
        if line.strip():
            try:
                # Scraped text can contain an unpaired surrogate, which JSON allows and UTF-8 does not.
                row = json.loads(json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace"))
            except ValueError, RecursionError:
                row = None
            if not isinstance(row, dict):
                raise CamuError(f"{path}, line {line_number}: each line must be one JSON object")
            yield line_number, row
