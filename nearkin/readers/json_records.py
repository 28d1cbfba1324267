"""JSON Lines, and JSON files of any length, one record at a time."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial

from nearkin.readers.json_fields import Fields, parse
from nearkin.readers.json_splitter import Splitter
from nearkin.readers.source import CHUNK_BYTES, MAX_RECORD_BYTES, TOO_LONG, Item, Note, Refusal, Source, listed
from nearkin.schema.errors import BadInput
from nearkin.schema.events import MissingField

MAX_LINE_BYTES = 1 << 30  # a line over the record limit is passed over, but one this long may have no end
MAX_LEADING_REFUSALS = 1000

_ARRAY_OF_OBJECTS = re.compile(rb"\s*\[\s*\{")

Records = Iterable[tuple[int, bytes]]


def read_lines(source: Source) -> Iterator[Item]:
    if _ARRAY_OF_OBJECTS.match(source.stream.peek().removeprefix(codecs.BOM_UTF8)):
        return read_values(source)
    return _events(source, _lines(source.stream))


def read_values(source: Source) -> Iterator[Item]:
    return _events(source, Splitter(source.stream).values())


def _events(source: Source, records: Records) -> Iterator[Item]:
    """Refusals ahead of the first good record are held back, in case one cause explains the whole file."""
    fields = Fields(source)
    held: list[Refusal] = []
    explanations: list[str] = []
    any_good = False
    try:
        for line, record in records:
            try:
                if len(record) > MAX_RECORD_BYTES:
                    raise BadInput(TOO_LONG)
                event = fields.event(record, line)
            except BadInput as error:
                if any_good:
                    yield Refusal(source.at(line), str(error))
                    continue
                held.append(Refusal(source.at(line), str(error)))
                if isinstance(error, MissingField):
                    explanations.append(explanations[0] if explanations else _explained(error, record))
                if len(held) == MAX_LEADING_REFUSALS:
                    cause = explanations[0] if explanations else held[0].reason
                    yield Refusal(source.name, f"none of the first {len(held):,} records can be read: {cause}")
                    return
                continue
            if not any_good:
                any_good = True
                yield from held
                held.clear()
            yield event
    except Exception:
        yield from held
        raise
    if held and len(explanations) == len(held):
        yield Refusal(held[0].source if len(held) == 1 else source.name, explanations[0])
    else:
        yield from held
    if fields.left_out:
        yield Note(
            source.name, f"fields beside `meta` are left out, and no filter sees them: {listed(fields.left_out)}"
        )


def _explained(error: MissingField, record: bytes) -> str:
    try:
        fields = listed(parse(record))
    except BadInput:
        return str(error)
    return f"{error}; the fields are {fields}: choose with --id-field and --text-field"


def _lines(stream: io.BufferedReader) -> Records:
    for number, line in enumerate(iter(partial(stream.readline, MAX_RECORD_BYTES + 1), b""), 1):
        if len(line) > MAX_RECORD_BYTES:
            size, rest = len(line), line
            while rest and not rest.endswith(b"\n"):
                size += len(rest := stream.readline(CHUNK_BYTES))
                if size > MAX_LINE_BYTES:
                    raise BadInput(f"line {number} runs past {MAX_LINE_BYTES >> 20:,} MiB; nothing after it was read")
        else:
            # On every line, since files get joined with `cat`.
            line = line.removeprefix(codecs.BOM_UTF8)
        if line and not line.isspace():
            yield number, line
