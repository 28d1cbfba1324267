"""The ingest role: a member of a Kafka consumer group whose positions are kept in Redis."""

import gc
import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain

from kafka import ConsumerRebalanceListener, KafkaAdminClient, OffsetAndMetadata, TopicPartition, errors

from indexer.store.store import Store, StoreBehind
from nearkin.kafka import broker, internals, topics
from nearkin.kafka.records import KEY_END, Message
from nearkin.readers.topic import TopicReader, is_native
from nearkin.schema.errors import BadInput, Unavailable
from nearkin.schema.events import Event
from nearkin.settings import Settings
from workers.ingest import positions
from workers.ingest.batches import Batches
from workers.ingest.dead_letters import DeadLetterWriter, ensure_letters_topic
from workers.ingest.own_writes import OwnWrites
from workers.ingest.portion import MOST_EVENTS, Portion
from workers.ingest.rows import NEW_KEY, OLD_KEY, Rows
from workers.observability import metrics

# A poll returns as soon as it has events. It is short while something else than its own partitions may move.
_POLL_MS, _SHORT_POLL_MS, _SHORTEST_POLL_MS = 1000, 100, 10
_CHECK_SECONDS = 2.0
_COMPACTION_SECONDS = 60.0
_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


class Ingest:
    """`run` blocks until `stopping` is set, then finishes its batch and leaves the group.

    When either server fails, it drops its Kafka clients with all that they had buffered, and starts again from the
    positions in Redis for as long as it takes.
    """

    def __init__(self, settings: Settings, store: Store, stopping: threading.Event) -> None:
        self.settings, self.store, self.stopping = settings, store, stopping
        self.reader, self.batches = TopicReader(settings), Batches(store)
        self.last_turn, self.ready = time.monotonic(), False
        with broker.connect_admin(settings) as admin, broker.reaching(settings):
            broker.create_if_missing(admin, settings.events_topic)
            broker.require_right(admin, settings.events_topic, "Read")
            topics.describe_writes(admin, settings)
            broker.commits(admin, settings.consumer_group)
            ensure_letters_topic(admin, settings)

    def run(self) -> None:
        complaint = ""
        while not self.stopping.is_set():
            self.last_turn = time.monotonic()
            try:
                with broker.reaching(self.settings), ExitStack() as cleanup:
                    _Membership(self, cleanup).consume()
            except (Unavailable, StoreBehind, errors.KafkaError) as error:
                if self.ready or complaint != str(error):
                    log.warning("%s; starting again from the stored positions", str(error) or "Redis is behind")
                complaint = str(error)
            except Exception:
                log.exception("ingest failed; starting again from the stored positions")
            if self.ready:
                gc.collect()  # what a closed consumer had fetched is held by cycles, which would pile up
            self.ready = False
            self.stopping.wait(_RETRY_SECONDS)


