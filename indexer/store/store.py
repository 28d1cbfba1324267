"""A collection's documents in Redis, the source of truth."""

import logging
import secrets
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple, Self

import msgspec

from indexer.store import caches, formats, source
from indexer.store.changes import OUTCOMES, Change, Kind, Part, parts_of
from indexer.store.connection import Connection, Full, ReadOnly, script
from indexer.store.records import Record, common_key, pack_record, shard_keys, shard_of, unpack_patches, unpack_record
from nearkin.schema.errors import Unavailable
from nearkin.schema.events import MAX_META_BYTES
from nearkin.settings import Settings

LOG_LENGTH = 20_000

# With the first header a full Redis refuses a script before it starts, and with the second it runs it.
_NEEDS_ROOM, _EVEN_IF_FULL = b"#!lua\n", b"#!lua flags=allow-oom\n"
_WRITE = script("record", "picks", "rules", "write")
_RECODE, _ADOPT, _REWIND = script("recode"), script("adopt"), script("rewind")
_NOTE_FULL = _EVEN_IF_FULL + b"redis.call('SET', KEYS[1], 1, 'EX', 15)"
_REMOVING = {Kind.DELETE, Kind.ERASE}

log = logging.getLogger(__name__)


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
        self.shards = shards

    @property
    def heads(self) -> list[bytes]:
        """Each shard's latest change-log entry."""
        return [shard.get(b"head", b"0-0") for shard in self.shards]

    @property
    def entries(self) -> list[int]:
        """The number of each shard's latest entry."""
        return [entry_number(head) for head in self.heads]

    def total(self, counter: str) -> int:
        return sum(int(shard.get(counter.encode(), 0)) for shard in self.shards)

    def topic_ids(self, topic: str) -> list[str]:
        return [shard.get(_topic_field(topic).encode(), b"").decode() for shard in self.shards]

    def positions(self, topic: str) -> dict[int, int]:
        """For each partition, the next offset of the shard that is furthest behind."""
        prefix = _position_field(topic, "").encode()
        fields = {field for shard in self.shards for field in shard if field.startswith(prefix)}
        return {int(f[len(prefix) :]): min(int(shard.get(f, 0)) for shard in self.shards) for f in fields}

    def covers(self, other: "State") -> bool:
        return not self.shortfall(other)

    def shortfall(self, other: "State") -> int:
        """How far the shards' positions are behind the other's, in sum, for each topic that is the same one in both."""
        behind = 0
        for ours, theirs in zip(self.shards, other.shards, strict=True):
            for field, position in theirs.items():
                if field.startswith(b"position:"):
                    topic = _topic_field(field.decode().split(":")[1]).encode()
                    if ours.get(topic) in (None, theirs[topic]):
                        behind += max(0, int(position) - int(ours.get(field, 0)))
        return behind

    def updated(self, shards: Mapping[int, dict[bytes, bytes]]) -> "State":
        return State([shards.get(number, shard) for number, shard in enumerate(self.shards)])

    def has_reached(self, topic: str, positions: dict[int, int]) -> bool:
        reached = self.positions(topic)
        return all(reached.get(partition, 0) >= offset for partition, offset in positions.items())


