"""Selects many objects for `camu forget`."""

import os
from collections.abc import Sequence
from pathlib import Path

from camu_lib.sources.directory import list_candidate_uris
from camu_lib.sources.tables import get_cell, get_table_suffix, read_rows
from camu_lib.store.database import fetch_column
from camu_lib.store.database_copy import open_database_copy
from camu_lib.types import CamuError

# An object that two users posted matches either, although only the later one is in its metadata.
MATCH_SQL = """
    SELECT uri FROM (SELECT uri, metadata FROM objects UNION ALL FROM replaced_metadata)
    WHERE metadata ->> $pointer_{index} = $value_{index}
"""


def read_target_file(path: Path) -> list[str]:
    """The file is a URI list, or has one URI or path on each line. A relative path starts at the file's directory."""
    if get_table_suffix(path.name):
        rows = list(read_rows(path, ["uri"]))
        entries = [str(entry) for _, row in rows if (entry := get_cell(row, "uri"))]
        if rows and not entries:
            raise CamuError(f"{path} needs a column named uri")
    else:
        entries = list(filter(None, map(str.strip, path.read_text("utf-8-sig", "surrogateescape").splitlines())))
    return [
        uri
        for entry in entries
        for uri in ([entry] if "://" in entry else list_candidate_uris(str(path.parent / entry)))
    ]


def find_objects(
    home: Path, prefix: str | None, conditions: Sequence[tuple[str, str]], uris: Sequence[str] | None
) -> list[str]:
    """Return the URIs of the scanned objects that satisfy every filter that is given."""
    if prefix and "://" not in prefix:
        prefix = Path(prefix).resolve().as_uri().rstrip("/") + "/" * (prefix.endswith("/") or os.path.isdir(prefix))
    queries = ["SELECT DISTINCT uri FROM objects WHERE starts_with(uri, $prefix)"]
    parameters: dict[str, object] = {"prefix": prefix or ""}
    for index, (name, value) in enumerate(conditions):
        queries.append(MATCH_SQL.format(index=index))
        pointer = "/" + name.strip().lower().replace("~", "~0").replace("/", "~1")
        parameters |= {f"pointer_{index}": pointer, f"value_{index}": value.strip()}
    if uris is not None:
        queries.append("SELECT unnest($uris::VARCHAR[])")
        parameters["uris"] = list(uris)
    with open_database_copy(home) as db:
        return fetch_column(db, " INTERSECT ".join(queries), parameters)
