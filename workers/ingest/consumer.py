"""The ingest role: a member of a Kafka consumer group whose positions are kept in Redis."""

import gc
import logging
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors

from indexer.store.store import Span, Store, StoreBehind
from nearkin.kafka import broker, internals
from nearkin.readers.mapping import Mapping
from nearkin.schema import events
from nearkin.schema.errors import BadInput, Unavailable
from nearkin.settings import Settings
from workers.ingest import fetched, positions
from workers.ingest.batches import Batches
from workers.ingest.dead_letters import DeadLetter, DeadLetterWriter
from workers.observability import metrics

# Shorter polls may never finish joining the group. A poll returns as soon as it has events.
_POLL_MS = 1000
_CHECK_SECONDS = 2.0
_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


class Ingest:
    """`run` blocks until `stopping` is set, then finishes its batch and leaves the group.

    When either server fails, it drops its Kafka clients with all that they had buffered, and starts again from the
    positions in Redis for as long as it takes.
    """

    def __init__(self, settings: Settings, store: Store, stopping: threading.Event) -> None:
        self.settings, self.store, self.stopping = settings, store, stopping
        self.mapping, self.batches = Mapping.from_settings(settings), Batches(store)
        self.last_turn, self.ready = time.monotonic(), False
        broker.ensure_topic(settings, settings.events_topic)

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


def decode(mapping: Mapping, value: bytes | None, key: bytes | None, native: bool) -> events.Event:
    return (events.decode if native else mapping.decode)(value, key)


class _Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """One life of the Kafka clients. After an error, kafka-python's consumer cannot be trusted to go on."""

    def __init__(self, ingest: Ingest, cleanup: ExitStack) -> None:
        settings = ingest.settings
        self._ingest, self._store, self._topic = ingest, ingest.store, settings.events_topic
        self._store.write([])  # a full Redis refuses this, and the group is spared a member that could only leave
        ingest.batches.warm_up()
        self._admin: KafkaAdminClient = cleanup.enter_context(broker.connect_admin(settings))
        self._topic_id = positions.follow_topic(self._store, self._admin, self._topic)
        self._dead_letters = cleanup.enter_context(closing(DeadLetterWriter(settings)))
        self._consumer = broker.connect(
            KafkaConsumer,
            settings,
            group_id=f"nearkin.{settings.collection}.{self._topic}",
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            max_poll_records=fetched.PORTION_EVENTS,
            fetch_max_bytes=8 << 20,
            session_timeout_ms=int(settings.kafka_session_seconds * 1000),
            heartbeat_interval_ms=int(settings.kafka_session_seconds * 100),
            metadata_max_age_ms=5000,  # how soon added partitions are noticed
            metrics_enabled=False,
        )
        cleanup.callback(self._consumer.close, autocommit=False, timeout_ms=3000)
        internals.keep_batches_whole(self._consumer)
        self._next: dict[TopicPartition, int] = {}
        self._listener_failure: Exception | None = None

    def consume(self) -> None:
        positions.check_ranges(self._store, self._admin, self._consumer, self._topic, self._topic_id)
        self._consumer.subscribe([self._topic], listener=self)
        check_at = 0.0
        while not self._ingest.stopping.is_set():
            self._ingest.last_turn = time.monotonic()
            try:
                polled = self._consumer.poll(_POLL_MS)
            except errors.LogTruncationError as error:
                self._require_same_topic()
                positions.restart_truncated(self._store, error.divergent_offsets)
                raise
            if self._listener_failure:
                raise self._listener_failure
            try:
                if polled:
                    self._require_same_topic()
                    for portion in fetched.portions(polled, dict(self._next)):
                        self._store_batch(portion)
                if self._next and time.monotonic() >= check_at:
                    self._check()
                    check_at = time.monotonic() + _CHECK_SECONDS
            except StoreBehind:
                metrics.REWINDS.inc()
                log.warning("Redis is behind this worker; going back to its positions")
                positions.follow_topic(self._store, self._admin, self._topic)
                self._require_same_topic()
                self._seek(list(self._next))
        if self._next:
            self._consumer.commit(self._offsets(), timeout_ms=3000)

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        try:
            self._seek(assigned)
            self._ingest.ready = True
            log.info("reading %s partitions %s", self._topic, sorted(number for _, number in self._next))
        except Exception as error:  # kafka-python would only log it
            self._listener_failure = error

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        gone = set(revoked)
        self._next = {partition: offset for partition, offset in self._next.items() if partition not in gone}

    def _seek(self, partitions: Iterable[TopicPartition]) -> None:
        stored = self._store.state().positions(self._topic)
        for partition in partitions:
            self._next[partition] = stored.get(partition.partition, 0)
            self._consumer.seek(partition, self._next[partition])

    def _store_batch(self, portion: fetched.Portion) -> None:
        started, mapping = time.perf_counter(), self._ingest.mapping
        batch: list[events.Event | None] = []
        refused, spans = [], []
        for partition, messages in portion.items():
            if (start := self._next.get(partition)) is None:
                continue
            offsets = [message[0] for message in messages]
            spans.append(self._span(partition, start, offsets[-1] + 1, offsets))
            for offset, timestamp, key, value, native in messages:
                try:
                    batch.append(decode(mapping, value, key, native))
                except BadInput as error:
                    origin = f"{self._topic}:{self._topic_id}:{partition.partition}:{offset}"
                    refused.append(DeadLetter(origin, str(error), key, value, native, timestamp))
                    batch.append(None)
        metrics.STAGE_SECONDS.labels("decode").observe(time.perf_counter() - started)
        if refused:
            self._dead_letters.write(refused)
            log.warning("refused %d events, the first at %s: %s", len(refused), refused[0].origin, refused[0].reason)
        self._apply(batch, spans, min(messages[0][1] for messages in portion.values()) / 1000)

    def _check(self) -> None:
        """An empty batch finds a Redis that was rewound, and steps over transaction markers, while no event comes."""
        self._require_same_topic()
        reached = {partition: self._consumer.position(partition, _POLL_MS) for partition in list(self._next)}
        self._apply([], [self._span(p, at, reached.get(p) or at, []) for p, at in list(self._next.items())], 0)
        self._consumer.commit_async(self._offsets())  # only for tools that show lag

    def _apply(self, batch: list[events.Event | None], spans: list[Span], published: float) -> None:
        self._ingest.batches.apply(batch, spans, max(published, 0))
        for span in spans:
            if (partition := TopicPartition(self._topic, span.partition)) in self._next:
                self._next[partition] = span.end

    def _span(self, partition: TopicPartition, start: int, end: int, offsets: list[int]) -> Span:
        return Span(self._topic, self._topic_id, partition.partition, start, end, offsets)

    def _offsets(self) -> dict[TopicPartition, OffsetAndMetadata]:
        return {partition: OffsetAndMetadata(offset, "", -1) for partition, offset in self._next.items()}

    def _require_same_topic(self) -> None:
        positions.require_same_topic(self._admin, self._topic, self._topic_id)
