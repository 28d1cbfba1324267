"""The versions that a collection is stored in, and the one-way step from an earlier release's to this one's."""

import msgspec

from indexer.store.connection import Connection, script
from indexer.store.records import FORMAT, SHARDS, common_key
from nearkin.schema.errors import NearkinError

# dbn.text.analyzer.VERSION, which a test ties to this. Importing it would cost every command numba's start-up.
ANALYZER_VERSION = 2

_GUARDED = script("guarded")


class _Versions(msgspec.Struct):
    format: int
    shards: int
    analyzer: int


def claim(redis: Connection, collection: str) -> None:
    """Mark a new or older collection as this release's, which earlier ones then refuse. Refuse a newer one.

    It is one write: earlier records and bags are read as they are, beside later ones.
    """
    key, ours = common_key(collection, "format"), msgspec.json.encode(_Versions(FORMAT, SHARDS, ANALYZER_VERSION))
    while (stored := redis("GET", key) or b"") != ours:
        if stored and not _is_readable(stored):
            raise NearkinError(
                f"collection {collection!r} is stored as {stored.decode(errors='replace'):.200}, but this nearkin "
                f"reads {ours.decode()}: install the release that wrote it, or a later one"
            )
        redis("EVAL", _GUARDED, 2, key, key, 1, stored, 2, "SET", ours)


def _is_readable(stored: bytes) -> bool:
    try:
        found = msgspec.json.decode(stored, type=_Versions)
    except ValueError:
        return False
    return found.format <= FORMAT and found.shards == SHARDS and found.analyzer <= ANALYZER_VERSION
