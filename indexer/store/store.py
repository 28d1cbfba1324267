"""A collection's documents in Redis, the source of truth."""

import logging
import secrets
import struct
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self

import msgspec

from indexer.store import formats
from indexer.store.connection import Connection, script
from indexer.store.records import SHARDS, Record, common_key, shard_keys, shard_of, unpack_record
from nearkin.settings import Settings

DELETE_MEMORY_SECONDS = 30 * 24 * 3600
LOG_LENGTH = 20_000

_WRITE, _RECODE, _ADOPT = script("write"), script("recode"), script("adopt")
_CHANGE_HEADER = struct.Struct("<BHd")

log = logging.getLogger(__name__)


class Kind(IntEnum):
    UPSERT = 0
    PATCH = 1
    DELETE = 2
    REFUSAL = 3


OUTCOMES = ("stored", "patched", "deleted", "refused", "stale")

# A kind, an id and a packed record.
Change = tuple[Kind, bytes, bytes]


class Span(NamedTuple):
    """The stretch of a Kafka partition that a batch covers, and the offsets of the changes that came from it."""

    topic: str
    topic_id: str
    partition: int
    start: int
    end: int
    offsets: Sequence[int] = ()


class StoreBehind(Exception):
    """A shard lacks events from before the batch, or follows another incarnation of the topic."""


class State:
    """Every shard's counters and positions at about one moment."""

    def __init__(self, shards: Sequence[dict[bytes, bytes]]) -> None:
        self._shards = shards

    @property
    def heads(self) -> list[bytes]:
        """Each shard's latest change-log entry."""
        return [shard.get(b"head", b"0-0") for shard in self._shards]

    @property
    def entries(self) -> list[int]:
        """The number of each shard's latest entry."""
        return [entry_number(head) for head in self.heads]

    def total(self, counter: str) -> int:
        return sum(int(shard.get(counter.encode(), 0)) for shard in self._shards)

    def topic_ids(self, topic: str) -> list[str]:
        return [shard.get(_topic_field(topic).encode(), b"").decode() for shard in self._shards]

    def positions(self, topic: str) -> dict[int, int]:
        """For each partition, the next offset of the shard that is furthest behind."""
        prefix = _position_field(topic, "").encode()
        fields = {field for shard in self._shards for field in shard if field.startswith(prefix)}
        return {int(f[len(prefix) :]): min(int(shard.get(f, 0)) for shard in self._shards) for f in fields}

    def covers(self, other: "State") -> bool:
        return not self.shortfall(other)

    def shortfall(self, other: "State") -> int:
        """How far the shards' positions are behind the other's, in sum, for each topic that is the same one in both."""
        behind = 0
        for ours, theirs in zip(self._shards, other._shards, strict=True):
            for field, position in theirs.items():
                if field.startswith(b"position:"):
                    topic = _topic_field(field.decode().split(":")[1]).encode()
                    if ours.get(topic) in (None, theirs[topic]):
                        behind += max(0, int(position) - int(ours.get(field, 0)))
        return behind

    def updated(self, shards: Mapping[int, dict[bytes, bytes]]) -> "State":
        return State([shards.get(number, shard) for number, shard in enumerate(self._shards)])

    def has_reached(self, topic: str, positions: dict[int, int]) -> bool:
        reached = self.positions(topic)
        return all(reached.get(partition, 0) >= offset for partition, offset in positions.items())


