"""nearkin's own writes beside somebody else's topic, each applied in its place among that topic's events.

A write says where the other topic ended when it was made. Every worker reads every write, and holds its partitions back
at that place until the write is stored. So a replay gives what the first reading gave. Redis skips the repeats.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors

from indexer.store.store import Store
from nearkin.kafka import broker, topics
from nearkin.kafka.records import PATIENCE_SECONDS, Headers, Message
from nearkin.kafka.topics import WRITES
from nearkin.publisher import parse_receipt
from nearkin.readers.mapping import as_event
from nearkin.readers.topic import TopicReader
from nearkin.schema.errors import BadInput, Unavailable
from nearkin.settings import Settings
from workers.ingest import positions
from workers.ingest.portion import Portion


def place_of(headers: Headers) -> tuple[str, dict[int, int]]:
    """The other topic's id and ends. A write that does not say them has no id, and waits for nothing."""
    with suppress(ValueError):
        topic_id, receipt = (headers.get(topics.AFTER_HEADER.encode()) or b"").decode().split(" ")
        return topic_id, parse_receipt(receipt)
    return "", {}


class OwnWrites:
    """`topic` is None until there is one."""

    def __init__(
        self, settings: Settings, store: Store, admin: KafkaAdminClient, portion: Portion, cleanup: ExitStack
    ) -> None:
        self._settings, self._store, self._admin = settings, store, admin
        self._portion, self._cleanup, self._reader = portion, cleanup, TopicReader(settings)
        self.topic: broker.Topic | None = None
        self._partition = TopicPartition(topics.writes_topic(settings), 0)
        self._consumer: KafkaConsumer = None
        self._fetched: Iterator[Message] = iter(())
        self._first: Message | None = None
        self._after: dict[int, int] = {}
        self._end = 0

    @property
    def waiting(self) -> bool:
        return self._first is not None

    def look(self) -> None:
        """Call it after polling the other topic, so that every write that came before those events is known."""
        found = topics.describe_writes(self._admin, self._settings)
        if self.topic and (not found or found.id != self.topic.id):
            raise Unavailable(f"topic {self.topic.name} was deleted or recreated")
        if found and found.led:
            if not self.topic:
                self._open(found)
            self._end = topics.offsets(self._admin, found)[0]

    def seek(self) -> None:
        if self.topic:
            self._portion.next[WRITES] = self._store.state().positions(self._portion.topic).get(WRITES, 0)
            self._consumer.seek(self._partition, self._portion.next[WRITES])
            self._fetched, self._first = iter(()), None

    def limit(self, partition: int) -> int:
        """The offset at which a partition of the other topic must wait."""
        return self._after.get(partition, 0) if self._first else sys.maxsize

    def lower_limits(self) -> None:
        """Kafka may have lost the end of a partition, which would then never reach its place."""
        if self._first:
            ends = topics.ends(self._admin, self._settings)
            self._after = {number: min(end, ends.get(number, end)) for number, end in self._after.items()}

    def apply(self) -> None:
        """Store the writes whose turn has come."""
        reached: dict[int, int] | None = None
        while self.topic and (message := self._peek()):
            if reached is None:
                reached = self._store.state().positions(self._portion.topic)
            if any(reached.get(number, 0) < end for number, end in self._after.items()):
                break
            self._add(message)
            self._first = None
        self._portion.store()

    def _add(self, message: Message) -> None:
        offset, _, key, value, headers = message
        if place_of(headers)[0] not in ("", self._portion.topic_id):  # it is lost with the topic that it was meant for
            return self._portion.reach(WRITES, offset + 1)
        try:
            event = as_event(self._reader.read(key, value, native=True))
        except BadInput as error:
            return self._portion.refuse(WRITES, message, error)
        if event.patch and event.version is None and not self._portion.stored(event.id):
            event.version = 0  # so that it waits: compaction may have left only a later event of its document
        return self._portion.add(WRITES, message, event)

    def _peek(self) -> Message | None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (self._first or self._take()):
            due = self._consumer.position(self._partition) < self._end
            batches = self._consumer.poll(100 * due).get(self._partition, ())
            self._fetched = (message for batch in batches for message in batch)
            if not (due or batches):
                break
            if time.monotonic() > deadline:
                raise errors.KafkaTimeoutError(f"no records came from {self._partition.topic}")
        return self._first

    def _take(self) -> Message | None:
        self._first = next(self._fetched, None)
        if self._first:
            topic_id, after = place_of(self._first[4])
            self._after = after if topic_id == self._portion.topic_id else {}
        return self._first

    def _open(self, topic: broker.Topic) -> None:
        positions.follow_writes(self._store, self._admin, self._settings, topic, self._portion.topic_id)
        self._consumer = broker.consumer(self._settings, auto_offset_reset="none")
        self._cleanup.callback(self._consumer.close, timeout_ms=3000)
        self._consumer.assign([self._partition])
        self.topic, self._portion.writes_origin = topic, f"{topic.name}:{topic.id}"
        self.seek()