class _Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """One life of the Kafka clients. After an error, kafka-python's consumer cannot be trusted to go on."""

    def __init__(self, ingest: Ingest, cleanup: ExitStack) -> None:
        settings, store = ingest.settings, ingest.store
        self._ingest, self._settings, self._store, self._topic = ingest, settings, store, settings.events_topic
        store.write([])  # a full Redis refuses this, and the group is spared a member that could only leave
        ingest.batches.warm_up()
        self._admin: KafkaAdminClient = cleanup.enter_context(broker.connect_admin(settings))
        self._topic_id = positions.follow_topic(store, self._admin, settings)
        letters = cleanup.enter_context(closing(DeadLetterWriter(settings)))
        self._portion = Portion(store, ingest.batches, letters, self._topic, self._topic_id)
        self._writes = OwnWrites(settings, store, self._admin, self._portion, cleanup)
        self._rows = Rows(settings, store, self._admin, self._portion, ingest.reader)
        self._consumer = broker.consumer(
            settings,
            group_id=settings.consumer_group,
            auto_offset_reset="none",
            max_poll_records=MOST_EVENTS,
            session_timeout_ms=int(settings.kafka_session_seconds * 1000),
            heartbeat_interval_ms=int(settings.kafka_session_seconds * 100),
            metadata_max_age_ms=5000,  # how soon added partitions and new leaders are noticed
        )
        cleanup.callback(self._consumer.close, autocommit=False, timeout_ms=3000)
        self._foreign = topics.is_foreign(settings)
        self._unread: dict[int, Iterator[Message]] = {}  # fetched, and waiting for another partition
        self._committed: dict[int, int] = {}
        self._moved_at = 0.0
        self._check_compaction_at = 0.0
        self._assigned: dict[int, int] | None = None  # from the listener, which runs on the library's thread
        self._listener_failure: Exception | None = None

    def consume(self) -> None:
        positions.check_ranges(self._store, self._admin, self._settings, self._topic_id)
        self._writes.look()
        self._consumer.subscribe([self._topic], listener=self)
        self._consumer.partitions_for_topic(self._topic)  # or its first join would find none, and a second follow
        check_at = 0.0
        while not self._ingest.stopping.is_set():
            self._ingest.last_turn = time.monotonic()
            polled = self._poll()
            try:
                if polled:
                    self._require_same_topic()
                if self._foreign and (polled or not self._writes.topic):
                    self._writes.look()
                self._store_unread()
                if self._ingest.ready and time.monotonic() >= check_at:
                    self._check()
                    check_at = time.monotonic() + _CHECK_SECONDS
            except StoreBehind:
                metrics.REWINDS.inc()
                log.warning("Redis is behind this worker; going back to its positions")
                positions.follow_topic(self._store, self._admin, self._settings)
                self._require_same_topic()
                self._restart(self._seek(self._consumer.assignment()))
        if self._portion.next and not internals.is_joining(self._consumer):
            self._consumer.commit(self._offsets(), timeout_ms=3000)

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        try:
            self._assigned = starts = self._seek(assigned)
            self._ingest.ready = True
            log.info("reading %s partitions %s", self._topic, sorted(starts))
        except Exception as error:  # kafka-python would only log it
            self._listener_failure = error

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._assigned = {}  # a rebalance takes all partitions away first

    def _seek(self, partitions: Iterable[TopicPartition]) -> dict[int, int]:
        stored = self._store.state().positions(self._topic)
        starts = {number: stored.get(number, 0) for _, number in partitions}
        for number, start in starts.items():
            self._consumer.seek(TopicPartition(self._topic, number), start)
        return starts

    def _restart(self, starts: dict[int, int]) -> None:
        self._portion.clear()
        self._portion.next, self._unread = dict(starts), {}
        self._writes.seek()
        ends, committed = topics.ends(self._admin, self._settings), topics.committed(self._admin, self._settings)
        # One that is past the end was made before Kafka lost that end.
        self._committed = {number: at for number, at in committed.items() if at <= ends.get(number, at)}

    def _poll(self) -> bool:
        timeout = _POLL_MS
        if not internals.is_joining(self._consumer):
            held = {TopicPartition(self._topic, number) for number in self._unread} & self._consumer.assignment()
            self._consumer.resume(*self._consumer.paused() - held)
            self._consumer.pause(*held)
            if held or self._writes.topic:
                lively = (held or self._writes.waiting) and time.monotonic() < self._moved_at + 1
                timeout = _SHORTEST_POLL_MS if lively else _SHORT_POLL_MS
        try:
            polled = self._consumer.poll(timeout)
        except errors.LogTruncationError as error:
            self._require_same_topic()
            positions.restart_truncated(self._store, error.divergent_offsets)
            raise
        if self._listener_failure:
            raise self._listener_failure
        while (starts := self._assigned) is not None:
            self._restart(starts)
            if self._assigned is starts:
                self._assigned = None
        for (_, number), batches in polled.items():
            if number in self._portion.next:
                self._unread[number] = chain(self._unread.get(number, ()), *batches)
        return bool(polled)

    def _store_unread(self) -> None:
        """Until all is stored, or what is left waits for another worker."""
        while not self._ingest.stopping.is_set():
            before = dict(self._portion.next)
            self._writes.apply()
            for number in list(self._unread):
                self._read(number)
            self._portion.store()
            if self._portion.next == before:
                return
            self._ingest.last_turn = self._moved_at = time.monotonic()
            self._commit()

    def _read(self, partition: int) -> None:
        messages, limit = self._unread.pop(partition), self._writes.limit(partition)
        read, portion = self._ingest.reader.read, self._portion
        for message in messages:
            offset, _, key, value, headers = message
            try:
                if offset < limit:
                    change = read(key, value, is_native(headers))
                    if type(change) is Event and NEW_KEY not in headers and OLD_KEY not in headers:
                        if change.text is None and not change.deleted and key and KEY_END not in key:
                            self._check_compaction()
                        portion.add(partition, message, change)
                        continue
                    if self._rows.add(partition, message, change):
                        continue
            except BadInput as error:
                portion.refuse(partition, message, error)
                continue
            if offset > portion.next[partition]:
                portion.reach(partition, offset)
            self._unread[partition] = _Resumed(message, messages)
            return

    def _check_compaction(self) -> None:
        if time.monotonic() >= self._check_compaction_at:
            self._check_compaction_at = time.monotonic() + _COMPACTION_SECONDS
            if "compact" in broker.configuration(self._admin, self._topic).get("cleanup.policy", ""):
                self._check_compaction_at = math.inf
                message = f"topic {self._topic} is compacted, so a patch under its document's key removes the document"
                positions.report(self._store, f"{message} from Kafka: give patches keys of their own")

    def _check(self) -> None:
        """An empty batch finds a Redis that was rewound, and steps over transaction markers, while no event comes."""
        self._require_same_topic()
        self._writes.look()
        self._writes.lower_limits()
        for number, stored in list(self._portion.next.items()):
            partition = TopicPartition(self._topic, number)
            idle = number not in self._unread and not internals.is_joining(self._consumer) and self._assigned is None
            fetched = idle and partition in self._consumer.assignment() and self._consumer.position(partition, 0)
            self._portion.reach(number, fetched or stored)
        self._portion.store()
        self._commit()

    def _commit(self) -> None:
        if self._portion.next and not internals.is_joining(self._consumer):
            self._consumer.commit_async(self._offsets())

    def _offsets(self) -> dict[TopicPartition, OffsetAndMetadata]:
        """The furthest that has ever been stored, by which replicas tell that Redis was set back."""
        offsets = {}
        for number, stored in self._portion.next.items():
            self._committed[number] = furthest = max(stored, self._committed.get(number, 0))
            if number != topics.WRITES:
                offsets[TopicPartition(self._topic, number)] = OffsetAndMetadata(furthest, self._topic_id, -1)
            elif writes := self._writes.topic:
                offsets[TopicPartition(writes.name, 0)] = OffsetAndMetadata(furthest, writes.id, -1)
        return offsets

    def _require_same_topic(self) -> None:
        positions.require_same_topic(self._admin, self._topic, self._topic_id)


class _Resumed:
    """A message that was put back, and those after it. Unlike a chain, it does not nest when that happens again."""

    def __init__(self, first: Message, rest: Iterator[Message]) -> None:
        self._first: list[Message] = [first]
        self._rest: Iterator[Message] = rest._rest if isinstance(rest, _Resumed) else rest

    def __iter__(self) -> Iterator[Message]:
        return self

    def __next__(self) -> Message:
        return self._first.pop() if self._first else next(self._rest)
