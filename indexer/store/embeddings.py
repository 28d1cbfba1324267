"""What the teacher made of some documents, kept for the next training. Each goes when its document's words do."""

from collections.abc import Sequence

from indexer.store.connection import script
from indexer.store.records import Record, shard_of
from indexer.store.store import Store

_EMBED = script("embed")


def read(store: Store) -> list[bytes]:
    pages = (page for keys in store.shards for page in store.pages(keys.embeddings, 1000))
    return list({id: blob for page in pages for id, blob in page.items()}.values())


def replace(store: Store, records: Sequence[Record], blobs: Sequence[bytes]) -> None:
    """Keep these and no others. One whose document has changed since its record was read is left out."""
    arguments: list[list[bytes]] = [[] for _ in store.shards]
    for record, blob in zip(records, blobs, strict=True):
        arguments[shard_of(record.id)] += record.id, record.digest + blob
    for keys, own in zip(store.shards, arguments, strict=True):
        store.redis.pipeline([("DEL", keys.embeddings), ("EVAL", _EMBED, 2, keys.documents, keys.embeddings, *own)])
