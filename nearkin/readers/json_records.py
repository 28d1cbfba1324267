"""JSON Lines, and JSON files of any length, one record at a time."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial

from nearkin.readers.source import CHUNK_BYTES, MAX_RECORD_BYTES, TOO_LONG, Refusal, Source, listed
from nearkin.schema import events
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event, MissingField

MAX_LINE_BYTES = 1 << 30  # a line over the record limit is passed over, but one this long may have no end
MAX_LEADING_REFUSALS = 1000

_STRING_START = rb'"(?:[^"\\\n]++|\\.)*+'
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%s")*+' % _STRING_START)
_CUT_STRING = re.compile(rb"%s\\?\Z" % _STRING_START)
_SEPARATORS = re.compile(rb"[\s,]*+")
_ARRAY_OF_OBJECTS = re.compile(rb"\s*\[\s*\{")
_SCALAR = re.compile(rb'(?://|#).*|(?:%s"|[^\s,\[\]{}])++|.' % _STRING_START)

Records = Iterable[tuple[int, bytes]]


def read_lines(source: Source) -> Iterator[Event | Refusal]:
    if _ARRAY_OF_OBJECTS.match(source.stream.peek().removeprefix(codecs.BOM_UTF8)):
        return read_values(source)
    return _events(source, _lines(source.stream))


def read_values(source: Source) -> Iterator[Event | Refusal]:
    return _events(source, _Splitter(source.stream).values())


def _events(source: Source, records: Records) -> Iterator[Event | Refusal]:
    """Refusals ahead of the first good record are held back, in case one cause explains the whole file."""
    decode = events.decode if source.mapping.is_native else source.mapping.decode
    held: list[Refusal] = []
    explanations: list[str] = []
    any_good = False
    try:
        for line, record in records:
            try:
                if len(record) > MAX_RECORD_BYTES:
                    raise BadInput(TOO_LONG)
                if source.need_id:
                    event = decode(record)
                else:
                    event = source.mapping.event(events.parse_json(record), source.fallback_id(line))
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


def _explained(error: MissingField, record: bytes) -> str:
    try:
        fields = listed(events.parse_json(record))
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


class _Splitter:
    """Cuts an array, or objects that follow one another, into records by matching brackets.

    It does not parse, so a broken record spoils no other, and each meets the same decoder as a line of JSON Lines.
    """

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        self._buffer = stream.read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
        self._start = 0
        self._line = 1

    def values(self) -> Records:
        in_array = False
        while first := self._next_byte():
            if first == (b"]" if in_array else b"["):
                in_array = not in_array
                self._take(1)
            else:
                yield self._line, self._take(self._nested_size() if first in b"[{" else self._scalar_size())
        if in_array:
            raise BadInput(f"ends at line {self._line} before its array closes: the file is cut short")

    def _next_byte(self) -> bytes:
        while True:
            self._take(self._match(_SEPARATORS, 0))
            if self._start < len(self._buffer) or not self._fill():
                return self._buffer[self._start : self._start + 1]

    def _scalar_size(self) -> int:
        while self._buffer.find(b"\n", self._start) < 0 and len(self._buffer) - self._start < CHUNK_BYTES:
            if not self._fill():
                break
        return self._match(_SCALAR, 0)

    def _nested_size(self) -> int:
        size = depth = 0
        while True:
            size += self._match(_UP_TO_BRACKET, size)
            at = self._start + size
            if at == len(self._buffer) or _CUT_STRING.match(self._buffer, at):
                if not self._fill():
                    raise BadInput(f"the record at line {self._line} never closes; nothing after it was read")
                continue
            # What is here is a bracket, or a stray quote that the decoder will refuse.
            depth += (self._buffer[at] in b"[{") - (self._buffer[at] in b"]}")
            size += 1
            if not depth:
                return size

    def _match(self, pattern: re.Pattern[bytes], offset: int) -> int:
        match = pattern.match(self._buffer, self._start + offset)
        return match.end() - match.start() if match else 0

    def _take(self, size: int) -> bytes:
        taken = self._buffer[self._start : self._start + size]
        self._start += size
        self._line += taken.count(b"\n")
        return taken

    def _fill(self) -> bool:
        kept = self._buffer[self._start :]
        if len(kept) > MAX_RECORD_BYTES:
            raise BadInput(f"{TOO_LONG} at line {self._line}; nothing after it was read")
        # Doubling keeps the rescans of one long string linear.
        more = self._stream.read(max(CHUNK_BYTES, min(len(kept), MAX_RECORD_BYTES + 1 - len(kept))))
        self._buffer, self._start = kept + more, 0
        return bool(more)
