"""Everything that touches kafka-python's private parts. Read it against the library's source before an upgrade."""

from collections.abc import Iterator
from copy import copy
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.partitioner.default import murmur2
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch


class Admin(KafkaAdminClient):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except errors.KafkaError:
            # kafka-python would leave its I/O thread running, one more for every attempt.
            self._closed = False
            self.close()
            raise


class Producer(KafkaProducer):  # type: ignore[misc]
    def close(self, *_: Any, **__: Any) -> None:
        """kafka-python calls this at exit, in forked children too, and drops what takes over a second."""

    def _partition(self, topic: str, _chosen: None, key: bytes, *_: object) -> int | None:
        """The library's own choice, without twice listing every topic of the cluster for each message."""
        partitions = sorted(self._metadata.partitions_for_topic(topic) or ())
        return partitions[(murmur2(key) & 0x7FFFFFFF) % len(partitions)] if partitions else None

    def discard(self) -> None:
        """Stop at once. The library's own close goes on sending after a timeout, which could reorder an id's events."""
        self._unregister_cleanup()
        self._sender.force_close()


def forbid_topic_creation(client: KafkaProducer | KafkaConsumer) -> None:
    """kafka-python takes this as an option, and then fails to pass it on."""
    cluster = client._metadata if isinstance(client, KafkaProducer) else client._cluster
    cluster.config["allow_auto_create_topics"] = False


def keep_batches_whole(consumer: KafkaConsumer) -> None:
    """It then polls each batch of several records as one, whose value is a `WholeBatch`."""
    consumer._fetcher.PartitionRecords = _PartitionRecords


class WholeBatch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ()  # so that a batch can become one

    def __len__(self) -> int:
        return self.size_in_bytes

    def __iter__(self) -> Iterator[DefaultRecord]:
        yield DefaultRecord(len(self), self.last_offset, self.max_timestamp, self.timestamp_type, None, self, [])

    def opened(self) -> tuple[bytes, int]:
        opened = copy(self)  # or all that was polled would come to be held decompressed
        opened._maybe_uncompress()
        return bytes(opened._buffer), opened._pos


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, partition: TopicPartition, records: Any, *deserializers: Any) -> Any:
        return super()._unpack_records(partition, _WholeBatches(records), *deserializers)


class _WholeBatches:
    def __init__(self, records: Any) -> None:
        self._records = records

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        if isinstance(batch, DefaultRecordBatch) and batch.records_count > 1:
            batch.__class__ = WholeBatch
        return batch
