"""The sheets of an Excel workbook, each read as the CSV that it would be saved as."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, time
from itertools import chain, islice
from typing import Any

import msgspec

from nearkin.readers.header import MAX_LINES_ABOVE_HEADER, find_header
from nearkin.readers.source import Item, Refusal, Skipped, Source, library_errors, refuse_ole
from nearkin.readers.tables import Table
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event

_EXACT_NUMBERS = 1e15  # Excel keeps 15 digits


def read(source: Source) -> Iterator[Item]:
    """A sheet without the text's column, such as notes or a summary, is refused only if all are."""
    refuse_ole(source.stream, "XLSX")
    unfit: list[Refusal] = []
    sheet_of: dict[str, str] = {}
    repeats: Counter[int] = Counter()
    any_fit = False
    with library_errors(".xlsx"):
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

        workbook = CalamineWorkbook.from_filelike(source.stream)
        sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        for sheet in sheets:
            name = f"{source.name}[{sheet.name}]" if len(sheets) > 1 else source.name
            if sheet.visible != SheetVisibleEnum.Visible:
                yield Skipped(name, "a hidden sheet")
                continue
            table = Table(msgspec.structs.replace(source, name=name), repeats)
            rows = _rows(workbook.get_sheet_by_name(sheet.name))
            first = list(islice(rows, MAX_LINES_ABOVE_HEADER + 1))
            header, end = find_header(((line, cells, at) for at, (line, cells) in enumerate(first, 1)), table.wanted)
            if not header:
                continue
            try:
                table.check(header)
            except BadInput as error:
                if set(table.mapping.text).isdisjoint(header):
                    unfit.append(Refusal(name, str(error)))
                else:
                    yield Refusal(name, str(error))
                continue
            any_fit = True
            for item in table.events(header, chain(first[end:], rows), ","):
                # Sheets often number their rows alike, and the later would replace the earlier.
                if (
                    len(sheets) > 1
                    and isinstance(item, Event)
                    and (other := sheet_of.setdefault(item.id, name)) != name
                ):
                    item = Refusal(name, f"the id {item.id!r:.80} is taken by {other}")
                yield item
    yield from (Skipped(refusal.source, refusal.reason) if any_fit else refusal for refusal in unfit)


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """A cell that is merged down over several rows is in each of them."""
    if not sheet.start:
        return
    merged = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        merged[top].append((left - sheet.start[1], bottom))
    carried: dict[int, tuple[str, int]] = {}
    for number, row in enumerate(sheet.iter_rows(preserve_errors=True)):
        cells = [cell if type(cell) is str else _spelt(cell) for cell in row]
        filled = any(map(str.strip, cells))
        carried = {column: (cell, last) for column, (cell, last) in carried.items() if number <= last}
        for column, (cell, _) in carried.items():
            cells[column] = cell
        carried |= {
            column: (cells[column], last) for column, last in merged.get(number, ()) if 0 <= column < len(cells)
        }
        if filled:
            yield number + 1, cells


def _spelt(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.14E}" if abs(cell) >= _EXACT_NUMBERS else f"{cell:.15g}"
    return cell.isoformat() if isinstance(cell, date | time) else str(getattr(cell, "value", cell))
