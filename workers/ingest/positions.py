"""Making the positions in Redis agree with what Kafka really has, and reporting whatever was missed."""

import logging
from collections.abc import Iterable

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from indexer.store.store import Span, Store
from nearkin.kafka import broker
from nearkin.schema.errors import Unavailable
from workers.observability import metrics

log = logging.getLogger(__name__)


def follow_topic(store: Store, admin: KafkaAdminClient, topic: str) -> str:
    """Returns the topic's id. If it has been recreated, the store starts on the new one from its beginning."""
    state = store.state()
    if not (topic_id := broker.topic_id(admin, topic)):
        raise Unavailable(f"topic {topic} does not exist")
    if set(state.topic_ids(topic)) != {topic_id}:
        if set(state.topic_ids(topic)) - {"", topic_id}:  # said first: after adopting, nothing would show it
            _report(store, f"topic {topic} was recreated: events that had not been read from the old one are lost")
        store.adopt(topic, topic_id, state)
    return topic_id


def require_same_topic(admin: KafkaAdminClient, topic: str, topic_id: str) -> None:
    """A consumer asks by the topic's name. Only this, afterwards, shows that its answers were not a new topic's."""
    if broker.topic_id(admin, topic) != topic_id:
        raise Unavailable(f"topic {topic} was deleted or recreated")


def check_ranges(store: Store, admin: KafkaAdminClient, consumer: KafkaConsumer, topic: str, topic_id: str) -> None:
    """Move any position that Kafka can no longer serve."""
    stored = store.state().positions(topic)
    partitions = partitions_of(consumer, topic)
    firsts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
    require_same_topic(admin, topic, topic_id)
    for partition in partitions:
        number, first = partition.partition, firsts[partition]
        if (position := stored.get(number, 0)) > ends[partition]:
            restart_truncated(store, [partition])
        elif position < first:
            missed = f"offsets {position} to {first - 1} of {topic} partition {number}"
            _report(store, f"{missed} were removed by Kafka before they were read")
            store.write([], [Span(topic, topic_id, number, position, first)])


def restart_truncated(store: Store, partitions: Iterable[TopicPartition]) -> None:
    for topic, number in partitions:
        _report(store, f"Kafka lost the end of {topic} partition {number}, which is read again from its start")
        store.forget_position(topic, number)


def partitions_of(consumer: KafkaConsumer, topic: str) -> list[TopicPartition]:
    return [TopicPartition(topic, number) for number in sorted(consumer.partitions_for_topic(topic))]


def _report(store: Store, message: str) -> None:
    log.error(message)
    metrics.GAPS.inc()
    store.report_gap(message)
