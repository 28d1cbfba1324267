"""The rows of a delimited file, with their line numbers."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from nearkin.readers.header import MAX_LINES_ABOVE_HEADER, NO_HEADER, Row, find_header
from nearkin.readers.source import MAX_RECORD_BYTES, MAX_VALUES, TOO_LONG
from nearkin.schema.errors import BadInput

_MAX_HEADER_LENGTH = 1 << 20
_MAX_HEADER_LINES = 50
_DELIMITERS = ",\t;|"
_PROSE = re.compile(r"[,;|](?: |(?<=\d,)(?=\d{3}\b(?!,)))")  # where a delimiter is more likely punctuation
_DIGIT = re.compile("[0-9]")
_LINES_JUDGED = 100


class _TooManyCells(csv.Error):
    pass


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
        self._row_length = self._row_cells = 0
        self._reread_length = 0
        self._columns, self._spaced, self._quotes_rightly = 0, False, False
        self._id_column: int | None = None

    def find_header(self, wanted: set[str], id_name: str) -> list[str]:
        """It also settles the delimiter."""
        header, place = find_header(self._readings(), wanted)
        if not place:
            if len(self._unread) > MAX_LINES_ABOVE_HEADER and self._text.read(1):
                raise BadInput(NO_HEADER)
            return []
        self.delimiter, end = place
        last = [self._unread.popleft() for _ in range(end)][-1]
        self._line, self._spaced = end + 1, f"{self.delimiter} " in last
        self._columns, self._id_column = len(header), header.index(id_name) if id_name in header else None
        return header

    def _readings(self) -> Iterator[tuple[int, list[str], tuple[str, int]]]:
        for start in range(MAX_LINES_ABOVE_HEADER + 1):
            for delimiter in _DELIMITERS:
                reader = csv.reader(self._ahead(start), delimiter=delimiter, skipinitialspace=True)
                with suppress(csv.Error):
                    cells = next(reader, [])
                    if reader.line_num > 1:  # a name may hold a line break, but a stray quote must not take rows
                        next(csv.reader(self._ahead(start), reader.dialect, strict=True))
                    yield start, cells, (delimiter, start + reader.line_num)

    def _ahead(self, start: int) -> Iterator[str]:
        """Lines that stay unread."""
        for number in range(start, start + _MAX_HEADER_LINES):
            if number >= len(self._unread):
                if sum(map(len, self._unread)) > _MAX_HEADER_LENGTH:
                    return
                if not (line := self._text.readline(MAX_RECORD_BYTES + 1)):
                    return
                self._unread.append(line)
            if len(self._unread[number]) > _MAX_HEADER_LENGTH:
                return
            yield self._unread[number]

    def __iter__(self) -> Iterator[Row]:
        reader = csv.reader(iter(self._next_line, None), delimiter=self.delimiter, strict=True, skipinitialspace=True)
        while True:
            self._line += len(self._row_lines)
            self._row_lines, self._row_length, self._row_cells = [], 0, 0
            try:
                cells = next(reader, None)
            except csv.Error as error:
                self._reread_all_but_first()
                reader = csv.reader(iter(self._next_line, None), reader.dialect)
                if isinstance(error, _TooManyCells):
                    yield self._line, BadInput(f"a row is over the limit of {MAX_VALUES:,} delimiters")
                    continue
                if self.delimiter != "\t":
                    yield self._line, BadInput('a quote is not closed, or one inside a cell is not doubled ("")')
                    continue
                # Most programs write TSV with no quoting at all, so a text may well begin with a quote.
                cells = self._row_lines[0].removesuffix("\n").split("\t")
            if cells is None:
                return
            if len(self._row_lines) > 1 and self._holds_rows(cells):
                # Reading them as rows would let a stranger's text, rightly quoted, write any row.
                last = self._line + len(self._row_lines) - 1
                reason = f"the quote from here to line {last} holds what look like rows, and none was read"
                yield self._line, BadInput(f'{reason}: put a cell that holds quotes in quotes, and double its own ("")')
            elif any(map(str.strip, cells)):
                yield self._line, cells

    def _holds_rows(self, cells: list[str]) -> bool:
        """Whether a quoted cell's last line, and half of those after its first, have the cells and the id of a row."""
        if self._columns < 2 or (self._quotes_rightly and self._id_column is None):
            return False  # without ids prose passes for a row too easily, so a file's earlier cells count for more
        if self._like_row(self._row_lines[-1], cells):
            judged = [line for line in self._row_lines[1:_LINES_JUDGED] if not line.isspace()]
            if 2 * sum(self._like_row(line, cells) for line in judged) >= len(judged):
                return True
        self._quotes_rightly = True
        return False

    def _like_row(self, line: str, model: list[str]) -> bool:
        if self._id_column == 0 and _shape(line.partition(self.delimiter)[0]) != _shape(model[0]):
            return False  # which spares most prose the search below
        cells = (line if self._spaced else _PROSE.sub(" ", line)).split(self.delimiter, self._columns)
        if len(cells) < self._columns or cells[0].endswith('"'):
            return False
        if self._id_column is None or self._id_column >= len(model):
            return len(cells) == self._columns and bool(cells[0].strip())
        return _shape(cells[self._id_column]) == _shape(model[self._id_column])

    def _next_line(self) -> str | None:
        line = self._unread.popleft() if self._unread else self._text.readline(MAX_RECORD_BYTES + 1)
        if len(line) > MAX_RECORD_BYTES:
            raise BadInput(f"{TOO_LONG} at line {self._line}; nothing after it was read")
        if not line:
            return None
        self._row_lines.append(line)
        self._row_length += len(line)
        if self._row_length > MAX_VALUES:
            self._row_cells += line.count(self.delimiter) + 1
            if self._row_cells > MAX_VALUES or self._row_length > MAX_RECORD_BYTES:
                raise _TooManyCells if len(self._row_lines) == 1 else csv.Error
        return line

    def _reread_all_but_first(self) -> None:
        self._reread_length += self._row_length - len(self._row_lines[0])
        if self._reread_length > 4 * MAX_RECORD_BYTES:
            raise BadInput(f"too many unclosed quotes by line {self._line}; nothing after it was read")
        self._unread.extendleft(reversed(self._row_lines[1:]))
        del self._row_lines[1:]


def _shape(identifier: str) -> tuple[bool, ...]:
    identifier = identifier.strip()
    return not identifier, identifier.isdigit(), bool(_DIGIT.search(identifier, 0, 100)), " " in identifier
