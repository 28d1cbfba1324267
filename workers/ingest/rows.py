"""Changes to a table that need the stored documents: an update that leaves out long values, a new key, a truncate."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from kafka import KafkaAdminClient, TopicPartition

from dbn.text.analyzer import retitled
from indexer.store.records import Info, decode_info
from indexer.store.store import Store
from nearkin.kafka import broker, topics
from nearkin.kafka.records import Message, until_end
from nearkin.readers.mapping import Change, Partial, Truncate
from nearkin.readers.topic import TopicReader
from nearkin.schema import events
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event
from nearkin.settings import Settings
from workers.ingest.own_writes import place_of
from workers.ingest.portion import Portion

# Debezium writes a change of key as a delete that names the new key, and an insert that names the old.
NEW_KEY, OLD_KEY = b"__debezium.newkey", b"__debezium.oldkey"
NO_DOCUMENT = (
    "the update leaves out a long value, and no document is stored that has it: snapshot the row again, "
    "and set the table's REPLICA IDENTITY to FULL"
)

_SETTLE_SECONDS = 2.0  # for what was sent to other partitions at the same time to arrive
_STALL_SECONDS = 60.0
_SKEW_MS = 5000

log = logging.getLogger(__name__)


class _Kept(msgspec.Struct, array_like=True):
    """What a document has that its row's next event may lack. `bag` is None if there was no document."""

    timestamp: int
    info: bytes = b"{}"
    bag: bytes | None = None
    patched: bytes = b"{}"


class _Wait(NamedTuple):
    offset: int
    since: float
    barrier: dict[int, int] | None = None
    reached: dict[int, int] | None = None


