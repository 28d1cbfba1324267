"""Which of a table's first lines is its header."""

from collections.abc import Iterable
from typing import TypeVar

from nearkin.schema.errors import BadInput

MAX_LINES_ABOVE_HEADER = 20
NO_HEADER = f"no header in the first {MAX_LINES_ABOVE_HEADER + 1} lines"

T = TypeVar("T")
Row = tuple[int, list[str] | BadInput]


def column_name(cell: str) -> str:
    return cell.strip(" \t\r\n\xa0\ufeff").replace("\r", "").replace("\n", " ").lower()


def find_header(readings: Iterable[tuple[int, list[str], T]], wanted: set[str]) -> tuple[list[str], T | None]:
    """Take the first reading with the most wanted columns, or else the first with several, to show."""
    best: tuple[int, bool, int, int] | None = None
    header, place = [], None
    for line, cells, where in readings:
        if best and best[0] == len(wanted) and line > -best[2]:
            break
        names = [column_name(cell) for cell in cells]
        count = sum(map(bool, names))
        score = (len(wanted.intersection(names)), count > 1, -line, count)
        if count and (best is None or score > best):
            best, header, place = score, names, where
    return header, place
