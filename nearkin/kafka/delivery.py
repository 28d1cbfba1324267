"""Send messages to one topic and account for each: it is acknowledged, or it is reported.

kafka-python's producer alone does not promise that. Its buffer has no bound, one refused message fails all the
others, and when it cannot get a producer id its messages never time out.
"""

import itertools
import logging
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, errors

from nearkin.kafka import broker, internals, topics
from nearkin.kafka.internals import Producer
from nearkin.kafka.records import KEY_END
from nearkin.schema.errors import BadInput, NearkinError, Unavailable
from nearkin.schema.events import Event, encode
from nearkin.settings import Settings

BUFFER_BYTES = 32 << 20
PATIENCE_SECONDS = 30.0

_BATCH_BYTES = 256 << 10
_CODECS = ("zstd", "gzip", None)  # some services that speak Kafka's protocol lack the first
_NO_SUCH_CODEC = errors.UnsupportedCompressionTypeError, errors.UnsupportedForMessageFormatError
_POLICY_SECONDS = 10.0
_PLACE_SECONDS = 0.05
_KAFKA_DEFAULT_LIMIT = 1 << 20
# More than Kafka's framing of one message, and about what its bookkeeping takes in memory.
_OVERHEAD_BYTES = 1 << 10

log = logging.getLogger(__name__)


class NotDelivered(NearkinError):
    """Kafka did not acknowledge some events. `failures` gives the reason by id; `receipt` covers all the others.

    `errors` has each reason as a `BadInput` if the event was too large, else as an `Unavailable`. An event that timed
    out may still have been written. Sending it again is safe.
    """

    def __init__(self, errors: dict[str, NearkinError], receipt: str) -> None:
        super().__init__(errors, receipt)
        self.errors, self.receipt = errors, receipt
        self.failures = {id: str(error) for id, error in errors.items()}

    def __str__(self) -> str:
        first, reason = next(iter(self.failures.items()))
        others = f" and {len(self.failures) - 1:,} more" if len(self.failures) > 1 else ""
        return f"could not publish {first!r:.80}{others}: {reason}"


class _Account:
    """The failures that one sender has yet to be told of."""

    def __init__(self, of_thread: bool) -> None:
        self.of_thread = of_thread
        self.failures: dict[str, NearkinError] = {}
        self.logged = 0
        self.place, self.place_expires = b"", 0.0  # where a foreign topic ended a moment ago


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.account = _Account(of_thread=True)


class _Message(NamedTuple):
    id: str
    size: int
    account: _Account


