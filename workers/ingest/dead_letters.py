"""Events that could not be read, kept in a topic of their own with the reason."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaProducer, TopicPartition, errors

from nearkin.kafka import broker, topics
from nearkin.kafka.records import until_end
from nearkin.readers.topic import is_native
from nearkin.schema.errors import BadInput
from nearkin.settings import Settings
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
    def place(self) -> tuple[str, str, int, int]:
        topic, topic_id, partition, offset = self.origin.split(":")
        return topic, topic_id, int(partition), int(offset)


def ensure_letters_topic(admin: KafkaAdminClient, settings: Settings) -> None:
    """Raises, naming the right, unless this account can write to it."""
    if settings.letters_topic in (settings.events_topic, topics.writes_topic(settings)):
        raise BadInput(f"dead_letter_topic must not be {settings.letters_topic}, which ingest reads")
    broker.create_if_missing(admin, settings.letters_topic, 1, {"cleanup.policy": "delete"})
    broker.require_right(admin, settings.letters_topic, "Write")


class DeadLetterWriter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer: KafkaProducer | None = None

    def write(self, letters: Sequence[DeadLetter]) -> None:
        """Blocks until Kafka has acknowledged them all."""
        kept = [_cut(letter) if _size(letter) > broker.MAX_MESSAGE_BYTES else letter for letter in letters]
        for letter, delivery in [(letter, self._send(letter)) for letter in kept]:
            try:
                delivery.get(_DELIVERY_SECONDS)
            except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
                self._send(_cut(letter)).get(_DELIVERY_SECONDS)
        metrics.DEAD_LETTERS.inc(len(letters))

    def close(self) -> None:
        if self._producer:
            self._producer.close(timeout=0)

    def _send(self, letter: DeadLetter) -> Any:
        topic = self._settings.letters_topic
        if not self._producer:
            with broker.connect_admin(self._settings) as admin:
                ensure_letters_topic(admin, self._settings)
            self._producer = broker.connect(
                KafkaProducer,
                self._settings,
                acks="all",
                enable_idempotence=False,  # with it, one oversized message would be fatal to the producer
                compression_type="gzip",  # which every service has
                max_request_size=4 * broker.MAX_MESSAGE_BYTES,
                max_block_ms=_DELIVERY_SECONDS * 1000,
            )
        headers = [(_REASON, letter.reason.encode(errors="replace")), (_ORIGIN, letter.origin.encode())]
        headers.append((_PUBLISHED, b"%d" % letter.published))
        headers += [broker.NATIVE_HEADER] * letter.native + [(_CUT, b"1")] * (not letter.whole)
        # One partition keeps them in the order in which they were refused.
        return self._producer.send(topic, letter.value, letter.key or b"", headers, partition=0)


class DeadLetterReader:
    """Reads the letters that have not been dismissed. A consumer group's offsets remember which have."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._topic = settings, settings.letters_topic
        with broker.connect_admin(settings) as admin, broker.reaching(settings):
            topic = broker.describe(admin, self._topic)
            self._partitions = [TopicPartition(self._topic, n) for n in topic.led + topic.leaderless] if topic else []
            self._consumer = broker.consumer(settings, group_id=f"nearkin.{self._topic}")

    def letters(self) -> Iterator[DeadLetter]:
        """Those that are there now, each once, though a batch that ingest repeats writes its letters again."""
        seen = set()
        with broker.reaching(self._settings):
            self._consumer.assign(self._partitions)
            for _, (_, _, key, value, headers) in until_end(self._consumer):
                origin, reason, published = (headers.get(name.encode()) for name in (_ORIGIN, _REASON, _PUBLISHED))
                if origin and reason and published and origin not in seen and not isinstance(value, BadInput):
                    seen.add(origin)
                    native, whole = is_native(headers), _CUT.encode() not in headers
                    yield DeadLetter(
                        origin.decode(), reason.decode(), key or None, value, native, int(published), whole
                    )

    def dismiss(self) -> None:
        """Those that were read will not be read again."""
        if self._partitions:
            with broker.reaching(self._settings):
                self._consumer.commit()

    def close(self) -> None:
        self._consumer.close(autocommit=False)


def _size(letter: DeadLetter) -> int:
    return len(letter.key or b"") + len(letter.value or b"")


def _cut(letter: DeadLetter) -> DeadLetter:
    return letter._replace(key=(letter.key or b"")[:_LONGEST_KEPT_KEY], value=None, whole=False)
