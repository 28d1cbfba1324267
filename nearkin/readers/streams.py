"""A file's bytes on their way to a reader: counted, unzipped and turned into UTF-8."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from nearkin.readers.source import CHUNK_BYTES, NOT_UTF8
from nearkin.schema.errors import BadInput

MAX_FILE_BYTES = 512 << 20
_GZIP_MAGIC = b"\x1f\x8b"


class Counted(io.RawIOBase):
    """Counts what is read, and leaves the stream beneath it open."""

    def __init__(self, stream: Any, on_bytes: Callable[[int], None] | None = None) -> None:
        self._stream = stream
        self._on_bytes = on_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto1(buffer)
        if self._on_bytes and size:
            self._on_bytes(size)
        return size


class _Recoded:
    """UTF-8 behind one byte-order mark, which outranks any charset that HTML declares."""

    def __init__(self, stream: io.BufferedReader, encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding, newline="")
        self._ready = io.BytesIO(("\ufeff" + self._more().removeprefix("\ufeff")).encode(errors="surrogatepass"))

    def readinto1(self, buffer: Any) -> int:
        if size := self._ready.readinto(buffer):
            return size
        self._ready = io.BytesIO(self._more().encode(errors="surrogatepass"))
        return self._ready.readinto(buffer)

    def _more(self) -> str:
        try:
            return self._text.read(CHUNK_BYTES)
        except UnicodeError:
            raise BadInput(f"not valid {self._text.encoding}: give another --encoding") from None


def check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, ValueError):
        raise BadInput(f"--encoding {encoding!r:.40} is unknown: try utf-8, cp1252, utf-16 or shift_jis") from None


def unzipped(raw: io.RawIOBase) -> io.BufferedReader:
    """Go by content: standard input has no name, and browsers unpack a download but keep its `.gz`."""
    stream: io.BufferedReader = io.BufferedReader(raw, CHUNK_BYTES)
    if stream.peek().startswith(_GZIP_MAGIC):
        return io.BufferedReader(Counted(gzip.GzipFile(fileobj=stream)), CHUNK_BYTES)
    return stream


def as_text(raw: io.RawIOBase, encoding: str | None) -> io.BufferedReader:
    stream = unzipped(raw)
    return io.BufferedReader(Counted(_Recoded(stream, encoding)), CHUNK_BYTES) if encoding else stream


def check_text(file: io.BufferedReader, encoding: str | None) -> None:
    """Read a file through and go back, so that none of it is added under the wrong encoding."""
    start, good = file.tell(), 0
    stream, decoder = as_text(Counted(file), encoding), codecs.getincrementaldecoder("utf-8")()
    refuse_utf16(stream.peek())
    try:
        with suppress(OSError, EOFError, zlib.error):  # the reader meets these too, after the records that are whole
            while chunk := stream.read1(CHUNK_BYTES):
                if not chunk.isascii() or decoder.getstate()[0]:
                    decoder.decode(chunk)
                good += 1
            decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        file.seek(start)  # counting lines is slower than checking them, so it waits for a fault
        stream = as_text(Counted(file), encoding)
        stream.peek()
        lines = sum(stream.read1(CHUNK_BYTES).count(b"\n") for _ in range(good))
        lines += 1 + error.object.count(b"\n", 0, error.start)
        raise BadInput(f"nothing was read, as line {lines} is {NOT_UTF8}") from None
    file.seek(start)


def refuse_utf16(start: bytes) -> None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput("the file is UTF-16: give --encoding utf-16, or save it as UTF-8")


def whole(stream: io.BufferedReader, limit: int) -> io.BytesIO:
    held = io.BytesIO()
    while chunk := stream.read(CHUNK_BYTES):
        held.write(chunk)
        _check_size(held.tell(), limit)
    held.seek(0)
    return held


def seekable(file: io.BufferedReader) -> io.BufferedReader:
    """A PDF or an archive is read in place, so its pictures cost no memory, unless it is gzipped or a pipe."""
    if not file.seekable() or file.peek().startswith(_GZIP_MAGIC):
        return io.BufferedReader(whole(unzipped(Counted(file)), MAX_FILE_BYTES))  # type: ignore[type-var]
    _check_size(file.seek(0, io.SEEK_END), MAX_FILE_BYTES)
    file.seek(0)
    return file


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise BadInput(f"over the limit of {limit >> 20} MiB for this type of file")
