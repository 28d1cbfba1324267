"""Records that Redis no longer holds as they were written. Each is left out of every answer, and `status` lists it."""

from contextlib import suppress
from typing import TYPE_CHECKING

from indexer.store.records import Record
from indexer.store.store import Store
from nearkin.schema.errors import Unavailable

if TYPE_CHECKING:
    from dbn.text.bags import Bags


def intact(store: Store, records: list[Record], bags: "Bags | None" = None) -> list[Record]:
    """Those whose bag still has its digest: `records` itself, if all do. The store has checked their other parts."""
    if bags is None:
        from indexer.store.codes import bags_of  # which brings numba, and `status` mostly does without

        bags = bags_of(records)
    if bags.digests.tobytes() == b"".join([record.digest for record in records]):
        return records
    ordered, unordered = bags.digests.view("V8").tolist(), _unordered_digests(bags)
    damaged = {r.id for r, *digests in zip(records, ordered, unordered, strict=True) if r.digest not in digests}
    if not damaged:
        return records
    store.report_damage(sorted(damaged))
    return [record for record in records if record.id not in damaged]


def search(store: Store) -> None:
    """Read every record, which reports those that are damaged."""
    for records in store.scan():
        intact(store, records)


def unmended(store: Store) -> list[bytes]:
    """The ids that were reported, and have not been replaced or deleted since."""
    if not (reported := set(store.redis("SMEMBERS", store.key("damaged")))):
        return []
    damaged = store.existing(reported) - {record.id for record in intact(store, store.get(reported))}
    with suppress(Unavailable):
        store.redis.pipeline(("SREM", store.key("damaged"), id) for id in reported - damaged)
    return sorted(damaged)


def _unordered_digests(bags: "Bags") -> list[bytes]:
    """The earliest records of format 1 have a digest that leaves out the order of terms."""
    import numpy as np

    indptr, hashes, counts = bags.terms[:3]
    entries = hashes.astype(np.uint64) << np.uint64(16) | counts
    for _ in range(2):
        entries = (entries ^ entries >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    digests: list[bytes] = np.diff(np.insert(entries.cumsum(), 0, 0)[indptr]).view("V8").tolist()
    return digests
