"""Formats output. Users' text is printed literally: no markup is interpreted, and control characters are escaped."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any


def sanitize_text(value: object) -> str:
    text = " ".join(str(value).split())
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode() for character in text
    )


def read_cursor(cursor: Any) -> tuple[list[str], Iterator[Sequence[object]]]:
    batches = iter(lambda: cursor.fetchmany(10_000), [])
    return [column[0] for column in cursor.description or ()], (row for rows in batches for row in rows)


def format_json(value: object) -> str:
    def normalize_value(value: object) -> object:
        if isinstance(value, dict):
            return {str(name): normalize_value(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [normalize_value(item) for item in value]
        if isinstance(value, float | Decimal):
            return float(value) if math.isfinite(value) else None  # JSON has no NaN
        return value

    return json.dumps(normalize_value(value), default=str)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Wrap cells to fit a terminal. In a pipe, print each row on one line."""
    from rich.cells import cell_len

    lines = [[_format_cell(value) for value in row] for row in (headers, *rows)]
    if sys.stdout.isatty():
        from rich import box
        from rich.console import Console
        from rich.table import Column, Table
        from rich.text import Text

        table = Table(*(Column(Text(name), overflow="fold") for name in lines[0]), box=box.SIMPLE_HEAD, pad_edge=False)
        for line in lines[1:]:
            table.add_row(*map(Text, line))
        Console().print(table)
        return
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(text + " " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)).rstrip()
        )


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return str(round(value, 4)) if abs(value) >= 0.001 else f"{value:.2g}"
    return "NULL" if value is None else sanitize_text(value)
