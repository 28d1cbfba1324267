"""The rows of a delimited file, with their line numbers."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from nearkin.readers.source import MAX_RECORD_BYTES, TOO_LONG
from nearkin.schema.errors import BadInput

MAX_LINES_ABOVE_HEADER = 20
_MAX_HEADER_LENGTH = 1 << 20
_DELIMITERS = ",\t;|"


def column_name(cell: str) -> str:
    return cell.strip(" \t\n\xa0\ufeff").lower()


class DelimitedRows:
    """After a quote that never closes, only its own line is refused: those it swallowed are read again."""

    def __init__(self, stream: io.BufferedReader) -> None:
        # The limit is global to the process, and its default is 128 KiB.
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
        self.delimiter = _DELIMITERS[0]
        self._text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
        self._line = 1
        self._unread: deque[str] = deque()
        self._row_lines: list[str] = []
        self._row_length = 0
        self._reread_length = 0

    def find_header(self, wanted: set[str]) -> list[str]:
        """Take the line and delimiter that give the wanted columns, or else the first with several, to show."""
        best = (0, False, -MAX_LINES_ABOVE_HEADER - 2, 0)
        header: list[str] = []
        lines = iter(lambda: self._text.readline(_MAX_HEADER_LENGTH), "")
        for number, line in enumerate(islice(lines, MAX_LINES_ABOVE_HEADER + 1), 1):
            for delimiter in _DELIMITERS:
                with suppress(csv.Error):
                    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                    names = [column_name(cell) for cell in cells]
                    count = sum(map(bool, names))
                    score = (len(wanted.intersection(names)), count > 1, -number, count)
                    if count and score > best:
                        best, header, self.delimiter, self._line = score, names, delimiter, number + 1
            if best[0] == len(wanted):
                break
        else:
            if not header and self._text.read(1):
                raise BadInput(f"no header in the first {MAX_LINES_ABOVE_HEADER + 1} lines")
        return header

    def __iter__(self) -> Iterator[tuple[int, list[str] | BadInput]]:
        reader = csv.reader(iter(self._next_line, None), delimiter=self.delimiter, strict=True, skipinitialspace=True)
        while True:
            self._line += len(self._row_lines)
            self._row_lines, self._row_length = [], 0
            try:
                cells = next(reader, None)
            except csv.Error:
                self._reread_all_but_first()
                reader = csv.reader(iter(self._next_line, None), reader.dialect)
                if self.delimiter != "\t":
                    yield self._line, BadInput('a quote is not closed, or one inside a cell is not doubled ("")')
                    continue
                # Most programs write TSV with no quoting at all, so a text may well begin with a quote.
                cells = self._row_lines[0].removesuffix("\n").split("\t")
            if cells is None:
                return
            if any(cell.strip() for cell in cells):
                yield self._line, cells

    def _next_line(self) -> str | None:
        line = self._unread.popleft() if self._unread else self._text.readline(MAX_RECORD_BYTES + 1)
        if len(line) > MAX_RECORD_BYTES:
            raise BadInput(f"{TOO_LONG} at line {self._line}; nothing after it was read")
        if not line:
            return None
        self._row_lines.append(line)
        self._row_length += len(line)
        if self._row_length > MAX_RECORD_BYTES:
            raise csv.Error
        return line

    def _reread_all_but_first(self) -> None:
        self._reread_length += self._row_length - len(self._row_lines[0])
        if self._reread_length > 4 * MAX_RECORD_BYTES:
            raise BadInput(f"too many unclosed quotes by line {self._line}; nothing after it was read")
        self._unread.extendleft(reversed(self._row_lines[1:]))
        del self._row_lines[1:]
