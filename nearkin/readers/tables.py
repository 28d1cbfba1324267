"""The rows of a table as events: which column is which."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from nearkin.readers import dates
from nearkin.readers.cells import MISSING, typed
from nearkin.readers.delimited import DelimitedRows
from nearkin.readers.header import Row, column_name
from nearkin.readers.mapping import NO_FIELD, Mapping
from nearkin.readers.source import MAX_VALUES, NOT_UTF8, Item, Note, Refusal, Source, is_deleted, listed, with_hint
from nearkin.schema import events
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event

MAX_COLUMNS = 16_384  # as in Excel
_DELETED = "deleted"
_VERSION_AS_TEXT = Mapping(version="at")  # unlike an event, a mapping reads digits and times
_WHOLE = re.compile(r"(-?[0-9]{1,15})(?:[.,]0)?")
_ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]+")
_UNDECODED = re.compile("[\udc80-\udcff]")
_SAMPLE_ROWS, _SAMPLE_LENGTH = 1000, 1 << 22


def read(source: Source) -> Iterator[Item]:
    """CSV and TSV."""
    table, rows = Table(source, Counter()), DelimitedRows(source.stream)
    if header := rows.find_header(table.wanted, table.mapping.id):
        table.check(header)
        yield from table.events(header, iter(rows), rows.delimiter)


class Table:
    """`repeats` counts the equal rows of a file without ids, over all its tables."""

    def __init__(self, source: Source, repeats: Counter[int]) -> None:
        self._source, given = source, source.mapping
        self.mapping = Mapping(
            id=column_name(given.id),
            text=tuple(map(column_name, given.text)),
            title=column_name(given.title),
            label=column_name(given.label),
            version=column_name(given.version),
            meta=tuple((key, column_name(column)) for key, column in given.meta),
        )
        self.wanted = {self.mapping.id, *self.mapping.text} if source.need_id else set(self.mapping.text)
        self._repeats = repeats

    def check(self, header: list[str]) -> None:
        mapping, names = self.mapping, [name for name in header if name]
        if _undecoded(header) or "\0" in "".join(header):
            raise BadInput(NOT_UTF8)
        if len(header) > MAX_COLUMNS:
            raise BadInput(f"{len(header):,} columns are over the limit of {MAX_COLUMNS:,}")
        chosen = [mapping.id] * self._source.need_id + [mapping.title, mapping.label, mapping.version]
        wanted = [name for name in chosen if name not in ("id", "title", "label", "version")]
        wanted += [*mapping.text, *(column for _, column in mapping.meta)]
        if missing := [name for name in wanted if name not in (*names, NO_FIELD)]:
            raise BadInput(
                f"no column {listed(missing)}; the columns are {listed(names)}: choose with --id-field and --text-field"
            )
        if len(set(names)) < len(names):
            raise BadInput(f"two columns have the same name, among {listed(names)}")

    def events(self, header: list[str], rows: Iterator[Row], delimiter: str) -> Iterator[Item]:
        source, mapping = self._source, self.mapping
        used = {"", _DELETED, mapping.id, *mapping.text, mapping.title, mapping.label, mapping.version}
        meta = mapping.meta or tuple((name, name) for name in header if name not in used)
        if makes_ids := source.need_id and mapping.id not in header:
            yield Note(source.name, "no id column (--id-field names one), so ids are made from each title and text")
        sample, rows = _sampled(rows)
        codes = {
            name: _all_whole(_column(sample, header.index(name)))
            for name in (mapping.id, mapping.label, mapping.version)
            if name in header
        }
        day_first, kept = dict[str, bool](), {name for _, name in meta}
        for number, name in enumerate(header):
            if name in kept and len(orders := dates.orders(_column(sample, number))) == 1:
                day_first[name] = orders.pop()
            elif name in kept and orders:
                reason = "could be day or month first, so they stay text: write them as 2026-03-01 to filter by range"
                yield Note(source.name, f"the dates under {name!r:.40} {reason}")
        for line, cells in rows:
            try:
                if isinstance(cells, BadInput):
                    raise cells
                if column_name(cells[0]) == header[0] and [column_name(cell) for cell in cells] == header:
                    continue
                record = _record(header, cells, mapping, codes)
                identifier = self._made_id(record) if makes_ids else record.get(mapping.id) or source.fallback_id(line)
                found = ((key, typed(record.get(name), delimiter, day_first.get(name))) for key, name in meta)
                values = {key: value for key, value in found if value is not None}
                yield self._event(identifier, record, _unpacked(values) if "meta" in values else values)
            except BadInput as error:
                yield Refusal(source.at(line), NOT_UTF8 if _undecoded(cells) else with_hint(error))

    def _event(self, identifier: str | None, record: dict[str, Any], meta: dict[str, Any]) -> Event:
        mapping = self.mapping
        if identifier is None:
            raise BadInput(f"no `{mapping.id}`")
        fields = {"id": identifier, "deleted": record.get(_DELETED), "meta": meta or None}
        fields["text"] = "\n\n".join(filter(None, map(record.get, mapping.text)))
        fields["title"], fields["label"] = record.get(mapping.title), record.get(mapping.label)
        version = record.get(mapping.version)
        return _VERSION_AS_TEXT.event(fields | {"at": version}) if version else events.from_record(fields)

    def _made_id(self, record: dict[str, Any]) -> str:
        """The same when rows are sorted, added or removed, or their other cells change. Equal rows are numbered."""
        words = "\0".join(record.get(name) or "" for name in (self.mapping.title, *self.mapping.text))
        if record.get(_DELETED) and not words.strip("\0"):
            raise BadInput("a deleted row has no id, title or text to find its document by")
        digest = hashlib.blake2b(words.encode(errors="surrogatepass"), digest_size=8).hexdigest()
        self._repeats[key := int(digest, 16)] += 1
        return f"{self._source.id}#{digest}" + (f"-{count}" if (count := self._repeats[key]) > 1 else "")


def _sampled(rows: Iterator[Row]) -> tuple[list[list[str]], Iterator[Row]]:
    """The first rows' cells, and all the rows. A fault among the first is raised in its turn."""
    first: list[Row] = []
    length = 0
    try:
        while len(first) < _SAMPLE_ROWS and length < _SAMPLE_LENGTH and (row := next(rows, None)):
            first.append(row)
            length += sum(map(len, row[1])) + len(row[1]) if isinstance(row[1], list) else 0
    except Exception as error:
        rows = _raising(error)
    return [cells for _, cells in first if isinstance(cells, list)], chain(first, rows)


