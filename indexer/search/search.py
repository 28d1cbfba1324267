"""Answering a query from an index: gather candidates, score them, collapse copies, and cut the page."""

from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array
from indexer.index.index import Index
from indexer.index.rows import Rows
from indexer.search import scoring
from indexer.search.scans import nearest_bits, nearest_vectors
from indexer.search.scoring import BITS, RANKED, TERMS, VECTOR
from indexer.store.records import decode_info
from nearkin.schema import conditions
from nearkin.schema.queries import MAX_RESULTS, Answer, Hit, Query

# How many results each round of searching is good for. Most queries end in the first, which costs least.
DEPTHS = (20, 100, MAX_RESULTS)
_SPARE = 8
_VARIED_FROM = 100
_SCORE_ALL_UP_TO = 1000
# Past this many rows, `ranked` takes more vectors in place of a scan of the bits: they find as much, and sooner.
_RANK_WITH_BITS_UP_TO, _VECTORS_FOR_BITS = 250_000, 3
_WAYS = {"ranked": RANKED, "vector": VECTOR, "bits": BITS}
_GRAPH_WIDTHS = {RANKED: 48, VECTOR: 128}  # what the graph misses, `ranked` mostly still finds by terms or by bits
_NO_ROWS = np.zeros(0, np.int64)

# Where a query's terms and codes are: a row of the index, or of a batch of texts.
Probe = tuple[Rows, int]


class _Ranking(NamedTuple):
    rows: Array
    scores: Array
    copies: Array


