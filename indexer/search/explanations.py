"""Why a result is related: the words that it shares with what was asked. Words are in Redis alone."""

import contextlib
from collections.abc import Iterator

import numpy as np

from dbn.model.ranking import Ranking
from dbn.text.analyzer import analyze
from dbn.text.bags import Bags
from indexer.store.store import Store
from nearkin.schema.errors import Unavailable
from nearkin.schema.queries import Hit

_SHARED_WORDS = 8
_RECORDS_AT_ONCE = 50
# Words such as "the" weigh next to nothing. They would only pad the list, and by themselves explain no match.
_FAINTEST_BESIDE_THE_FIRST, _FAINTEST_TOGETHER = 1 / 50, 0.002


def explain(hits: list[Hit], ids: list[str], texts: list[str], store: Store, ranking: Ranking) -> None:
    """Fill in `why`, for a query by those ids or texts. While Redis is down the answer still comes, without it."""
    with contextlib.suppress(Unavailable):
        asked = {
            key: weight
            for row in _weighed(ranking, _stored(store, ids) if ids else analyze(texts))
            for key, weight, _ in row
        }
        for first in range(0, len(hits), _RECORDS_AT_ONCE):
            some = hits[first : first + _RECORDS_AT_ONCE]
            bags = _stored(store, [hit.id for hit in some])
            rows = [
                [(weight * asked[key], entry) for key, weight, entry in row if key in asked]
                for row in _weighed(ranking, bags)
            ]
            chosen = [_strongest(shared) for shared in rows]
            entries, wanted = (
                sorted({entry for row in chosen for entry in row}),
                np.zeros(len(bags.terms.hashes), np.bool_),
            )
            wanted[entries] = True
            words = dict(zip(entries, bags.spell(wanted, "-"), strict=True))
            for hit, own in zip(some, chosen, strict=True):
                hit.why, hit.by_meaning = [words[entry] for entry in own], not own


def _strongest(shared: list[tuple[float, int]]) -> list[int]:
    if sum(strength for strength, _ in shared) < _FAINTEST_TOGETHER:
        return []
    shared.sort(key=lambda pair: -pair[0])
    entries = (entry for strength, entry in shared if strength >= shared[0][0] * _FAINTEST_BESIDE_THE_FIRST)
    return list(dict.fromkeys(entries))[:_SHARED_WORDS]


def _weighed(ranking: Ranking, bags: Bags) -> Iterator[Iterator[tuple[int, float, int]]]:
    """For each bag its keys, each with its part of a unit vector and the entry of `bags.terms` that spells it."""
    stemmed = ranking.weigh(bags)
    weights = stemmed.values()
    for own in map(slice, stemmed.indptr, stemmed.indptr[1:]):
        unit = weights[own] / np.linalg.norm(weights[own])
        yield zip(stemmed.keys[own].tolist(), unit.tolist(), stemmed.first[own].tolist(), strict=True)


def _stored(store: Store, ids: list[str]) -> Bags:
    stored = {record.id.decode(): record.bag for record in store.get({id.encode() for id in ids})}
    return Bags.from_blobs([stored.get(id, b"") for id in ids])