class Delivery:
    """Thread-safe. It connects on the first message, and again after any failure."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._foreign = topics.is_foreign(settings)
        self._topic = topics.writes_topic(settings) if self._foreign else settings.events_topic
        self._sending = threading.Lock()
        self._producer: Producer | None = None
        self._admin: KafkaAdminClient | None = None
        self._closed = self._compacted = False
        self._policy_expires = 0.0
        self._limit = 0  # unknown
        self._numbers = itertools.count()
        self._thread = _PerThread()

        self._settled = threading.Condition()  # guards the fields below, which the producer's thread writes
        self._pending: OrderedDict[int, _Message] = OrderedDict()
        self._pending_bytes = 0
        self._producer_failed = self._codec_works = False
        self._codecs: tuple[str | None, ...] = _CODECS
        self._untold: set[_Account] = set()
        self._end_offsets: dict[int, int] = {}

    def send(self, event: Event) -> None:
        """Blocks while the buffer is full. Raises `Unavailable`, with the message not taken, if it cannot connect."""
        self._send(event, self._thread.account)

    def deliver(self, events: Iterable[Event]) -> str:
        """Send and flush, with an outcome that is these messages' alone and is told to nobody else."""
        account = _Account(of_thread=False)
        for event in events:
            self._send(event, account)
        self._drain()
        return self._outcome([account])

    def flush(self) -> str:
        """Wait for what any thread sent before the call, and raise the failures of this thread's messages."""
        self._drain()
        own = self._thread.account
        with self._settled:
            for other in self._untold - {own}:
                if other.logged < len(other.failures):  # its thread may never ask, and `close` may be far off
                    other.logged = len(other.failures)
                    log.warning("another thread %s", NotDelivered(other.failures, ""))
        return self._outcome([own])

    def close(self) -> None:
        """Raises every failure that no flush has."""
        with self._sending:
            self._closed = True
            try:
                self._drain()
                self._outcome(self._untold)
            finally:
                self._disconnect()
                if self._admin:
                    self._admin.close()

    def _send(self, event: Event, account: _Account) -> None:
        value = encode(event)
        message = _Message(event.id, len(event.id) + len(value) + _OVERHEAD_BYTES, account)
        with self._sending:
            if self._closed:
                raise NearkinError("this Publisher is closed")
            room = 0 if self._may_be_refused(message) else max(0, BUFFER_BYTES - message.size)
            if self._pending_bytes > room:
                self._wait(lambda: self._pending_bytes <= room // 2)
            codecs = None
            while codecs is not self._codecs:
                codecs, producer, number = self._codecs, self._sound_producer(), next(self._numbers)
                key, headers = self._key(event), self._headers(account)
                alone = self._may_be_refused(message) or not self._codec_works
                with self._settled:
                    self._pending[number] = message
                    self._pending_bytes += message.size
                try:
                    future = producer.send(self._topic, value, key, headers)
                except (errors.KafkaError, ValueError) as error:  # ValueError: the topic has just been deleted
                    self._settle(number, error)
                else:
                    future.add_both(self._settle, number)
                if alone:
                    self._wait(lambda: not self._pending)
                    self._codec_works |= codecs is self._codecs

    def _key(self, event: Event) -> bytes:
        """Compaction keeps a key's last event. Only a plain upsert or delete makes all before it count for nothing."""
        plain = (event.text is not None or event.deleted) and event.version is None and not event.keep_patches
        if event.patch and not self._compacted and time.monotonic() > self._policy_expires:
            with suppress(Unavailable, errors.KafkaError):  # the event's own delivery will tell
                self._compacted = topics.may_be_compacted(broker.configuration(self._asked(), self._topic))
            self._policy_expires = time.monotonic() + _POLICY_SECONDS
        if self._compacted and not plain:
            return event.id.encode() + KEY_END + secrets.token_hex(8).encode()
        return event.id.encode()

    def _headers(self, account: _Account) -> list[tuple[str, bytes]]:
        if not self._foreign:
            return [broker.NATIVE_HEADER]
        if time.monotonic() > account.place_expires:
            with broker.reaching(self._settings):
                broker.create_if_missing(self._asked(), self._settings.events_topic)
                account.place = topics.place_now(self._asked(), self._settings.events_topic)
            account.place_expires = time.monotonic() + _PLACE_SECONDS
        return [broker.NATIVE_HEADER, (topics.AFTER_HEADER, account.place)]

    def _asked(self) -> KafkaAdminClient:
        self._admin = self._admin or broker.connect_admin(self._settings)
        return self._admin

    def _drain(self) -> None:
        """Wait for what was sent before the call, however busy other threads keep the producer."""
        now = next(self._numbers)
        self._wait(lambda: not self._pending or self._oldest() > now)

    def _outcome(self, accounts: Iterable[_Account]) -> str:
        failures: dict[str, NearkinError] = {}
        with self._settled:
            for account in list(accounts):
                failures |= account.failures
                account.failures, account.logged, account.place_expires = {}, 0, 0
                self._untold.discard(account)
            ends = self._end_offsets.items()
            receipt = topics.as_receipt({topics.WRITES if self._foreign else number: end for number, end in ends})
        if failures:
            raise NotDelivered(failures, receipt)
        return receipt

    def _may_be_refused(self, message: _Message) -> bool:
        """The limit counts compressed bytes, so only the broker can tell. Sent alone, a refusal harms no other."""
        return message.size > (self._limit or _KAFKA_DEFAULT_LIMIT)

    def _sound_producer(self) -> Producer:
        if self._producer_failed:
            self._wait(lambda: not self._pending)
            self._disconnect()
        if self._producer is None:
            self._producer_failed = False
            self._producer = self._connect()
        return self._producer

    def _connect(self) -> Producer:
        with broker.connect_admin(self._settings) as admin, broker.reaching(self._settings):
            broker.create_if_missing(admin, self._settings.events_topic)
            if self._foreign:
                topics.create_writes(admin, self._settings)
            configuration = broker.configuration(admin, self._topic)
            self._limit = int(configuration.get("max.message.bytes", 0))
            self._compacted = topics.may_be_compacted(configuration)
            self._policy_expires = time.monotonic() + _POLICY_SECONDS
            return broker.connect(
                Producer,
                self._settings,
                acks="all",
                enable_idempotence=True,  # which also keeps each partition in order across retries
                compression_type=self._codec(admin),
                linger_ms=5,
                batch_size=min(_BATCH_BYTES, (self._limit or _KAFKA_DEFAULT_LIMIT) // 2),
                max_request_size=4 * broker.MAX_MESSAGE_BYTES,  # checked before compression, so it must never bite
                max_block_ms=broker.CONNECT_SECONDS * 1000,
                metrics_enabled=False,
            )

    def _codec(self, admin: KafkaAdminClient) -> str | None:
        return next(codec for codec in self._codecs if codec != "zstd" or internals.knows_zstd(admin))

    def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            producer.discard()

    def _oldest(self) -> int:
        return next(iter(self._pending), -1)

    def _wait(self, done: Callable[[], bool]) -> None:
        """When the oldest message stays unanswered for too long, all that is pending fails."""
        with self._settled:
            while not done():
                oldest = self._oldest()
                if not self._settled.wait_for(lambda: done() or self._oldest() != oldest, PATIENCE_SECONDS):  # noqa: B023
                    silence = TimeoutError(f"no answer in {PATIENCE_SECONDS:g} s")
                    for number in list(self._pending):
                        self._settle(number, silence)
                    self._disconnect()

    def _settle(self, number: int, outcome: Any) -> None:
        """`outcome` is an exception, or kafka-python's RecordMetadata."""
        with self._settled:
            message = self._pending.pop(number, None)
            if message is None:  # given up already
                return
            self._pending_bytes -= message.size
            if isinstance(outcome, _NO_SUCH_CODEC) and self._codecs[1:] and not self._codec_works:
                self._producer_failed, self._codecs = True, self._codecs[1:]  # and its sender tries again
            elif isinstance(outcome, Exception):
                self._producer_failed = True
                message.account.failures[message.id] = self._error(message, outcome)
                if message.account.of_thread:
                    self._untold.add(message.account)
            elif outcome.offset >= 0:  # a broker may acknowledge a repeated batch without its offset
                if outcome.offset < self._end_offsets.get(outcome.partition, 0):
                    self._end_offsets.clear()  # the topic was recreated, and the old offsets may never be reached
                self._end_offsets[outcome.partition] = outcome.offset + 1
            self._settled.notify_all()

    def _error(self, message: _Message, error: Exception) -> NearkinError:
        if isinstance(error, errors.MessageSizeTooLargeError | errors.RecordListTooLargeError):
            limit = f"max.message.bytes={self._limit}" if self._limit else "max.message.bytes"
            size = message.size - _OVERHEAD_BYTES
            return BadInput(f"{size:,} bytes, even compressed, are over the limit of topic {self._topic} ({limit})")
        return Unavailable(f"Kafka at {self._settings.kafka}: {broker.one_line(error)}")