class Search:
    """One query. The index must not change until it is answered."""

    def __init__(self, index: Index, query: Query, text: Probe | None = None) -> None:
        self._index, self._query = index, query
        self._by = _WAYS[query.by] if index.model else TERMS
        self._bits = index.model.bits if index.model else 0
        self._trust = scoring.trust_in_codes(index.lexicon.documents)
        liked = [index.row(each) for each in (query.like if query.id is None else [query.id])]
        unliked = [index.row(each) for each in query.unlike]
        self._originals = np.array(liked, np.int64)
        self._liked = [text] if text else [(index.rows, row) for row in liked]
        self._unliked = [(index.rows, row) for row in unliked]
        excluded = map(index.find, query.exclude)
        self._hidden = np.array([*liked, *unliked, *(row for row in excluded if row is not None)], np.int64)
        self._allowed, self._passing = index.alive, len(index)
        if query.where:
            self._allowed = index.alive & index.filters.passing(conditions.parse(query.where), len(index.ids))
            self._passing = int(np.count_nonzero(self._allowed))

    def answer(self) -> Answer:
        query = self._query
        end = query.offset + query.k
        # A page is cut from the rounds in turn, each without the results before it, so pages never overlap or skip.
        depth, *deeper = (depth for depth in DEPTHS if depth >= query.k)
        ranking, copies = self._rank(depth, end)
        while end > depth:
            depth = deeper.pop(0)
            more, _ = self._rank(depth, end)
            rest = np.flatnonzero(~np.isin(more.rows, ranking.rows))[: depth - len(ranking.rows)]
            ranking = _Ranking(*(np.append(had, new[rest]) for had, new in zip(ranking, more, strict=True)))
        page = _Ranking(*(part[query.offset : end] for part in ranking))
        return Answer(self._index.model_name, self._hits(page), self._hits(copies))

    def _rank(self, depth: int, needed: int) -> tuple[_Ranking, _Ranking]:
        """The best results, and apart from them the copies of the documents that were asked by."""
        query, index = self._query, self._index
        needed = min(needed, depth)
        wanted = max(depth, _VARIED_FROM) if query.diversity else needed
        depth = max(depth, wanted)
        width = depth + depth // 4 + _SPARE + len(self._hidden)
        while True:
            complete = self._passing <= max(_SCORE_ALL_UP_TO, 2 * width)
            candidates = np.flatnonzero(self._allowed) if complete else self._candidates(width)
            candidates = scoring.distinct_except(candidates, self._hidden)
            rows, scores = scoring.best_first(candidates, self._scores(candidates), index.rows.ties)
            if not query.collapse:
                leaders, apart = np.arange(min(wanted, len(rows))), _NO_ROWS
                counts = np.zeros_like(leaders)
                break
            leaders, counts, apart, copies = scoring.collapse(index.rows, rows, self._originals, wanted)
            # Copies take the places of real candidates, so the net widens until they no longer matter.
            if complete or copies <= width - depth:
                break
            width *= 4
        ranking = _Ranking(rows[leaders], scores[leaders], counts)
        if query.min_score:
            ranking = _Ranking(*(part[ranking.scores >= query.min_score] for part in ranking))
        if query.diversity:
            ranking = self._diversified(ranking, needed)
        apart = apart[: query.k]
        return ranking, _Ranking(rows[apart], scores[apart], np.zeros(len(apart), np.int64))

    def _candidates(self, width: int) -> Array:
        index, found = self._index, [_NO_ROWS]
        rows, without_bits = index.rows, self._by == RANKED and self._passing > _RANK_WITH_BITS_UP_TO
        vector_width = width * _VECTORS_FOR_BITS if without_bits else width
        for probes, probe in self._liked:
            if self._by <= RANKED:
                found.append(
                    index.postings.best(probes, probe, rows.ties, self._allowed, bool(self._query.where), width)
                )
            if not probes.has_codes[probe]:
                continue
            if self._by != BITS:
                found += self._near_vector(probes.vectors[:, probe].copy(), vector_width)
            if self._by != VECTOR and not without_bits:
                words = probes.words[:, probe].copy()
                found.append(nearest_bits(rows.words, rows.has_codes, rows.ties, self._allowed, words, width))
        return np.concatenate(found)

    def _near_vector(self, vector: Array, width: int) -> list[Array]:
        """From the graph as far as it reaches, and from a scan beyond that. Filters are scanned: it is quicker."""
        graph, rows = self._index.graph, self._index.rows
        linked = graph.nearest(vector, width, _GRAPH_WIDTHS[self._by]) if graph and not self._query.where else None
        found, start = ([linked], graph.reached) if graph and linked is not None else ([], 0)
        if start < len(self._allowed):
            found.append(nearest_vectors(rows.vectors, rows.has_codes, rows.ties, self._allowed, start, vector, width))
        return found

    def _scores(self, candidates: Array) -> Array:
        """The mean over the liked documents. It is halved for a candidate that is as near to an unliked one."""
        scores, *others = (self._against(probe, candidates) for probe in self._liked)
        if others:
            scores = np.mean([scores, *others], axis=0)
        if self._unliked:
            against = np.max([self._against(probe, candidates) for probe in self._unliked], axis=0)
            scores *= scores**2 / (scores**2 + against**2).clip(1e-12)
        return scores

    def _against(self, probe: Probe, candidates: Array) -> Array:
        return scoring.scores(self._index.rows, candidates, *probe, self._by, self._bits, self._trust)

    def _diversified(self, ranking: _Ranking, needed: int) -> _Ranking:
        """Maximal marginal relevance: each next result trades its score against its likeness to those before it."""
        weight = self._query.diversity
        order: list[int] = []
        likeness = np.zeros(len(ranking.rows))
        for _ in range(min(needed, len(ranking.rows))):
            merits = (1 - weight) * ranking.scores - weight * likeness
            merits[order] = -np.inf
            order.append(int(merits.argmax()))
            chosen = self._index.rows, int(ranking.rows[order[-1]])
            likeness = np.maximum(likeness, self._against(chosen, ranking.rows))
        return _Ranking(*(part[order] for part in ranking))

    def _hits(self, ranking: _Ranking) -> list[Hit]:
        index, hits = self._index, []
        for row, score, copies in zip(
            ranking.rows.tolist(), ranking.scores.tolist(), ranking.copies.tolist(), strict=True
        ):
            info = decode_info(index.infos[row])
            hits.append(Hit(index.ids[row].decode(), score, info.title, info.meta, info.label, copies))
            if index.classifier:
                hits[-1].category, hits[-1].confidence = index.categories[row], index.confidences[row]
        return hits
