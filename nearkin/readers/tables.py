"""CSV and TSV: which column is which, and what type a cell has."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from nearkin.readers.delimited import DelimitedRows, column_name
from nearkin.readers.mapping import NO_FIELD, Mapping
from nearkin.readers.source import NOT_UTF8, Refusal, Source, listed
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event

_DELETED = "deleted"
_BOOLEANS = {"true": True, "false": False}
# Past 15 digits, or with a leading zero or plus, it is an identifier and not a quantity.
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})")
_DECIMAL = re.compile(
    rf"(?:{_INTEGER.pattern}|-?[1-9][0-9]{{0,2}}(?P<group>[., \xa0\u202f])[0-9]{{3}}(?:(?P=group)[0-9]{{3}}){{0,3}})"
    r"(?P<point>[.,])[0-9]+(?:[eE][+-][0-9]{1,2})?"
)
_MAYBE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_ROUNDED_ID = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")
_UNDECODED = re.compile("[\udc80-\udcff]")


def read(source: Source) -> Iterator[Event | Refusal]:
    mapping = _by_column_name(source.mapping)
    rows = DelimitedRows(source.stream)
    header = rows.find_header({mapping.id, *mapping.text} if source.need_id else set(mapping.text))
    if not header:
        return
    _check_header(header, mapping, source.need_id)
    used = {"", _DELETED, mapping.id, *mapping.text, mapping.title, mapping.label, mapping.version}
    meta = mapping.meta or tuple((name, name) for name in header if name not in used)
    # Meta is typed here, under keys of its own, because one column may be both a text and a number.
    typed = tuple((key, f" {column}") for key, column in meta)
    # Never the native mapping, to which an empty cell would be a missing text.
    mapping = msgspec.structs.replace(mapping, meta=typed or (("", NO_FIELD),))
    for line, cells in rows:
        try:
            if isinstance(cells, BadInput):
                raise cells
            if column_name(cells[0]) == header[0] and [column_name(cell) for cell in cells] == header:
                continue
            record = _record(header, cells, mapping)
            record |= {f" {column}": _typed(record.get(column), rows.delimiter) for _, column in meta}
            yield mapping.event(record, source.fallback_id(line))
        except BadInput as error:
            yield Refusal(source.at(line), NOT_UTF8 if _undecoded(cells) else str(error))


def _by_column_name(mapping: Mapping) -> Mapping:
    return Mapping(
        id=column_name(mapping.id),
        text=tuple(map(column_name, mapping.text)),
        title=column_name(mapping.title),
        label=column_name(mapping.label),
        version=column_name(mapping.version),
        meta=tuple((key, column_name(column)) for key, column in mapping.meta),
    )


def _check_header(header: list[str], mapping: Mapping, need_id: bool) -> None:
    if _undecoded(header) or "\0" in "".join(header):
        raise BadInput(NOT_UTF8)
    names = [name for name in header if name]
    chosen = [name for name in (mapping.title, mapping.label, mapping.version) if name != NO_FIELD]
    wanted = [mapping.id] * need_id + [*mapping.text, *(column for _, column in mapping.meta)]
    wanted += [name for name in chosen if name not in ("title", "label", "version")]
    if missing := [name for name in wanted if name not in names]:
        raise BadInput(
            f"no column {listed(missing)}; the columns are {listed(names)}: choose with --id-field and --text-field"
        )
    if len(set(names)) < len(names):
        raise BadInput(f"two columns have the same name, among {listed(names)}")


def _record(header: list[str], cells: list[str], mapping: Mapping) -> dict[str, Any]:
    # A cell with no column usually comes of an unquoted delimiter, which has shifted its neighbours.
    if any(cell.strip() for cell in cells[len(header) :]):
        raise BadInput(f"{len(cells)} cells under {len(header)} columns: quote cells that hold the delimiter")
    if any(name in mapping.text for name in header[len(cells) :]):
        raise BadInput(f"{len(cells)} of {len(header)} cells, and the text is among the missing")
    record: dict[str, Any] = dict.fromkeys(header)
    record |= {name: cell.strip() or None for name, cell in zip(header, cells, strict=False)}
    if _ROUNDED_ID.fullmatch(identifier := record.get(mapping.id) or ""):
        raise BadInput(f"the id {identifier:.40} was rounded by a spreadsheet: format its column as text")
    if _DELETED in record:
        record[_DELETED] = _typed(record[_DELETED], ",")
    return record


def _typed(cell: str | None, delimiter: str) -> Any:
    """Semicolons mark a locale with decimal commas, where 1.234 and 1,234 could each mean two things."""
    if cell is None or (_MAYBE_THOUSANDS.fullmatch(cell) and (delimiter == ";" or "," in cell)):
        return cell
    if _INTEGER.fullmatch(cell):
        return int(cell)
    number = _DECIMAL.fullmatch(cell)
    if not number or number["point"] == number["group"] or (number["point"] == "," and delimiter != ";"):
        return _BOOLEANS.get(cell.lower(), cell)
    return float(cell.replace(number["group"] or " ", "").replace(",", "."))


def _undecoded(cells: list[str] | BadInput) -> bool:
    return isinstance(cells, list) and any(map(_UNDECODED.search, cells))
