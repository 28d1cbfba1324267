"""A bounded sample of documents in memory, from the store or from files."""

import zlib
from collections.abc import Iterable, Set
from typing import NamedTuple, Self

from dbn.evaluation.halves import halve_text
from dbn.text.analyzer import analyze
from dbn.text.bags import Bags
from indexer.store.records import decode_info, decode_picks
from indexer.store.store import Store
from nearkin.schema.events import Event

MAX_DOCUMENTS = 20_000
TITLE_LENGTH = 120

_MAX_PICKS = 200_000


class Sampled(NamedTuple):
    """`halves` has the bags of the two halves of the text, which the store does not keep."""

    id: str
    title: str | None
    label: str | None
    bag: bytes
    halves: tuple[bytes, bytes] | None


class Corpus(NamedTuple):
    """`documents` is a repeatable sample of `total` documents. `picks` has pairs of ids, of which the first picked."""

    total: int
    documents: list[Sampled]
    picks: Set[tuple[str, str]] = frozenset()

    @classmethod
    def from_store(cls, store: Store, needed: Set[str] = frozenset()) -> Self:
        """The documents with the `needed` ids are in the sample."""
        documents, records = [], store.sample(MAX_DOCUMENTS)
        missing = {id.encode() for id in needed} - {record.id for record in records}
        records += store.get(sorted(missing))
        ends = {record.id: decode_picks(record.picks) for record in records if record.picks}
        picks = {(a.decode(), b.decode()) for a in ends for b in ends[a][0] if b in ends and a in ends[b][1]}
        for record in records:
            info = decode_info(record.info)
            title = info.title and info.title[:TITLE_LENGTH]
            documents.append(Sampled(record.id.decode(), title, info.label, record.bag, None))
        return cls(max(store.count(), len(documents)), documents, picks)

    @classmethod
    def from_events(cls, events: Iterable[Event], limit: int = MAX_DOCUMENTS, needed: Set[str] = frozenset()) -> Self:
        """Keeps the `needed` ids and those with the lowest hashes, and no text, so memory does not grow.

        The last event of an id wins. Outside the sample no id is remembered, so there every text counts in `total`.
        """

        def rank(document_id: str) -> int:
            return zlib.crc32(document_id.encode()) - (1 << 32) * (document_id in needed)

        kept: dict[str, Sampled] = {}
        picks: set[tuple[str, str]] = set()
        passed_over, highest = 0, 1 << 32
        for event in events:
            if event.deleted:
                kept.pop(event.id, None)
            elif event.picked and len(picks) < _MAX_PICKS:
                picks.update((event.id, other) for other in event.picked)
            elif event.text is None:
                continue
            elif rank(event.id) > highest:
                passed_over += 1
            else:
                kept[event.id] = _analyzed(event)
                if len(kept) > limit + limit // 4:
                    lowest = sorted(kept, key=rank)[:limit]
                    passed_over, highest = passed_over + len(kept) - limit, rank(lowest[-1])
                    kept = {id: kept[id] for id in lowest}
        return cls(passed_over + len(kept), [kept[id] for id in sorted(kept, key=rank)[:limit]], picks)

    @property
    def bags(self) -> Bags:
        return Bags.from_blobs([document.bag for document in self.documents])


def _analyzed(event: Event) -> Sampled:
    text = event.indexed_text
    bag, first, second = analyze([text, *halve_text(text)], [event.title, None, None]).blobs()
    return Sampled(event.id, (event.title or text)[:TITLE_LENGTH], event.label, bag, (first, second))
