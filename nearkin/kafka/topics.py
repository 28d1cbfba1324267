"""Where a collection's events are in Kafka, and how far they go. Call these inside `broker.reaching`.

nearkin's own writes stay out of a topic that is somebody else's. They go to a topic of one partition beside it, which
positions and receipts count as partition `WRITES` of the first.
"""

from collections.abc import Mapping

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import OffsetSpec

from nearkin.kafka import broker
from nearkin.schema.errors import Unavailable
from nearkin.settings import Settings

WRITES = 999_999_999
# On each of those writes: the other topic's id, a space, and where its partitions ended, as a receipt.
AFTER_HEADER = "nearkin-after"

_MAPPING = ("id_field", "text_field", "title_field", "label_field", "version_field", "meta_fields")


def is_foreign(settings: Settings) -> bool:
    """A topic that had to be named, and needs a mapping to be read, was written for something else."""
    mapped = settings.envelope == "debezium" or any(getattr(settings, name) for name in _MAPPING)
    return mapped and settings.events_topic != Settings(collection=settings.collection).events_topic


def writes_topic(settings: Settings) -> str:
    return f"{settings.events_topic}.nearkin-writes"


def describe_writes(admin: KafkaAdminClient, settings: Settings) -> broker.Topic | None:
    """Only who reads a foreign topic must have the right to."""
    return broker.describe(admin, writes_topic(settings), or_denied=not is_foreign(settings))


def create_writes(admin: KafkaAdminClient, settings: Settings) -> None:
    """It keeps events as long as the other does, or a replay would bring back a document without its patches."""
    if not broker.topic_id(admin, writes_topic(settings)):
        beside = broker.configuration(admin, settings.events_topic)
        kept = beside.get("retention.ms", "-1") if "delete" in beside.get("cleanup.policy", "") else "-1"
        broker.create_if_missing(admin, writes_topic(settings), 1, {"cleanup.policy": "delete", "retention.ms": kept})


def may_be_compacted(configuration: Mapping[str, str]) -> bool:
    return "compact" in configuration.get("cleanup.policy", "compact")


def offsets(admin: KafkaAdminClient, topic: broker.Topic, at: int = OffsetSpec.LATEST) -> dict[int, int]:
    """For each partition that has a leader: its end, its start, or its first offset from a time on (else its end)."""
    found = admin.list_partition_offsets({TopicPartition(topic.name, number): at for number in topic.led})
    ends = offsets(admin, topic) if at >= 0 else {}
    return {p.partition: place.offset if place.offset >= 0 else ends[p.partition] for p, place in found.items()}


def ends(admin: KafkaAdminClient, settings: Settings) -> dict[int, int]:
    """Of the partitions that have a leader, `WRITES` included."""
    topic, writes = broker.describe(admin, settings.events_topic), describe_writes(admin, settings)
    found = offsets(admin, topic) if topic else {}
    return found | ({WRITES: offsets(admin, writes)[0]} if writes and 0 in writes.led else {})


def leaderless(admin: KafkaAdminClient, name: str) -> list[int]:
    topic = broker.describe(admin, name)
    return topic.leaderless if topic else []


def committed(admin: KafkaAdminClient, settings: Settings, strictly: bool = False) -> dict[int, int]:
    """The furthest that ingest has ever stored of today's topic, `WRITES` included.

    A commit names its topic's id. Those of earlier releases do not, and count unless `strictly`.
    """
    described = filter(None, (broker.describe(admin, settings.events_topic), describe_writes(admin, settings)))
    ids = {topic.name: topic.id for topic in described}
    return {
        number if name == settings.events_topic else WRITES: commit.offset
        for (name, number), commit in broker.commits(admin, settings.consumer_group).items()
        if name in ids and (commit.metadata == ids[name] or not (commit.metadata or strictly)) and commit.offset >= 0
    }


def place_now(admin: KafkaAdminClient, name: str) -> bytes:
    """The value of `AFTER_HEADER`."""
    topic = broker.describe(admin, name)
    if not topic or topic.leaderless:
        raise Unavailable(f"topic {name} is missing or has a partition without a leader, so writes cannot be ordered")
    return f"{topic.id} {as_receipt(offsets(admin, topic))}".encode()


def as_receipt(offsets: Mapping[int, int]) -> str:
    return ",".join(f"{partition}:{offset}" for partition, offset in sorted(offsets.items()))
