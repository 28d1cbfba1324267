"""From a poll of Kafka to portions of messages.

kafka-python builds two objects for every record, which takes longer than encoding its text. So it is made to hand over
each record batch as one record, after it has checked the checksum and dropped aborted transactions.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from kafka import TopicPartition
from kafka.record.util import decode_varint

from nearkin.kafka.broker import NATIVE_HEADER
from nearkin.kafka.internals import WholeBatch

PORTION_EVENTS = 4000
PORTION_BYTES = 16 << 20

# Offset, timestamp, key, value, and whether the value is in nearkin's own format.
Message = tuple[int, int, bytes | None, bytes | None, bool]
Portion = dict[TopicPartition, list[Message]]


def portions(polled: Mapping[TopicPartition, list[Any]], starts: Mapping[TopicPartition, int]) -> Iterator[Portion]:
    """The messages from each partition's start on. A batch is decompressed only when its turn comes."""
    portion: Portion = {}
    count = size = 0
    for partition in polled.keys() & starts.keys():
        own, start = [], starts[partition]
        for record in polled[partition]:
            for message in _messages(record):
                if message[0] < start:
                    continue
                own.append(message)
                count, size = count + 1, size + len(message[3] or b"")
                if count >= PORTION_EVENTS or size >= PORTION_BYTES:
                    yield portion | {partition: own}
                    portion, own, count, size = {}, [], 0, 0
        if own:
            portion[partition] = own
    if portion:
        yield portion


def _messages(record: Any) -> Iterator[Message]:
    if isinstance(record.value, WholeBatch):
        return _of_batch(record.value)
    return iter([(record.offset, record.timestamp, record.key, record.value, NATIVE_HEADER in record.headers)])


def _of_batch(batch: WholeBatch) -> Iterator[Message]:
    """The layout is at https://kafka.apache.org/documentation/#record, and the broker has checked it."""
    data, end = batch.opened()
    base_offset, base_time, appended_at = batch.base_offset, batch.first_timestamp, 0
    if batch.timestamp_type == batch.LOG_APPEND_TIME:
        appended_at = batch.max_timestamp
    for _ in range(batch.records_count):
        size, at = decode_varint(data, end)
        end = at + size
        time, at = decode_varint(data, at + 1)
        offset, at = decode_varint(data, at)
        key, at = _sized(data, at)
        value, at = _sized(data, at)
        yield base_offset + offset, appended_at or base_time + time, key, value, _is_native(data[at:end])


def _sized(data: bytes, at: int) -> tuple[bytes | None, int]:
    size, at = decode_varint(data, at)
    return (data[at : at + size], at + size) if size >= 0 else (None, at)


@lru_cache(4)
def _is_native(headers: bytes) -> bool:
    count, at = decode_varint(headers, 0)
    for _ in range(count):
        name, at = _sized(headers, at)
        value, at = _sized(headers, at)
        if (name, value) == (NATIVE_HEADER[0].encode(), NATIVE_HEADER[1]):
            return True
    return False
