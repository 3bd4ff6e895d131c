"""Splits CSV and TSV text into cells.

Spreadsheets quote a cell and double its quotation marks. Many other programs write TSV with no quoting at all, where
`csv.reader` would merge the rows between two stray quotation marks.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator

MAX_CELL_LENGTH = 2**24
QUOTED_TEXT_PATTERN = re.compile(r'(?:[^"]++|"")*+')
OBJECT_NAME_PATTERN = re.compile(r"\w+://\S+|[^\s,;]+\.(?:jpe?g|png|gif|webp|avif|heic|mp4|webm)\b", re.IGNORECASE)


class AmbiguousQuoteError(ValueError):
    pass


class RecordReader:
    def __init__(self, lines: Iterable[str], separator: str) -> None:
        self.separator = separator
        self.line_number = 0  # of the first line of the last record
        self._lines, self._lookahead = iter(lines), deque[str]()
        self._consumed_count = self._column_count = 0

    def __iter__(self) -> Iterator[list[str]]:
        """Skip blank records. The first record sets the number of columns."""
        while (line := self._lookahead.popleft() if self._lookahead else next(self._lines, None)) is not None:
            self.line_number = self._consumed_count = self._consumed_count + 1
            cells = self._split_record(line) if '"' in line else line.rstrip("\r\n").split(self.separator)
            if any(map(str.strip, cells)):
                self._column_count = self._column_count or len(cells)
                yield cells

    def _split_record(self, text: str) -> list[str]:
        cells: list[str] = []
        while True:
            quoted = self._read_quoted_cell(text, len(cells)) if text.startswith('"') else None
            cell, separator, text = quoted or text.partition(self.separator)
            cells.append(cell if quoted or separator else cell.rstrip("\r\n"))
            if not separator:
                return cells

    def _read_quoted_cell(self, text: str, column_index: int) -> tuple[str, str, str] | None:
        """Return the cell, its separator and the remaining text, or None if its first quotation mark is literal."""
        lines, length = [text[1:]], 0
        while (end := QUOTED_TEXT_PATTERN.match(lines[-1]).end()) == len(lines[-1]):  # type: ignore[union-attr]
            length += end
            if length > MAX_CELL_LENGTH or (line := self._peek_line(len(lines) - 1)) is None:
                if self.separator == "\t":
                    return None
                raise AmbiguousQuoteError("a quotation mark opens a cell, and none closes it")
            lines.append(line)
        padding, separator, remainder = lines[-1][end + 1 :].partition(self.separator)
        if padding.strip() or (len(lines) > 1 and self._are_rows(lines, column_index)):
            return None
        for _ in lines[1:]:
            self._lookahead.popleft()
            self._consumed_count += 1
        return "".join([*lines[:-1], lines[-1][:end]]).replace('""', '"'), separator, remainder

    def _peek_line(self, index: int) -> str | None:
        if index == len(self._lookahead) and (line := next(self._lines, None)) is not None:
            self._lookahead.append(line)
        return self._lookahead[index] if index < len(self._lookahead) else None

    def _are_rows(self, lines: list[str], column_index: int) -> bool:
        """Whether the lines of an apparent multi-line cell are separate rows."""
        separator_count = self._column_count - 1
        if lines[0].count(self.separator) + column_index != separator_count:
            return False
        later_lines = [line for line in lines[1:] if line.strip()]
        rows = [line for line in later_lines if line.count(self.separator) == separator_count]
        if self.separator == "\t" and len(rows) == len(later_lines):
            return True
        if rows if self.separator == "\t" else any(map(OBJECT_NAME_PATTERN.match, rows)):
            raise AmbiguousQuoteError(
                f"a quotation mark opens a cell that would include the next {len(lines) - 1} lines, some of which look "
                "like rows; quote the cell and double its quotation marks, or use JSON Lines"
            )
        return False
