"""Why a result is related: the words that it shares with what was asked. Words are in Redis alone."""

import contextlib
from collections.abc import Iterator
from itertools import islice

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.ranking import Ranking
from dbn.model.stemmed import Stemmed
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
        asked, weights = _weighed(ranking, _stored(store, ids) if ids else analyze(texts))
        # A last key above all others ends each search.
        keys, places = np.unique(np.append(asked.keys, 1 << 32), return_index=True)
        weights = np.append(weights, 0)[places]
        for first in range(0, len(hits), _RECORDS_AT_ONCE):
            some = hits[first : first + _RECORDS_AT_ONCE]
            stemmed, own = _weighed(ranking, bags := _stored(store, [hit.id for hit in some]))
            found = keys.searchsorted(stemmed.keys)
            strengths = own * weights[found] * (keys[found] == stemmed.keys)
            chosen = [_strongest(strengths[row], stemmed.first[row]) for row in _rows(stemmed)]
            words = iter(bags.spell(np.array([entry for row in chosen for entry in row], np.int64), "-"))
            for hit, row in zip(some, chosen, strict=True):
                hit.why, hit.by_meaning = list(islice(words, len(row))), not row


def _strongest(strengths: Array, entries: Array) -> list[int]:
    if strengths.sum() < _FAINTEST_TOGETHER:
        return []
    (strong,) = (strengths >= strengths.max() * _FAINTEST_BESIDE_THE_FIRST).nonzero()
    return list(dict.fromkeys(entries[strong[np.argsort(-strengths[strong], kind="stable")]].tolist()))[:_SHARED_WORDS]


def _weighed(ranking: Ranking, bags: Bags) -> tuple[Stemmed, Array]:
    """With each key's part of its bag's unit vector."""
    stemmed = ranking.weigh(bags)
    weights = stemmed.values()
    for row in _rows(stemmed):
        weights[row] /= np.linalg.norm(weights[row])
    return stemmed, weights


def _rows(stemmed: Stemmed) -> Iterator[slice]:
    return map(slice, stemmed.indptr, stemmed.indptr[1:])


def _stored(store: Store, ids: list[str]) -> Bags:
    stored = {record.id.decode(): record.bag for record in store.get({id.encode() for id in ids})}
    return Bags.from_blobs([stored.get(id, b"") for id in ids])
