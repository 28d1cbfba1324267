"""What every reader shares: an opened input, its limits, and the ways to turn something down."""

import codecs
import gzip
import io
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import msgspec

from nearkin.readers.mapping import Mapping
from nearkin.schema.errors import BadInput

MAX_RECORD_BYTES = 64 << 20  # the longest text fits even when JSON escapes triple it
CHUNK_BYTES = 1 << 18
NOT_UTF8 = "not valid UTF-8: save the file as UTF-8"
TOO_LONG = f"a record is over the limit of {MAX_RECORD_BYTES >> 20} MiB"
_GZIP_MAGIC = b"\x1f\x8b"


class Refusal(msgspec.Struct, frozen=True):
    """A record or file that should have gone in and could not. `source` is `PATH` or `PATH:LINE`."""

    source: str
    reason: str


class Skipped(msgspec.Struct, frozen=True):
    """Something in a folder that is not a document. It is worth a mention, and is no failure."""

    source: str
    reason: str


class Source(msgspec.Struct, frozen=True):
    """A file of records. Its reader yields a `Refusal` for one record, and raises `BadInput` to give up the rest."""

    name: str
    stream: io.BufferedReader
    mapping: Mapping
    need_id: bool

    def at(self, line: int) -> str:
        return f"{self.name}:{line}"

    def fallback_id(self, line: int) -> str | None:
        return None if self.need_id else self.at(line)


class Counted(io.RawIOBase):
    """Counts what is read, and leaves the stream beneath it open."""

    def __init__(self, stream: Any, on_bytes: Callable[[int], None] | None = None) -> None:
        self._stream = stream
        self._on_bytes = on_bytes
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto1(buffer)
        self.count += size
        if self._on_bytes and size:
            self._on_bytes(size)
        return size


def unzipped(raw: io.RawIOBase) -> io.BufferedReader:
    """Go by content: standard input has no name, and browsers unpack a download but keep its `.gz`."""
    stream: io.BufferedReader = io.BufferedReader(raw, CHUNK_BYTES)
    if stream.peek().startswith(_GZIP_MAGIC):
        return io.BufferedReader(Counted(gzip.GzipFile(fileobj=stream)), CHUNK_BYTES)
    return stream


def refuse_utf16(start: bytes) -> None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput("the file is UTF-16: save it as UTF-8")


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"{name!r:.40}" for name in islice(names, 30)) or "none"
