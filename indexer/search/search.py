"""One query on one snapshot: make the probe, retrieve candidates, then score and merge."""

import time
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from dbn.kernels.compiled import Array
from dbn.kernels.heap import NO_ROWS
from indexer.index.snapshot import Scope, Snapshot
from indexer.search import collector, freshness
from indexer.search.collector import NOTHING, Ranking
from indexer.search.probe import Probe
from indexer.search.signals import SIGNALS
from indexer.search.votes import votes
from nearkin.schema import conditions
from nearkin.schema.durations import seconds
from nearkin.schema.queries import MAX_RESULTS, Query

# How many results each round of searching is good for. Most queries end in the first, which costs least.
DEPTHS = (20, 100, MAX_RESULTS)
_SPARE = 8
_VARIED_FROM = 100
_UNLIKED_TOPIC = 0.15
_WIDER_FOR_FRESH = 8
_CLOCK_SECONDS = 60  # so that the pages of one answer are nearly always cut from one order
SCORE_ALL_UP_TO = 1000


def scope_of(snapshot: Snapshot, query: Query) -> Scope:
    return snapshot.scope(conditions.parse(query.where) if query.where else [])


class Search:
    """Raises `UnknownDocument` or `BadInput` at once. A query by text needs a probe for each reading of it."""

    def __init__(self, snapshot: Snapshot, query: Query, texts: Sequence[Probe] = ()) -> None:
        self._snapshot, self._query = snapshot, query
        self._alone = query.by if snapshot.model and query.by != "ranked" else None
        self._signals = {self._alone: SIGNALS[self._alone]} if self._alone else SIGNALS
        liked = [snapshot.row(query.id)] if query.id is not None else list(map(snapshot.row, query.like))
        self._liked = texts or [Probe(snapshot.rows, row) for row in liked]
        self._originals = self._hidden = np.array(liked, np.int64) if liked else NO_ROWS
        self._unliked: list[Probe] = []
        if query.unlike or query.exclude:
            unliked, excluded = list(map(snapshot.row, query.unlike)), map(snapshot.find, query.exclude)
            self._unliked = [Probe(snapshot.rows, row) for row in unliked]
            self._hidden = np.array([*liked, *unliked, *(row for row in excluded if row is not None)], np.int64)
        self._scope = scope_of(snapshot, query)

    def page(self) -> tuple[Ranking, Ranking]:
        """The results, and apart from them the copies of the documents that were asked by."""
        query = self._query
        end = query.offset + query.k
        # A page is cut from the rounds in turn, each without the results before it, so pages never overlap or skip.
        depth, *deeper = DEPTHS[bisect_left(DEPTHS, query.k) :]
        ranking, copies = self._round(depth, end)
        while end > depth:
            depth = deeper.pop(0)
            more, _ = self._round(depth, end)
            more = more.take(np.flatnonzero(~np.isin(more.rows, ranking.rows))[: depth - len(ranking.rows)])
            ranking = Ranking(*map(np.append, ranking, more))
        if query.offset or len(ranking.rows) > query.k:
            ranking = ranking.take(slice(query.offset, end))
        return ranking, copies

    def _round(self, depth: int, needed: int) -> tuple[Ranking, Ranking]:
        query, rows = self._query, self._snapshot.rows
        needed = min(needed, depth)
        wanted = max(depth, _VARIED_FROM) if query.diversity else needed
        depth = max(depth, wanted)
        width = (depth + depth // 4 + _SPARE) * (_WIDER_FOR_FRESH if query.fresh else 1) + len(self._hidden)
        while True:
            complete = self._scope.size <= max(SCORE_ALL_UP_TO, 2 * width)
            candidates, unlisted, added = self._everything() if complete else self._retrieve(width, depth)
            found = self._ordered(candidates, self._score(candidates), unlisted)
            if len(self._snapshot.picks.edges) and not self._alone:
                found = self._with_votes(found)
            if query.fresh:
                found = self._ordered(found.rows, found.scores * self._freshness(query.fresh, found.rows), found.copies)
            if not query.collapse:
                ranking, apart = found.take(slice(wanted)).uncounted(), NO_ROWS
                break
            parts, apart, copies = collector.collapse(rows.terms, *found, self._originals, wanted)
            ranking = Ranking(*parts)
            # Copies take the places of real candidates, so the net widens until they no longer matter.
            if complete or copies - added <= width - depth:
                break
            width *= 4
        if query.min_score:
            ranking = ranking.take(ranking.scores >= query.min_score)
        if query.diversity:
            ranking = self._diversified(ranking, needed)
        return ranking, found.take(apart[: query.k]).uncounted() if len(apart) else NOTHING

    def _ordered(self, rows: Array, scores: Array, unlisted: Array) -> Ranking:
        ties, signatures = self._snapshot.rows.ties, self._snapshot.rows.terms.signatures
        return Ranking(*collector.best_first(rows, scores, unlisted, self._hidden, ties, signatures))

    def _with_votes(self, found: Ranking) -> Ranking:
        voted, bonuses = votes(self._snapshot, self._scope, self._originals, found.rows, found.scores)
        if not len(voted):
            return found
        new = np.setdiff1d(voted, found.rows, assume_unique=True)
        rows, scores, unlisted = map(np.append, found, (new, self._score(new), np.zeros_like(new)))
        places = voted.searchsorted(rows).clip(max=len(voted) - 1)
        return self._ordered(rows, scores + (1 - scores) * bonuses[places] * (voted[places] == rows), unlisted)

    def _freshness(self, key: str, rows: Array) -> Array:
        now = (time.time() // _CLOCK_SECONDS + 1) * _CLOCK_SECONDS
        return freshness.factors(self._snapshot, rows, key, seconds(self._query.half_life), now)

    def _everything(self) -> tuple[Array, Array, int]:
        rows = np.flatnonzero(self._scope.allowed)
        return rows, np.zeros_like(rows), 0

    def _retrieve(self, width: int, depth: int) -> tuple[Array, Array, int]:
        """Candidates, how many unlisted copies each stands for, and how many of them came from crowds."""
        snapshot, scope, found = self._snapshot, self._scope, []
        for probe in self._liked:
            count = 0
            for signal in self._signals.values():
                if len(rows := signal.candidates(snapshot, probe, scope, width, count)):
                    found.append(rows)
                    count += len(rows)
        candidates = found[0] if len(found) == 1 else collector.distinct(np.concatenate([NO_ROWS, *found]))
        rows, unlisted = snapshot.crowds.opened(candidates, scope.allowed, self._hidden, snapshot.rows.ties, depth)
        return rows, unlisted, len(rows) - len(candidates)

    def _score(self, rows: Array) -> Array:
        """The mean over liked documents, or the best over a text's readings. As near to an unliked one, it is half."""
        scores = self._against(self._liked[0], rows)
        if len(self._liked) > 1:
            others = [self._against(probe, rows) for probe in self._liked[1:]]
            scores = (np.mean if len(self._originals) else np.max)([scores, *others], axis=0)
        if self._unliked:
            against = np.max([self._nearness(probe, rows) for probe in self._unliked], axis=0)
            scores *= scores**2 / (scores**2 + against**2).clip(1e-12)
        return scores

    def _against(self, probe: Probe, rows: Array) -> Array:
        scores = {name: signal.scores(self._snapshot, probe, rows) for name, signal in self._signals.items()}
        return (
            np.maximum(scores[self._alone], 0)
            if self._alone
            else self._snapshot.ranking.fusion.fuse(probe.size, **scores)
        )

    def _nearness(self, unliked: Probe, rows: Array) -> Array:
        """Whoever turns a document down means its topic too, which adds little to a score by itself."""
        topic = 2 * SIGNALS["vector"].scores(self._snapshot, unliked, rows) - 1
        return self._against(unliked, rows) + _UNLIKED_TOPIC * topic.clip(0)

    def _diversified(self, ranking: Ranking, needed: int) -> Ranking:
        """Maximal marginal relevance: each next result trades its score against its likeness to those before it."""
        weight = self._query.diversity
        order: list[int] = []
        likeness = np.zeros(len(ranking.rows))
        for _ in range(min(needed, len(ranking.rows))):
            merits = (1 - weight) * ranking.scores - weight * likeness
            merits[order] = -np.inf
            order.append(int(merits.argmax()))
            chosen = Probe(self._snapshot.rows, int(ranking.rows[order[-1]]))
            likeness = np.maximum(likeness, self._against(chosen, ranking.rows))
        return ranking.take(np.array(order, np.int64))
