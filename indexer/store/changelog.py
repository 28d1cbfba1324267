"""Reading the shards' change logs: which ids have changed since a given point."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from indexer.store.records import Record
from indexer.store.store import State, Store, by_shard
from indexer.store.store import entry_number as number

_ENTRIES_PER_READ = 16
_ID_SIZE = struct.Struct("<H")


class LostTrack(Exception):
    """The log was trimmed past the reader, or Redis was rewound to before it."""


class Changes(NamedTuple):
    """`state` is the store's as of these changes, or None if there are more to read."""

    ids: set[bytes]
    cursors: list[bytes]
    published: list[float]
    state: State | None
    entries_behind: int


def read(store: Store, cursors: Sequence[bytes]) -> Changes:
    """The next few entries after each shard's cursor."""
    state = store.state()
    moved = {shard: head for shard, head in enumerate(state.heads) if head != cursors[shard]}
    replies = store.redis.pipeline(
        ("XRANGE", store.shards[shard].log, number(cursors[shard]) + 1, number(head), "COUNT", _ENTRIES_PER_READ)
        for shard, head in moved.items()
    )
    ids: set[bytes] = set()
    published, cursors = set(), list(cursors)
    for shard, entries in zip(moved, replies, strict=True):
        if not entries or entries[0][1][b"after"] != cursors[shard]:
            raise LostTrack
        for _, fields in entries:
            ids.update(_ids_in(fields[b"ids"]))
            published.add(float(fields[b"published"]))
        cursors[shard] = entries[-1][0]
    behind = sum(abs(number(head) - number(cursors[shard])) for shard, head in moved.items())
    return Changes(ids, cursors, list(published), state if cursors == state.heads else None, behind)


def fetch(store: Store, ids: Iterable[bytes], seen: State) -> tuple[list[Record], State]:
    """The records that are live, and a state that is no older than they are, to pass as `seen` next time.

    Records are always the latest, so they may be ahead of the reader's cursors. A Redis that was rewound to between
    the two would go unnoticed by `read`. So the same connection then tells whether the log still has what was seen.
    """
    wanted, heads = by_shard(ids), seen.heads
    commands: list[tuple[object, ...]] = []
    for shard, own in wanted.items():
        keys, head = store.shards[shard], heads[shard]
        commands += [("HMGET", keys.documents, *own), ("HGETALL", keys.state), ("XRANGE", keys.log, head, head)]
    replies = store.redis.pipeline(commands)
    if any(number(heads[shard]) and not entry for shard, entry in zip(wanted, replies[2::3], strict=True)):
        raise LostTrack
    records = store.live_records(wanted.values(), replies[::3])
    return records, seen.updated(dict(zip(wanted, replies[1::3], strict=True)))


def latest_ids(store: Store, since: Sequence[int], limit: int) -> set[bytes]:
    """Up to about `limit` of the ids that changed most recently, after the given entry number of each shard."""
    ids: set[bytes] = set()
    share = -(-limit // len(since))
    for keys, after in zip(store.shards, since, strict=True):
        own: dict[bytes, None] = {}
        end = b"+"
        while len(own) < share and (entries := store.redis("XREVRANGE", keys.log, end, after + 1, "COUNT", 64)):
            for _, fields in entries:
                own |= dict.fromkeys(_ids_in(fields[b"ids"]))
            end = b"(" + entries[-1][0]
        ids.update(list(own)[:share])
    return ids


def wait(store: Store, pulse: bytes, seconds: float) -> bytes:
    """Block until something was written after `pulse`, or for that long. Returns the pulse to pass next time."""
    with store.redis.reaching():
        reply = store.redis.client.xread({store.key("pulse"): pulse}, block=int(seconds * 1000))
    return reply[0][1][-1][0] if reply else pulse


def _ids_in(packed: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(packed):
        start = at + _ID_SIZE.size
        at = start + _ID_SIZE.unpack_from(packed, at)[0]
        yield packed[start:at]
