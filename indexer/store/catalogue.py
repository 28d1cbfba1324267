"""The collections that one Redis holds."""

from collections.abc import Iterable
from typing import Any

import msgspec

from indexer.store.connection import Connection
from indexer.store.records import common_key, shard_keys


class Collection(msgspec.Struct):
    """`bytes` is Redis's estimate of the memory that its documents, log and models take."""

    name: str
    documents: int
    bytes: int


def collections(redis: Connection) -> list[Collection]:
    found = []
    for name in sorted({key.decode().split(":")[1] for key in _keys(redis, common_key("*", "format"))}):
        shards = shard_keys(name)
        keys = [common_key(name, "weights"), *(key for shard in shards for key in shard)]
        sizes = redis.pipeline(("MEMORY USAGE", key, "SAMPLES", 100) for key in keys)
        documents = sum(redis.pipeline(("HLEN", shard.documents) for shard in shards))
        found.append(Collection(name, documents, sum(filter(None, sizes))))
    return found


def drop(redis: Connection, name: str) -> None:
    """The key that lists it goes last, so a drop that was cut short can be repeated."""
    marker = common_key(name, "format").encode()
    redis.pipeline(("UNLINK", key) for key in _keys(redis, f"nearkin:{name}:*") if key != marker)
    redis("UNLINK", marker)
    redis.compact()


def _keys(redis: Connection, pattern: str) -> Iterable[Any]:
    with redis.reaching():
        return set(redis.client.scan_iter(match=pattern, count=1000))
