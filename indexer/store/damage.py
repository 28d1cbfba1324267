"""Records that Redis no longer holds as they were written. Each is left out of every answer, and `status` lists it."""

from typing import TYPE_CHECKING

from indexer.store.records import Record
from indexer.store.store import Store

if TYPE_CHECKING:
    from dbn.text.bags import Bags


def intact(store: Store, records: list[Record], bags: "Bags | None" = None) -> list[Record]:
    """Those whose bag still has its digest: `records` itself, if all do. The store has checked their other parts."""
    if bags is None:
        from indexer.store.codes import bags_of  # which brings numba, and `status` mostly does without

        bags = bags_of(records)
    if bags.digests.tobytes() == b"".join([record.digest for record in records]):
        return records
    pairs = list(zip(records, bags.digests.view("V8").tolist(), strict=True))
    store.report_damage([record.id for record, digest in pairs if record.digest != digest])
    return [record for record, digest in pairs if record.digest == digest]


def search(store: Store) -> None:
    """Read every record, which reports those that are damaged."""
    for records in store.scan():
        intact(store, records)


def unmended(store: Store) -> list[bytes]:
    """The ids that were reported, and have not been replaced or deleted since."""
    if not (reported := set(store.redis("SMEMBERS", store.key("damaged")))):
        return []
    damaged = store.existing(reported) - {record.id for record in intact(store, store.get(reported))}
    store.redis.pipeline(("SREM", store.key("damaged"), id) for id in reported - damaged)
    return sorted(damaged)