class Store:
    """Thread-safe. Every method raises `Unavailable` when Redis is; a write that failed is safe to repeat."""

    def __init__(self, settings: Settings, log_length: int = LOG_LENGTH) -> None:
        self.collection = settings.collection
        self.shards = shard_keys(self.collection)
        self.redis = Connection(settings)
        self._log_length = log_length
        formats.claim(self.redis, self.collection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.redis.close()

    def key(self, name: str) -> str:
        return common_key(self.collection, name)

    def write(self, changes: Sequence[Change], spans: Sequence[Span] = (), published: float = 0) -> Counter[str]:
        """Apply changes in order and count their outcomes. With spans, the changes are theirs, one after another.

        Raises `StoreBehind` if a shard refused the batch; the others may have taken it.
        """
        origins = [(number, offset) for number, span in enumerate(spans, 1) for offset in span.offsets]
        headers: list[list[bytes]] = [[] for _ in range(SHARDS)]
        arguments: list[list[bytes]] = [[] for _ in range(SHARDS)]
        for (kind, document_id, record), origin in zip(changes, origins or [(0, 0)] * len(changes), strict=True):
            headers[shard := shard_of(document_id)].append(_CHANGE_HEADER.pack(kind, *origin))
            arguments[shard] += document_id, record
        batch = self._describe(spans, published or time.time())
        replies = self.redis.pipeline(
            ("EVAL", _WRITE, len(keys), *keys, batch, b"".join(described), *own)
            for keys, described, own in zip(self.shards, headers, arguments, strict=True)
            if own or spans or not changes
        )
        if changes:
            self.wake_replicas()
        if None in replies:
            raise StoreBehind
        return Counter(dict(zip(OUTCOMES, map(sum, zip(*replies, strict=True)), strict=True)))

    def recode(self, records: Sequence[Record], codes: Sequence[bytes]) -> int:
        """Replace the codes of the documents whose bag is still the one in `records`. Returns how many."""
        arguments: dict[int, list[bytes]] = {}
        for record, new in zip(records, codes, strict=True):
            arguments.setdefault(shard_of(record.id), []).extend((record.id, record.digest + new))
        return sum(
            self.redis.pipeline(("EVAL", _RECODE, 1, self.shards[s].documents, *a) for s, a in arguments.items())
        )

    def get(self, ids: Iterable[bytes]) -> list[Record]:
        """The records of those ids that are live, in no order."""
        wanted = by_shard(ids)
        replies = self.redis.pipeline(("HMGET", self.shards[shard].documents, *own) for shard, own in wanted.items())
        return live_records(wanted.values(), replies)

    def scan(self, page: int = 1000) -> Iterator[list[Record]]:
        """Every document that is live throughout, in no order. One that changes meanwhile may come twice."""
        for keys in self.shards:
            yield from self._scan_shard(keys.documents, page)

    def sample(self, size: int) -> list[Record]:
        """Up to `size` documents. Ids are spread by hash, so whole shards are a fair sample, and a repeatable one.

        Only a collection so large that a shard has several times `size` gives a different sample each time.
        """
        found: dict[bytes, Record] = {}
        for keys in self.shards:
            for records in self._scan_shard(keys.documents, 1000):
                found |= {record.id: record for record in records}
                if len(found) >= 4 * size:
                    break
            if len(found) >= size:
                break
        return [found[document_id] for document_id in sorted(found, key=zlib.crc32)[:size]]

    def count(self) -> int:
        return sum(self.redis.pipeline(("HLEN", keys.documents) for keys in self.shards))

    def state(self) -> State:
        return State(self.redis.pipeline(("HGETALL", keys.state) for keys in self.shards))

    def adopt(self, topic: str, topic_id: str, seen: State) -> None:
        """Follow this incarnation of the topic from its start. `seen` must have been read before `topic_id` was."""
        self.redis.pipeline(
            ("EVAL", _ADOPT, 1, keys.state, _topic_field(topic), old, topic_id, _position_field(topic, ""))
            for keys, old in zip(self.shards, seen.topic_ids(topic), strict=True)
        )

    def forget_position(self, topic: str, partition: int) -> None:
        self.redis.pipeline(("HDEL", keys.state, _position_field(topic, partition)) for keys in self.shards)

    def report_gap(self, message: str) -> None:
        """Keep, for `status`, the fact that events may have been missed."""
        entry = f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {message}"
        self.redis.pipeline([("LPUSH", self.key("gaps"), entry), ("LTRIM", self.key("gaps"), 0, 19)])

    def gaps(self) -> list[str]:
        return [entry.decode() for entry in self.redis("LRANGE", self.key("gaps"), 0, -1)]

    def wake_replicas(self) -> None:
        self.redis("XADD", self.key("pulse"), "MAXLEN", 1, "*", "", "")

    def compact(self) -> None:
        """Rewrite the embedded server's files, which drops what was deleted or replaced. Blocks until it is done."""
        if not self.redis.embedded:
            return
        self._await_rewrite()
        with self.redis.reaching():
            try:
                self.redis.client.bgrewriteaof()
            except Exception as error:
                if "in progress" not in str(error):  # else another command has just asked for the same
                    raise
        if not self._await_rewrite():
            log.warning("the store's files could not be rewritten, so they still hold deleted words: is the disk full?")

    def _scan_shard(self, key: str, page: int) -> Iterator[list[Record]]:
        cursor = None
        while cursor != 0:
            cursor, packed = self.redis("HSCAN", key, cursor or 0, "COUNT", page)
            if packed:
                yield [unpack_record(document_id, record) for document_id, record in packed.items()]

    def _await_rewrite(self) -> bool:
        """Returns whether the last one succeeded."""
        while (info := self.redis.server_info()[0])["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]:
            time.sleep(0.02)
        return info["aof_last_bgrewrite_status"] == "ok"

    def _describe(self, spans: Sequence[Span], published: float) -> bytes:
        """Numbers travel as text where Lua would round or reformat them."""
        described: dict[str, Any] = {
            "token": str(secrets.randbits(62)),
            "published": f"{published:.3f}",
            "log_length": str(self._log_length),
            "memory_seconds": DELETE_MEMORY_SECONDS,
            "spans": [
                {
                    "topic_field": _topic_field(span.topic),
                    "topic_id": span.topic_id,
                    "field": _position_field(span.topic, span.partition),
                    "start": str(span.start),
                    "end": str(span.end),
                }
                for span in spans
            ],
        }
        return msgspec.json.encode(described)


def by_shard(ids: Iterable[bytes]) -> dict[int, list[bytes]]:
    grouped: dict[int, list[bytes]] = {}
    for document_id in ids:
        grouped.setdefault(shard_of(document_id), []).append(document_id)
    return grouped


def live_records(asked: Iterable[list[bytes]], replies: Sequence[list[bytes | None]]) -> list[Record]:
    """From each shard's ids and its reply to HMGET."""
    return [
        unpack_record(document_id, packed)
        for ids, reply in zip(asked, replies, strict=True)
        for document_id, packed in zip(ids, reply, strict=True)
        if packed is not None
    ]


def entry_number(entry: bytes) -> int:
    return int(entry.partition(b"-")[0])


def _topic_field(topic: str) -> str:
    return f"topic:{topic}"


def _position_field(topic: str, partition: int | str) -> str:
    return f"position:{topic}:{partition}"