class Rows:
    """Each step can be repeated, so a worker may die anywhere."""

    def __init__(
        self, settings: Settings, store: Store, admin: KafkaAdminClient, portion: Portion, reader: TopicReader
    ) -> None:
        self._settings, self._store, self._admin, self._portion, self._reader = settings, store, admin, portion, reader
        self._moves, self._tables = store.key("moves"), store.key("tables")
        self._waits: dict[int, _Wait] = {}
        self._stalled_until = 0
        self._warned = False
        reader.watch_tables(lambda name: store.redis("SADD", self._tables, name))

    def add(self, partition: int, message: Message, change: Change) -> bool:
        """False if it must wait for other partitions: try it again later. Raises `BadInput` to refuse it."""
        if isinstance(change, Truncate):
            return self._truncate(partition, message)
        event, headers = change.event if isinstance(change, Partial) else change, message[4]
        if event.deleted and (move := self._move(event.id, headers.get(NEW_KEY), 1)):
            self._leave(move, event.id, message)
        elif event.text is not None and (move := self._move(event.id, headers.get(OLD_KEY), -1)):
            return self._arrive(move, partition, message, change)
        self._add(partition, message, change, None)
        return True

    def _add(self, partition: int, message: Message, change: Event | Partial, moved: _Kept | None) -> None:
        event, bag = (change, None) if isinstance(change, Event) else self._completed(change, moved)
        patched = msgspec.json.decode(moved.patched) if moved else {}
        patch = [Event(event.id, meta=patched, patch=True)] if patched else []
        self._portion.add_together(partition, message, [event, *patch], bag)

    def _completed(self, change: Partial, moved: _Kept | None) -> tuple[Event, bytes | None]:
        new = change.event
        old = moved if moved and moved.bag is not None else self._kept(new.id)
        if old.bag is None:
            raise BadInput(NO_DOCUMENT)
        info: Info = decode_info(old.info)
        unsent = {k: v for k, v in (info.meta or {}).items() if change.meta == "all" or k in change.meta}
        title, label = info.title if change.title else new.title, info.label if change.label else new.label
        whole = msgspec.structs.replace(new, title=title, label=label, meta=unsent | (new.meta or {}) or None)
        whole = events.decode(events.encode(whole))  # the limits hold for the sum
        if not change.text:
            return whole, None
        if new.text and not self._warned:
            self._warned = True
            log.warning(
                "an update left out one of several text columns, so words that it removed from the others stay: "
                "set the table's REPLICA IDENTITY to FULL"
            )
        # Taking the other columns' terms off and putting them on again adds only those that are new.
        bag = retitled(old.bag, new.text, new.text) if new.text else old.bag
        if new.text or title != info.title:
            bag = retitled(bag, info.title or "", title or "")
        return msgspec.structs.replace(whole, text=""), bag

    def _kept(self, id: str, timestamp: int = 0) -> _Kept:
        record = self._portion.stored(id)
        return _Kept(timestamp, record.info, record.bag) if record else _Kept(timestamp)

    def _move(self, id: str, other_key: bytes | None, order: int) -> bytes | None:
        """The old id and the new, unless they are the same."""
        other = self._reader.id_in_header(other_key) if other_key else None
        return None if other is None or str(other) == id else msgspec.json.encode([id, str(other)][::order])

    def _leave(self, move: bytes, id: str, message: Message) -> None:
        kept = self._kept(id, message[1])
        if found := kept.bag is not None:
            kept.patched = msgspec.json.encode(self._store.patches(id.encode()))
        if found or message[3] is not None:  # the tombstone that follows a delete has nothing to add
            self._store.redis("HSET" if found else "HSETNX", self._moves, move, msgspec.msgpack.encode(kept))

    def _arrive(self, move: bytes, partition: int, message: Message, change: Event | Partial) -> bool:
        timestamp = message[1]
        moved = self._left(move, timestamp)
        if not moved and timestamp > self._stalled_until:
            if not self._others_reached(partition, message, lambda t: topics.offsets(self._admin, t, timestamp + 1)):
                return False
            moved = self._left(move, timestamp)
        self._add(partition, message, change, moved)
        self._portion.store()
        self._store.redis("HDEL", self._moves, move)
        return True

    def _left(self, move: bytes, timestamp: int) -> _Kept | None:
        packed = self._store.redis("HGET", self._moves, move)
        kept = msgspec.msgpack.decode(packed, type=_Kept) if packed else None
        return kept if kept and abs(kept.timestamp - timestamp) < 1000 * _STALL_SECONDS else None  # else an older move

    def _truncate(self, partition: int, message: Message) -> bool:
        """Other partitions may be past it already. So all is deleted, and they are read again from there."""
        if (tables := self._store.redis("SCARD", self._tables)) > 1:
            raise BadInput(f"one of the topic's {tables} tables was truncated, and its documents cannot be told apart")
        if not self._others_reached(partition, message, lambda topic: self._places_after(topic, partition, message)):
            return False
        places = (self._waits.pop(partition).barrier or {}) | {partition: message[0]}
        if writes := topics.describe_writes(self._admin, self._settings):

            def is_later(write: Message) -> bool:
                return place_of(write[4])[1].get(partition, 0) > message[0]

            places[topics.WRITES] = self._firsts(writes, message[1] - 1000 * int(_STALL_SECONDS), is_later)[0]
        self._store.clear()
        for number, offset in places.items():
            self._store.rewind(self._portion.topic, number, offset)
        log.info("the table was truncated, so every document is deleted")
        self._portion.reach(partition, message[0] + 1)
        self._portion.store()
        return True

    def _places_after(self, topic: broker.Topic, partition: int, truncate: Message) -> dict[int, int]:
        clocks = self._clocks(truncate)

        def is_later(message: Message) -> bool:
            pairs = zip(self._clocks(message), clocks, strict=True)
            return next((own > its for own, its in pairs if None not in (own, its) and own != its), False)

        others = topic._replace(led=[number for number in topic.led if number != partition])
        return self._firsts(others, truncate[1] - _SKEW_MS, is_later)

    def _clocks(self, message: Message) -> list[Any]:
        """A tombstone has none: it deletes what the event before it has deleted."""
        with suppress(BadInput):
            if isinstance(message[3], bytes):
                return [*self._reader.clocks(message[3]), message[1]]
        return [None] * (TopicReader.CLOCKS + 1)

    def _firsts(self, topic: broker.Topic, since: int, wanted: Callable[[Message], bool]) -> dict[int, int]:
        """For each partition, the first such message from that time on, or else its end."""
        firsts, starts = topics.offsets(self._admin, topic), topics.offsets(self._admin, topic, max(since, 0))
        with broker.consumer(self._settings) as consumer:
            for number, start in starts.items():
                consumer.assign([partition := TopicPartition(topic.name, number)])
                consumer.seek(partition, start)
                firsts[number] = next((m[0] for _, m in until_end(consumer) if wanted(m)), firsts[number])
        return firsts

    def _others_reached(
        self, partition: int, message: Message, barrier_of: Callable[[broker.Topic], dict[int, int]]
    ) -> bool:
        self._portion.store()
        now, wait = time.monotonic(), self._waits.get(partition)
        if not wait or wait.offset != message[0]:
            wait = self._waits[partition] = _Wait(message[0], now)
        if wait.barrier is None:
            topic = broker.describe(self._admin, self._portion.topic)
            settled = now > wait.since + _SETTLE_SECONDS or time.time() > (message[1] + 2 * _SKEW_MS) / 1000
            if not topic or topic.leaderless or not (settled or len(topic.led) == 1):
                return False
            wait = wait._replace(barrier=barrier_of(topic) if len(topic.led) > 1 else {})
        reached = self._store.state().positions(self._portion.topic)
        wait = self._waits[partition] = wait if reached == wait.reached else wait._replace(since=now, reached=reached)
        if now > wait.since + _STALL_SECONDS:  # two events of one millisecond can wait for each other
            self._stalled_until = message[1] + _SKEW_MS
            return True
        return all(reached.get(number, 0) >= end for number, end in (wait.barrier or {}).items() if number != partition)
