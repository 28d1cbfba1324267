"""Everything that touches kafka-python's private parts. Read it against the library's source before an upgrade."""

from collections.abc import Iterator
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.partitioner.default import murmur2

from nearkin.kafka.records import KEY_END, Batch, Message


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
        """The library's own choice for the id, without twice listing every topic of the cluster for each message."""
        partitions = sorted(self._metadata.partitions_for_topic(topic) or ())
        id = key.partition(KEY_END)[0]
        return partitions[(murmur2(id) & 0x7FFFFFFF) % len(partitions)] if partitions else None

    def discard(self) -> None:
        """Stop at once. The library's own close goes on sending after a timeout, which could reorder an id's events."""
        self._unregister_cleanup()
        self._sender.force_close()


def forbid_topic_creation(client: KafkaProducer | KafkaConsumer) -> None:
    """kafka-python takes this as an option, and then fails to pass it on."""
    cluster = client._metadata if isinstance(client, KafkaProducer) else client._cluster
    cluster.config["allow_auto_create_topics"] = False


def forget_coordinators(admin: KafkaAdminClient) -> None:
    """It would ask a group's first coordinator for ever."""
    admin._manager.cluster._coordinators.clear()


def knows_zstd(admin: KafkaAdminClient) -> bool:
    return bool(admin._manager.broker_version >= (2, 1))


def keep_batches_whole(consumer: KafkaConsumer) -> None:
    """It then polls batches, each an iterable of `records.Message`, and only those that were committed."""
    consumer._fetcher.PartitionRecords = _PartitionRecords


def finish_joins(consumer: KafkaConsumer) -> None:
    """A leader that joins again for new partitions forgets that reason halfway, on kafka-python's own thread.

    If its poll had timed out by then, no later one would finish the join, and it would never fetch again.
    """
    coordinator, has_reason = consumer._coordinator, consumer._coordinator.need_rejoin
    coordinator.need_rejoin = lambda: coordinator.rejoining or has_reason()


def is_joining(consumer: KafkaConsumer) -> bool:
    """A join that completes between two polls is thrown away, so short polls may never finish one."""
    return bool(consumer._coordinator.need_rejoin() or not consumer._coordinator.stable())


class _OldBatch:
    """In a format from before Kafka 0.11, which the library reads."""

    def __init__(self, batch: Any, start: int) -> None:
        if not batch.validate_crc():
            raise errors.CorruptRecordError(f"the batch at offset {start} has a wrong checksum")
        records = [record for record in batch if record.offset >= start]
        self._messages: list[Message] = [(r.offset, r.timestamp or 0, r.key, r.value, {}) for r in records]
        self.offset = records[-1].offset if records else start - 1

    def __iter__(self) -> Iterator[Message]:
        return iter(self._messages)


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    next_fetch_offset: int

    def _unpack_records(self, _: TopicPartition, fetched: Any, *_deserializers: None) -> Iterator[Batch | _OldBatch]:
        """The library's own fails on the empty control batches that the log cleaner leaves."""
        for found in fetched:
            if found.magic < 2:
                old = _OldBatch(found, self.next_fetch_offset)
                self.next_fetch_offset = old.offset + 1
                yield old
                continue
            batch = Batch(found._buffer, self.next_fetch_offset)
            self.leader_epoch, self.next_fetch_offset = batch.leader_epoch, batch.offset + 1
            self._consume_aborted_transactions_up_to(batch.offset)
            if batch.control:  # whichever way it ends the producer's transaction, the next is not that one
                self.aborted_producer_ids.discard(batch.producer)
            elif not (batch.transactional and batch.producer in self.aborted_producer_ids):
                yield batch
        self.drain()
