"""Kafka's record batches, unpacked a piece at a time. The layout is at https://kafka.apache.org/documentation/#record.

kafka-python unpacks a batch whole, however large it comes out, and builds two objects for every record, which takes
longer than encoding its text.
"""

import gzip
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from io import BytesIO
from typing import Any

import lz4.frame  # type: ignore[import-untyped]
import snappy  # type: ignore[import-untyped]
import zstandard
from kafka import KafkaConsumer, errors
from kafka.record.util import calc_crc32c, decode_varint

from nearkin.schema.errors import BadInput
from nearkin.schema.events import MAX_TEXT_BYTES

# The longest text with every byte escaped as \u0000, and room for the rest.
MAX_RECORD_BYTES = 6 * MAX_TEXT_BYTES + (4 << 20)
MAX_HEADER_BYTES = 1 << 20
PATIENCE_SECONDS = 30
# In a key, what follows this byte is no part of the id. UTF-8 never has it.
KEY_END = b"\xff"

_HEADER = struct.Struct(">qiibIhiqqqhii")
_CHECKED_FROM = 21
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_CHUNK_BYTES = 1 << 20
_START_BYTES = 2 << 10  # a record's numbers, and any key that is an id

Headers = Mapping[bytes, bytes | None]
# Offset, timestamp, key, value and headers. In place of a value that cannot be had stands the reason.
Message = tuple[int, int, bytes | None, bytes | BadInput | None, Headers]


class Damaged(BadInput):
    """A batch cannot be read, or not to its end."""


class Batch:
    """`offset` is the last one that it covers. `start` is where its reader was, which may be inside it."""

    def __init__(self, data: bytes | memoryview, start: int) -> None:
        header = _HEADER.unpack_from(data)
        self._data, self._start = memoryview(data), start
        self._base, _, self.leader_epoch, _, checksum, self._flags, delta, *self._times = header[:9]
        self.producer, self._count = header[9], header[12]
        self._sound = checksum == calc_crc32c(self._data[_CHECKED_FROM:])
        # A damaged length could pass over sound batches, so it counts only if the number of records agrees.
        self.offset = max(self._base + delta * (self._sound or delta == self._count - 1), start)
        self.transactional = self._sound and bool(self._flags & _TRANSACTIONAL)
        self.control = self._sound and bool(self._flags & _CONTROL)

    def __iter__(self) -> Iterator[Message]:
        """It never raises, and holds no more than one record and a chunk. Damage ends it with one `Damaged`."""
        reached = max(self._base, self._start)
        try:
            if not self._sound:
                raise ValueError("its checksum is wrong")
            read = _OPENERS[self._flags & _CODEC](self._data[_HEADER.size :])
            for message in self._records(read):
                if message[0] >= reached:
                    reached = message[0] + 1
                    yield message
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own
            if reached <= self.offset:
                reason = f"Kafka's batch of offsets {reached} to {self.offset} is damaged: {error!s:.200}"
                yield self.offset, self._times[1], None, Damaged(reason), {}

    def _records(self, read: Callable[[int], bytes]) -> Iterator[Message]:
        base, last, previous, (base_time, latest) = self._base, self.offset, self._base - 1, self._times
        appended_at = latest if self._flags & _APPEND_TIME else 0
        data, end = b"", 0
        for _ in range(self._count):
            if len(data) - end < _START_BYTES:
                data, end = data[end:] + read(_CHUNK_BYTES), 0
            size, at = _varint(data, end)
            end = at + size
            time, at = _varint(data, at + 1)
            offset, at = _varint(data, at)
            if not previous < (offset := base + offset) <= last:
                raise ValueError("its offsets are out of order")
            previous, time = offset, appended_at or base_time + time
            if size > MAX_RECORD_BYTES:
                key, _ = _sized(data[at : at + _START_BYTES], 0)
                _skip(read, end - len(data))
                data, end = b"", 0
                yield offset, time, key, _too_large("record", size, MAX_RECORD_BYTES), {}
                continue
            if end > len(data):
                data, at, end = data[at:] + read(end - len(data)), 0, end - at
            size, at = _varint(data, at)  # `_sized` twice, without the calls
            key = data[at : (at := at + size)] if size >= 0 else None
            size, at = _varint(data, at)
            value = data[at : (at := at + size)] if size >= 0 else None
            if not at < end <= len(data):
                raise ValueError("a record is cut short")
            if end - at > MAX_HEADER_BYTES:
                yield offset, time, key, _too_large("list of headers", end - at, MAX_HEADER_BYTES), {}
            else:
                yield offset, time, key, value, _headers(data[at:end])


