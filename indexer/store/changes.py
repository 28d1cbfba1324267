"""Changes as the write script takes them, and what it says of them."""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from indexer.store.records import SHARDS, decode_picks, pack_patches, pack_picks, pack_record, pack_version, shard_of
from nearkin.schema.events import MAX_META_BYTES, Event

OUTCOMES = ("stored", "patched", "deleted", "refused", "stale", "picked")
MOST_PICKS = 64  # as in picks.lua

_HEADER = struct.Struct("<BHd")
_REASONS = {
    b"meta": f"with the document's patches, `meta` would be {{:,}} bytes, over the limit of {MAX_META_BYTES:,}",
    b"removed": f"the keys that patches have removed would take {{:,}} bytes, over the limit of {MAX_META_BYTES:,}: "
    "send the whole document with a higher version",
    b"damaged": "the document's record in Redis is damaged: send the whole document again",
}


class Kind(IntEnum):
    UPSERT = 0
    PATCH = 1
    DELETE = 2
    REFUSAL = 3  # only counted
    UPSERT_KEEPING_PATCHES = 4
    ERASE = 5  # a delete that is not remembered
    PICK = 6
    PICKED = 7  # a pick's other end


# A kind, an id and a packed record.
Change = tuple[Kind, bytes, bytes]


def bare_change(event: Event) -> Change:
    """Of an event that needs no analysis: any but an upsert."""
    if event.picked is not None:
        others = [other.encode() for other in dict.fromkeys(event.picked) if other != event.id]
        return Kind.PICK, event.id.encode(), _picks(others[:MOST_PICKS], by=False)
    kind, patches = (Kind.PATCH, pack_patches(event.meta or {})) if event.patch else (Kind.DELETE, b"")
    return kind, event.id.encode(), pack_record(b"", pack_version(event.version), b"", patches, b"", b"")


class Part(NamedTuple):
    """One shard's changes. `positions` are theirs in the batch, and `arguments` has each one's id and record."""

    positions: list[int]
    headers: list[bytes]
    arguments: list[bytes]

    def refuse(self, refusals: Sequence[tuple[int, bytes, int]]) -> dict[int, str]:
        """Turn the changes that the script refused into refusals. Returns the reasons by position."""
        for number, _, _ in refusals:
            self.headers[number] = bytes([Kind.REFUSAL]) + self.headers[number][1:]
        return {self.positions[number]: _REASONS[cause].format(size) for number, cause, size in refusals}


def parts_of(changes: Sequence[Change], origins: Sequence[tuple[int, int]]) -> list[Part]:
    """An origin is the number of a change's span and its offset. Without any, the changes are not from Kafka."""
    parts = [Part([], [], []) for _ in range(SHARDS)]
    for position, ((kind, id, record), origin) in enumerate(
        zip(changes, origins or [(0, 0)] * len(changes), strict=True)
    ):
        positions, headers, arguments = parts[shard_of(id)]
        positions.append(position)
        headers.append(_HEADER.pack(kind, *origin))
        arguments += id, record
        if kind == _PICK:
            other_end = _picks([id], by=True)
            for other in decode_picks(record[_PICKS_AT:])[0]:
                positions, headers, arguments = parts[shard_of(other)]
                positions.append(position)
                headers.append(_HEADER.pack(Kind.PICKED, *origin))
                arguments += other, other_end
    return parts


def _picks(ids: list[bytes], by: bool) -> bytes:
    return pack_record(b"", b"", b"", pack_picks(ids, by), b"", b"")


_PICK, _PICKS_AT = Kind.PICK, len(_picks([], False))  # looking a member up would slow the loop over every change