class Store:
    """Thread-safe. Every method raises `Unavailable` when Redis is; a write that failed is safe to repeat.

    With Kafka, `settings` has the topic and the mapping that are recorded with the collection.
    """

    def __init__(self, settings: Settings, log_length: int = LOG_LENGTH) -> None:
        self.settings, self.collection = settings, settings.collection
        self.shards = shard_keys(self.collection)
        self.redis = Connection(settings)
        self._log_length, self._was_full = log_length, False
        self._damaged: set[bytes] = set()
        formats.claim(self.redis, self.collection)
        if settings.kafka:
            self.settings = source.agreed(self.redis, settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.redis.close()

    def key(self, name: str) -> str:
        return common_key(self.collection, name)

    def write(
        self,
        changes: Sequence[Change],
        spans: Sequence[Span] = (),
        published: float = 0,
        on_refused: Callable[[dict[int, str]], None] | None = None,
    ) -> Counter[str]:
        """Apply changes in order and count their outcomes. With spans, the changes are theirs, one after another.

        `on_refused` gets the reasons of the changes that a shard refuses, by position, before that shard writes
        anything. Raises `StoreBehind` if a shard refused the whole batch; the others may have taken it.
        """
        parts = parts_of(changes, [(number, offset) for number, span in enumerate(spans, 1) for offset in span.offsets])
        left = {shard: part for shard, part in enumerate(parts) if part.positions or spans or not changes}
        kinds = {kind for kind, _, _ in changes}
        makes_room = bool(changes) and not spans and kinds <= _REMOVING
        batch, counts = self._describe(spans, published or time.time()), []
        while left:
            with caches.discarded(self.settings) if kinds & _REMOVING else nullcontext():
                replies = dict(zip(left, self._run(left, batch, makes_room), strict=True))
            if changes:
                self.wake_replicas()
            for lost in (id for reply in replies.values() if reply for id in reply[2]):
                self.report_gap(f"the damaged record of {_shown(lost)} was replaced, and its patches may be lost")
            if None in replies.values():
                raise StoreBehind
            counts += [outcomes for outcomes, refusals, _ in replies.values() if not refusals]
            left = {shard: part for shard, part in left.items() if replies[shard][1]}
            reasons = {at: why for shard, part in left.items() for at, why in part.refuse(replies[shard][1]).items()}
            if reasons and on_refused:
                on_refused(dict(sorted(reasons.items())))
        if self._was_full and changes and not makes_room:
            self.redis("DEL", self.key("full"))
            self._was_full = False
        return Counter(dict(zip(OUTCOMES, map(sum, zip(*counts, strict=True)), strict=True)))

    def would_refuse(self, changes: Sequence[Change]) -> dict[int, str]:
        """The reasons that `write` would give now. Nothing is written."""
        parts = {shard: part for shard, part in enumerate(parts_of(changes, ())) if part.positions}
        replies = zip(parts.values(), self._run(parts, self._describe((), 0, trial=True), True), strict=True)
        return {at: why for part, reply in replies for at, why in part.refuse(reply[1]).items()}

    def clear(self) -> None:
        """Delete every document, and forget every version, so that the same ones can be stored again."""
        empty = pack_record(b"", b"", b"", b"", b"", b"")
        for keys in self.shards:
            for page in self.pages(keys.documents, 1000):
                self.write([(Kind.ERASE, id, empty) for id in page])
        self.redis.pipeline(("DEL", keys.remembered, keys.expiries, keys.absent) for keys in self.shards)

    def recode(self, records: Sequence[Record], codes: Sequence[bytes]) -> int:
        """Replace the codes of the documents whose bag is still the one in `records`. Returns how many."""
        arguments: dict[int, list[bytes]] = {}
        for record, new in zip(records, codes, strict=True):
            arguments.setdefault(shard_of(record.id), []).extend((record.id, record.digest + new))
        return sum(
            self.redis.pipeline(("EVAL", _RECODE, 1, self.shards[s].documents, *a) for s, a in arguments.items())
        )

    def get(self, ids: Iterable[bytes]) -> list[Record]:
        """The records of those ids that are live, in no order. Every read leaves out, and reports, damaged ones."""
        wanted = by_shard(ids)
        replies = self.redis.pipeline(("HMGET", self.shards[shard].documents, *own) for shard, own in wanted.items())
        return self.live_records(wanted.values(), replies)

    def live_records(self, asked: Iterable[list[bytes]], replies: Sequence[list[bytes | None]]) -> list[Record]:
        """From each shard's ids and its reply to HMGET."""
        pairs = (pair for ids, reply in zip(asked, replies, strict=True) for pair in zip(ids, reply, strict=True))
        return self._unpacked({id: packed for id, packed in pairs if packed is not None})

    def patches(self, document_id: bytes) -> dict[str, Any]:
        """What patches have set in a live document's meta, as one patch would set it."""
        packed = self.redis("HGET", self.shards[shard_of(document_id)].documents, document_id)
        return unpack_patches(packed) if packed and self._unpacked({document_id: packed}) else {}

    def existing(self, ids: Iterable[bytes]) -> set[bytes]:
        """Those that have a record, damaged or not."""
        ids = list(ids)
        replies = self.redis.pipeline(("HEXISTS", self.shards[shard_of(id)].documents, id) for id in ids)
        return {id for id, exists in zip(ids, replies, strict=True) if exists}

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

    def rewind(self, topic: str, partition: int, offset: int) -> None:
        """Lower the position of each shard that is past the offset."""
        field = _position_field(topic, partition)
        self.redis.pipeline(("EVAL", _REWIND, 1, keys.state, field, offset) for keys in self.shards)

    def report_gap(self, message: str, lost: bool = False) -> None:
        """Keep, for `status`, the fact that events may have been missed.

        If they had been applied and are now `lost`, nothing answers from the store until the operator accepts that.
        """
        entry = f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {message}"
        names = ["losses", "gaps"] if lost else ["gaps"]
        self.redis.pipeline(
            command for key in map(self.key, names) for command in (("LPUSH", key, entry), ("LTRIM", key, 0, 19))
        )

    def report_damage(self, ids: Sequence[bytes]) -> None:
        """Keep them for `status`, if Redis takes writes, and log those that are new to this process."""
        if new := [id for id in ids if id not in self._damaged]:
            self._damaged.update(new)
            log.warning("left out for damage in Redis: %s. Send each again, or delete it", listed(new))
        with suppress(Unavailable):
            self.redis("SADD", self.key("damaged"), *ids)

    def is_full(self) -> bool:
        """Whether a shard has no room now, or lately had too little for a batch."""
        try:
            self.redis.pipeline(("EVAL", _NEEDS_ROOM, 1, keys.state) for keys in self.shards)
        except Full:
            return True
        except ReadOnly:
            pass
        return bool(self.redis("EXISTS", self.key("full")))

    def gaps(self) -> list[str]:
        return [entry.decode() for entry in self.redis("LRANGE", self.key("gaps"), 0, -1)]

    def wake_replicas(self) -> None:
        with suppress(Full):  # they look twice a second anyway
            self.redis("XADD", self.key("pulse"), "MAXLEN", 1, "*", "", "")

    def compact(self) -> None:
        self.redis.compact()

    def _run(self, parts: Mapping[int, Part], batch: bytes, even_if_full: bool) -> list[Any]:
        code = (_EVEN_IF_FULL if even_if_full else _NEEDS_ROOM) + _WRITE
        try:
            return self.redis.pipeline(
                ("EVAL", code, len(self.shards[s]), *self.shards[s], batch, b"".join(part.headers), *part.arguments)
                for s, part in parts.items()
            )
        except Full:
            self._was_full = True
            self.redis("EVAL", _NOTE_FULL, 1, self.key("full"))
            raise

    def pages(self, key: str, size: int) -> Iterator[dict[bytes, bytes]]:
        cursor = None
        while cursor != 0:
            cursor, packed = self.redis("HSCAN", key, cursor or 0, "COUNT", size)
            if packed:
                yield packed

    def _scan_shard(self, key: str, page: int) -> Iterator[list[Record]]:
        return filter(None, map(self._unpacked, self.pages(key, page)))

    def _unpacked(self, packed: dict[bytes, bytes]) -> list[Record]:
        records = list(filter(None, map(unpack_record, packed, packed.values())))
        if len(records) < len(packed):
            self.report_damage(sorted(packed.keys() - {record.id for record in records}))
        return records

    def _describe(self, spans: Sequence[Span], published: float, trial: bool = False) -> bytes:
        """Numbers travel as text where Lua would round or reformat them."""
        described: dict[str, Any] = {
            "token": str(secrets.randbits(62)),
            "published": f"{published:.3f}",
            "log_length": str(self._log_length),
            "memory_seconds": round((self.settings.delete_memory_days or 0) * 24 * 3600),
            "meta_limit": MAX_META_BYTES,
            "trial": trial,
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


def listed(ids: Sequence[bytes]) -> str:
    return ", ".join(map(_shown, ids[:5])) + (f" and {len(ids) - 5:,} more" if len(ids) > 5 else "")


def _shown(document_id: bytes) -> str:
    return f"{document_id.decode(errors='backslashreplace')!r:.200}"


def entry_number(entry: bytes) -> int:
    return int(entry.partition(b"-")[0])


def _topic_field(topic: str) -> str:
    return f"topic:{topic}"


def _position_field(topic: str, partition: int | str) -> str:
    return f"position:{topic}:{partition}"
