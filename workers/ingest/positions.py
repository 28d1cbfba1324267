"""Making the positions in Redis agree with what Kafka really has, and reporting whatever was missed."""

import logging
from collections.abc import Iterable

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import OffsetSpec

from indexer.store.store import Span, Store
from nearkin.kafka import broker, topics
from nearkin.kafka.topics import WRITES
from nearkin.schema.errors import Unavailable
from nearkin.settings import Settings
from workers.observability import metrics

log = logging.getLogger(__name__)


def follow_topic(store: Store, admin: KafkaAdminClient, settings: Settings) -> str:
    """Returns the topic's id. If it has been recreated, the store starts on the new one from its beginning."""
    state, topic = store.state(), settings.events_topic
    if not (topic_id := broker.topic_id(admin, topic)):
        raise Unavailable(f"topic {topic} does not exist")
    if set(state.topic_ids(topic)) != {topic_id}:
        if set(state.topic_ids(topic)) - {"", topic_id}:  # said first: after adopting, nothing would show it
            # If the new topic has been read before, this Redis is from a backup, and lacks the old one's last events.
            restored = topic_id not in state.topic_ids(topic) and any(topics.committed(admin, settings, True).values())
            report(
                store, f"topic {topic} was recreated: events that had not been read from the old one are lost", restored
            )
        store.adopt(topic, topic_id, state)
    return topic_id


def follow_writes(
    store: Store, admin: KafkaAdminClient, settings: Settings, writes: broker.Topic, topic_id: str
) -> None:
    """`follow_topic` and `check_ranges` for the topic of nearkin's own writes."""
    state = store.state()
    if set(state.topic_ids(writes.name)) - {"", writes.id}:
        report(store, f"topic {writes.name} was recreated: events that had not been read from the old one are lost")
        store.forget_position(settings.events_topic, WRITES)
    store.adopt(writes.name, writes.id, state)
    _check_ranges(store, admin, settings, writes, topic_id)


def require_same_topic(admin: KafkaAdminClient, name: str, topic_id: str) -> broker.Topic:
    """A consumer asks by the topic's name. Only this, afterwards, shows that its answers were not a new topic's."""
    if not (topic := broker.describe(admin, name)) or topic.id != topic_id:
        raise Unavailable(f"topic {name} was deleted or recreated")
    return topic


def check_ranges(store: Store, admin: KafkaAdminClient, settings: Settings, topic_id: str) -> None:
    """Move any position that Kafka can no longer serve. One without a leader is left until its reader fails."""
    _check_ranges(store, admin, settings, require_same_topic(admin, settings.events_topic, topic_id), topic_id)


def restart_truncated(store: Store, partitions: Iterable[TopicPartition]) -> None:
    for topic, number in partitions:
        report(store, f"Kafka lost the end of {topic} partition {number}, which is read again from its start")
        store.forget_position(topic, number)


def report(store: Store, message: str, lost: bool = False) -> None:
    log.error(message)
    metrics.GAPS.inc()
    store.report_gap(message, lost)


def _check_ranges(
    store: Store, admin: KafkaAdminClient, settings: Settings, topic: broker.Topic, topic_id: str
) -> None:
    name, applied = settings.events_topic, topics.committed(admin, settings)
    stored = store.state().positions(name)
    firsts, ends = topics.offsets(admin, topic, OffsetSpec.EARLIEST), topics.offsets(admin, topic)
    require_same_topic(admin, topic.name, topic.id)
    for number, first in firsts.items():
        known_as = number if topic.name == name else WRITES
        if (position := stored.get(known_as, 0)) > ends[number]:
            restart_truncated(store, [TopicPartition(name, known_as)])
        elif position < first:
            missed = f"offsets {position} to {first - 1} of {topic.name} partition {number}"
            report(store, f"{missed} were removed by Kafka before they were read", position < applied.get(known_as, 0))
            store.write([], [Span(name, topic_id, known_as, position, first)])
