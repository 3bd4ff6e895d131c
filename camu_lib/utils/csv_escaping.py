"""Escapes CSV cells that a spreadsheet would evaluate as formulas."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

# Text that already starts with the escape character gets another, so that every text round-trips.
FORMULA_PATTERN = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA_PATTERN.match(value) else value


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA_PATTERN.match(text) else text


def write_csv(file: TextIO, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Text is always quoted, because a spreadsheet in another locale splits cells at an unquoted semicolon.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    csv.writer(file, lineterminator="\n").writerow(map(escape_formula, headers))
    writer.writerows(map(escape_formula, row) for row in rows)