def _raising(error: Exception) -> Iterator[Row]:
    yield from ()
    raise error


def _column(sample: list[list[str]], number: int) -> set[str]:
    return {row[number].strip() for row in sample if number < len(row)}


def _all_whole(cells: Iterable[str]) -> bool:
    """pandas writes 1.0 in a column of integers that has a gap. Beside a 1.1, though, it is the number of a section."""
    return not any(
        cell[:1].isdigit() and "." in cell and not (_WHOLE.fullmatch(cell) or _ROUNDED_ID.fullmatch(cell))
        for cell in cells
    )


def _record(header: list[str], cells: list[str], mapping: Mapping, codes: dict[str, bool]) -> dict[str, Any]:
    # A cell with no column usually comes of an unquoted delimiter, which has shifted its neighbours.
    if len(cells) > len(header) and any(cell.strip() for cell in cells[len(header) :]):
        raise BadInput(f"{len(cells)} cells under {len(header)} columns: quote cells that hold the delimiter")
    if len(cells) < len(header) and any(name in mapping.text for name in header[len(cells) :]):
        raise BadInput(f"{len(cells)} of {len(header)} cells, and the text is among the missing")
    record: dict[str, Any] = {name: cell.strip() or None for name, cell in zip(header, cells, strict=False)}
    for name, whole in codes.items():
        if (cell := record.get(name)) in MISSING:
            record[name] = None
        elif whole and cell and cell.endswith((".0", ",0")) and (number := _WHOLE.fullmatch(cell)):
            record[name] = number[1]
    if _ROUNDED_ID.fullmatch(identifier := record.get(mapping.id) or ""):
        raise BadInput(f"the id {identifier:.40} was rounded to a float: format its column as text")
    record.pop(NO_FIELD, None)
    if mark := record.get(_DELETED) or record.get("__deleted"):  # the second is Debezium's
        record[_DELETED] = mark not in MISSING and is_deleted(mark)
    return record


def _unpacked(meta: dict[str, Any]) -> dict[str, Any]:
    """A column named `meta` that holds JSON objects, as a database exports them, gives its keys."""
    if isinstance(cell := meta["meta"], str) and cell.startswith("{") and len(cell) < MAX_VALUES:
        with suppress(BadInput, UnicodeEncodeError):
            return events.parse_json(cell.encode()) | {key: value for key, value in meta.items() if key != "meta"}
    return meta


def _undecoded(cells: list[str] | BadInput) -> bool:
    return isinstance(cells, list) and any(map(_UNDECODED.search, cells))
