"""Why a result is related: the words that it shares with what was asked. Words are in Redis alone."""

import contextlib

import numpy as np

from dbn.model.lexicon import Lexicon
from dbn.text.analyzer import analyze
from dbn.text.bags import Bags
from indexer.store.store import Store
from nearkin.schema.errors import Unavailable
from nearkin.schema.queries import Hit, Query

_SHARED_WORDS = 8
_RECORDS_AT_ONCE = 50


def explain(hits: list[Hit], query: Query, store: Store, lexicon: Lexicon) -> None:
    """Fill in `why`. While Redis is down the answer still comes, without it."""
    asked = query.like if query.id is None else [query.id]
    with contextlib.suppress(Unavailable):
        own = _stored_bags(store, list(map(str, asked))) if asked else analyze([query.text or ""])
        words, weighted = own.spell(np.ones(len(own.terms.hashes), np.bool_)), lexicon.weigh(own.terms)
        strengths = dict(zip(weighted.hashes.tolist(), zip(weighted.weights.tolist(), words, strict=True), strict=True))
        for first in range(0, len(hits), _RECORDS_AT_ONCE):
            some = hits[first : first + _RECORDS_AT_ONCE]
            others = lexicon.weigh(_stored_bags(store, [hit.id for hit in some]).terms)
            for hit, start, end in zip(some, others.indptr, others.indptr[1:], strict=False):
                terms = zip(others.hashes[start:end].tolist(), others.weights[start:end].tolist(), strict=True)
                shared = [
                    (weight * strengths[term][0], strengths[term][1]) for term, weight in terms if term in strengths
                ]
                shared.sort(key=lambda pair: (-pair[0], pair[1]))
                # Words such as "the" weigh next to nothing, and would only pad the list.
                hit.why = [word for strength, word in shared[:_SHARED_WORDS] if strength >= shared[0][0] / 50]


def _stored_bags(store: Store, ids: list[str]) -> Bags:
    stored = {record.id.decode(): record.bag for record in store.get({id.encode() for id in ids})}
    return Bags.from_blobs([stored.get(id, b"") for id in ids])
