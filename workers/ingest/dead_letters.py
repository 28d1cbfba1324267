"""Events that could not be read, kept in a topic of their own with the reason."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kafka import KafkaConsumer, KafkaProducer, errors

from nearkin.kafka import broker
from nearkin.settings import Settings
from workers.ingest.positions import partitions_of
from workers.observability import metrics

_REASON, _ORIGIN, _PUBLISHED, _CUT = "nearkin-reason", "nearkin-origin", "nearkin-published", "nearkin-value-dropped"
_DELIVERY_SECONDS = 30
_LONGEST_KEPT_KEY = 4096


class DeadLetter(NamedTuple):
    """`origin` is the topic, its id, the partition and the offset. `whole` is False if the value was too large."""

    origin: str
    reason: str
    key: bytes | None
    value: bytes | None
    native: bool
    published: int  # in milliseconds
    whole: bool = True

    @property
    def place(self) -> tuple[int, int]:
        """The partition and the offset."""
        *_, partition, offset = self.origin.split(":")
        return int(partition), int(offset)


class DeadLetterWriter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer: KafkaProducer | None = None

    def write(self, letters: Sequence[DeadLetter]) -> None:
        """Blocks until Kafka has acknowledged them all."""
        for letter, delivery in [(letter, self._send(letter)) for letter in letters]:
            try:
                delivery.get(_DELIVERY_SECONDS)
            except errors.MessageSizeTooLargeError:
                cut = letter._replace(key=(letter.key or b"")[:_LONGEST_KEPT_KEY], value=None, whole=False)
                self._send(cut).get(_DELIVERY_SECONDS)
        metrics.DEAD_LETTERS.inc(len(letters))

    def close(self) -> None:
        if self._producer:
            self._producer.close(timeout=0)

    def _send(self, letter: DeadLetter) -> Any:
        topic = self._settings.letters_topic
        if not self._producer:
            broker.ensure_topic(self._settings, topic)
            self._producer = broker.connect(
                KafkaProducer,
                self._settings,
                acks="all",
                enable_idempotence=False,  # with it, one oversized message would be fatal to the producer
                compression_type="zstd",
                max_request_size=4 * broker.MAX_MESSAGE_BYTES,
                max_block_ms=_DELIVERY_SECONDS * 1000,
            )
        headers = [(_REASON, letter.reason.encode()), (_ORIGIN, letter.origin.encode())]
        headers.append((_PUBLISHED, b"%d" % letter.published))
        headers += [broker.NATIVE_HEADER] * letter.native + [(_CUT, b"1")] * (not letter.whole)
        # One partition keeps them in the order in which they were refused.
        return self._producer.send(topic, letter.value, letter.key or b"", headers, partition=0)


class DeadLetterReader:
    """Reads the letters that have not been dismissed. A consumer group's offsets remember which have."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._topic = settings, settings.letters_topic
        with broker.connect_admin(settings) as admin, broker.reaching(settings):
            self._exists = broker.topic_id(admin, self._topic) is not None
            self._consumer = broker.connect(
                KafkaConsumer,
                settings,
                group_id=f"nearkin.{self._topic}",
                enable_auto_commit=False,
                auto_offset_reset="earliest",
            )

    def letters(self) -> Iterator[DeadLetter]:
        """Those that are there now, each once, though a batch that ingest repeats writes its letters again."""
        if not self._exists:
            return
        seen = set()
        with broker.reaching(self._settings):
            self._consumer.assign(partitions_of(self._consumer, self._topic))
            for record in records_until_end(self._consumer):
                headers = dict(record.headers)
                origin, reason, published = (headers.get(name, b"").decode() for name in (_ORIGIN, _REASON, _PUBLISHED))
                if origin and origin not in seen:
                    seen.add(origin)
                    native, whole = broker.NATIVE_HEADER in record.headers, _CUT not in headers
                    yield DeadLetter(origin, reason, record.key or None, record.value, native, int(published), whole)

    def dismiss(self) -> None:
        """Those that were read will not be read again."""
        if self._exists:
            with broker.reaching(self._settings):
                self._consumer.commit()

    def close(self) -> None:
        self._consumer.close(autocommit=False)


def records_until_end(consumer: KafkaConsumer) -> Iterator[Any]:
    """The records of the assigned partitions, up to where they end now."""
    ends = consumer.end_offsets(list(consumer.assignment())) if consumer.assignment() else {}
    deadline = time.monotonic() + _DELIVERY_SECONDS
    while any(consumer.position(partition) < end for partition, end in ends.items()):
        for records in consumer.poll(1000).values():
            yield from records
            deadline = time.monotonic() + _DELIVERY_SECONDS
        if time.monotonic() > deadline:
            raise errors.KafkaTimeoutError(f"no records came for {_DELIVERY_SECONDS} s")
