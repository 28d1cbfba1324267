"""From a poll of Kafka to portions of messages.

kafka-python builds two objects for every record, which takes longer than encoding its text. So it is made to hand over
each record batch as one record, after it has checked the checksum and dropped aborted transactions.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from functools import lru_cache
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from nearkin.kafka.broker import NATIVE_HEADER

PORTION_EVENTS = 4000
PORTION_BYTES = 16 << 20

# Offset, timestamp, key, value, and whether the value is in nearkin's own format.
Message = tuple[int, int, bytes | None, bytes | None, bool]
Portion = dict[TopicPartition, list[Message]]


def keep_batches_whole(consumer: KafkaConsumer) -> None:
    """What it polls from then on must be read by `portions`."""
    consumer._fetcher.PartitionRecords = _PartitionRecords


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
    if isinstance(record.value, _WholeBatch):
        return record.value.messages()
    return iter([(record.offset, record.timestamp, record.key, record.value, NATIVE_HEADER in record.headers)])


class _WholeBatch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ()  # so that a batch can become one

    def __len__(self) -> int:
        return self.size_in_bytes

    def __iter__(self) -> Iterator[DefaultRecord]:
        yield DefaultRecord(len(self), self.last_offset, self.max_timestamp, self.timestamp_type, None, self, [])

    def messages(self) -> Iterator[Message]:
        """The layout is at https://kafka.apache.org/documentation/#record, and the broker has checked it."""
        opened = copy(self)  # or all that was polled would come to be held decompressed
        opened._maybe_uncompress()
        data, end = bytes(opened._buffer), opened._pos
        base_offset, base_time, appended_at = self.base_offset, self.first_timestamp, 0
        if self.timestamp_type == self.LOG_APPEND_TIME:
            appended_at = self.max_timestamp
        for _ in range(self.records_count):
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


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, partition: TopicPartition, records: Any, *deserializers: Any) -> Any:
        return super()._unpack_records(partition, _WholeBatches(records), *deserializers)


class _WholeBatches:
    def __init__(self, records: Any) -> None:
        self._records = records

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        if isinstance(batch, DefaultRecordBatch) and batch.records_count > 1:
            batch.__class__ = _WholeBatch
        return batch