def until_end(consumer: KafkaConsumer) -> Iterator[tuple[Any, Message]]:
    """Each partition and message of a consumer from `broker.consumer`, up to where its partitions end now."""
    ends = consumer.end_offsets(list(consumer.assignment())) if consumer.assignment() else {}
    deadline = time.monotonic() + PATIENCE_SECONDS
    while any(consumer.position(partition) < end for partition, end in ends.items()):
        for partition, batches in consumer.poll(200).items():
            yield from ((partition, message) for batch in batches for message in batch)
            deadline = time.monotonic() + PATIENCE_SECONDS
        if time.monotonic() > deadline:
            raise errors.KafkaTimeoutError(f"no records came for {PATIENCE_SECONDS} s")


def _too_large(what: str, size: int, limit: int) -> BadInput:
    return BadInput(f"the {what} unpacks to {size:,} bytes, over the limit of {limit:,}")


def _skip(read: Callable[[int], bytes], size: int) -> None:
    while size > 0:
        if not (skipped := len(read(min(size, _CHUNK_BYTES)))):
            raise ValueError("a record is cut short")
        size -= skipped


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The library's, with short cuts for numbers from 0 to 8,191."""
    if (low := data[at]) < 0x80:
        return (low >> 1) ^ -(low & 1), at + 1
    if (high := data[at + 1]) < 0x80 and not low & 1:
        return (low & 0x7F) >> 1 | high << 6, at + 2
    return decode_varint(data, at)


def _sized(data: bytes, at: int) -> tuple[bytes | None, int]:
    size, at = decode_varint(data, at)
    return (data[at : at + size], at + size) if size >= 0 else (None, at)


@lru_cache(4)
def _headers(data: bytes) -> Headers:
    count, at = decode_varint(data, 0)
    found = {}
    for _ in range(count):
        name, at = _sized(data, at)
        found[name or b""], at = _sized(data, at)
    if at != len(data):
        raise ValueError("a record's headers do not fill it")
    return found


class _Snappy:
    """Java writes a header and then blocks, each after its length. librdkafka writes one bare block."""

    def __init__(self, data: memoryview) -> None:
        framed = bytes(data[:8]) == b"\x82SNAPPY\0"
        self._rest, self._block = (data[16:], BytesIO()) if framed else (data[:0], self._unpacked(data))

    def read(self, size: int) -> bytes:
        parts = [self._block.read(size)]
        while (size := size - len(parts[-1])) and self._rest:
            end = 4 + int.from_bytes(self._rest[:4])
            self._block, self._rest = self._unpacked(self._rest[4:end]), self._rest[end:]
            parts.append(self._block.read(size))
        return b"".join(parts)

    @staticmethod
    def _unpacked(block: memoryview) -> BytesIO:
        """A block can only be unpacked whole. It starts with its size, as a varint with no sign."""
        size, _ = decode_varint(block)
        if (size := 2 * size if size >= 0 else -2 * size - 1) > 2 * MAX_RECORD_BYTES:
            raise _too_large("snappy block", size, 2 * MAX_RECORD_BYTES)
        return BytesIO(snappy.decompress(bytes(block)))


def _unknown(_: memoryview) -> Callable[[int], bytes]:
    raise ValueError("its codec is unknown")


_OPENERS: list[Callable[[memoryview], Callable[[int], bytes]]] = [
    lambda data: BytesIO(data).read,
    lambda data: gzip.GzipFile(fileobj=BytesIO(data)).read,
    lambda data: _Snappy(data).read,
    lambda data: lz4.frame.LZ4FrameFile(BytesIO(data)).read,
    lambda data: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read,
    *[_unknown] * 3,
]
