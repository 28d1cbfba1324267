"""Changing an index, and publishing snapshots of it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.classifier import Classifier
from dbn.model.lexicon import Weighted
from dbn.model.model import Model
from dbn.model.ranking import Ranking
from dbn.text.bags import Bags, hash_words
from indexer.index.columns import Infos, with_room
from indexer.index.crowds import ALONE, CrowdsWriter
from indexer.index.filters import Derived, Filters
from indexer.index.graph import Graph, GraphView
from indexer.index.ids import Ids
from indexer.index.meta import MetaBatch
from indexer.index.picks import PicksWriter
from indexer.index.postings import Postings
from indexer.index.rows import Rows, appended, make_rows
from indexer.index.snapshot import Snapshot
from indexer.index.vocabulary import Vocabulary
from indexer.store import codes
from indexer.store.records import Info, Record, decode_info
from nearkin.schema.errors import NearkinError

MAX_ROWS = 1 << 30  # a row's number is an int32
# Below this a scan is about as quick as the graph, and it is exact and costs nothing to keep.
MIN_GRAPH_ROWS = 100_000

# A category and the confidence in it. A document with no label and no known word has neither.
Guess = tuple[str | None, float | None]


class Prepared(NamedTuple):
    rows: Rows
    meta: MetaBatch
    rare_words: list[str]
    guesses: list[Guess]  # empty without a classifier


def predicted(classifier: Classifier, weighted: Weighted) -> list[Guess]:
    """Confidence is rounded, so that a condition on it agrees with the figure that is shown."""
    numbers, confidences = classifier.predict(weighted)
    pairs = zip(numbers.tolist(), confidences.astype(float).round(3).tolist(), strict=True)
    return [(classifier.labels[number], confidence) if number >= 0 else (None, None) for number, confidence in pairs]


def _filterable(info: Info) -> dict[str, Any]:
    meta = info.meta or {}
    return meta if info.label is None else {"label": info.label} | meta


class IndexWriter:
    """For one thread at a time. Nothing that it does is seen before `publish`.

    Rows are appended and never changed: an update kills a row and adds another.
    """

    def __init__(self, source: Model | Ranking, expected: int = 0) -> None:
        self._model = source if isinstance(source, Model) else None
        self._ranking = source.ranking if isinstance(source, Model) else source
        self._lexicon, self._vocabulary = self._ranking.lexicon, Vocabulary(self._ranking.lexicon.words)
        self._classifier = self._model.classifier if self._model else None
        self._ids, self._infos, self._live, self._expected = Ids(expected), Infos(), 0, expected
        self._rows = self.prepare([]).rows
        self._alive, self._alive_is_published = np.zeros(expected, np.bool_), False
        self._categories, self._confidences = Derived[str]("category"), Derived[float]("confidence")
        self._filters = Filters(self._categories, self._confidences) if self._classifier else Filters()
        self._postings, self._crowds = Postings(), CrowdsWriter()
        self._picks = PicksWriter()
        self._graph: Graph | None = None

    def prepare(self, records: Sequence[Record], bags: Bags | None = None) -> Prepared:
        """The costly part of adding records. It reads nothing that changes, so any thread may do it."""
        bags = bags or codes.bags_of(records)
        weighted = self._lexicon.weigh(bags.terms)
        found = codes.of_records(self._model, records, weighted) if self._model else None
        stemmed = self._ranking.weigh(bags)
        rows = make_rows(self._ranking, stemmed, found, hash_words([record.id.decode() for record in records]))
        infos = [decode_info(record.info) for record in records]
        guesses = predicted(self._classifier, weighted) if self._classifier else []
        guesses = [(info.label, 1.0) if info.label else guess for info, guess in zip(infos, guesses, strict=False)]
        return Prepared(rows, MetaBatch([_filterable(info) for info in infos]), stemmed.unknown, guesses)

    def add(self, records: Sequence[Record], prepared: Prepared | None = None) -> None:
        """Add or replace records, whose ids must be distinct."""
        prepared, start, end = prepared or self.prepare(records), len(self._ids), len(self._ids) + len(records)
        if end > MAX_ROWS:
            raise NearkinError(f"a replica holds at most {MAX_ROWS:,} documents")
        self._rows, self._alive = (
            appended(self._rows, start, prepared.rows, self._expected),
            with_room(self._alive, end),
        )
        self._alive[start:end] = True
        self._live += len(records)
        self._kill(self._ids.append([record.id for record in records]))
        self._infos.extend([record.info for record in records])
        self._crowds.add(self._rows.terms, self._alive, start, end)
        self._picks.add(start, records)
        self._vocabulary.add(prepared.rare_words)
        self._filters.extend(start, prepared.meta)
        self._categories.extend([category for category, _ in prepared.guesses])
        self._confidences.extend([confidence for _, confidence in prepared.guesses])

    def remove(self, ids: Iterable[bytes]) -> None:
        self._kill(np.array([self._ids.find(id, len(self._ids)) for id in set(ids)], np.int64))

    @property
    def unlinked(self) -> int:
        """How many rows the graph has yet to reach."""
        if self._graph:
            return len(self._ids) - self._graph.reached
        return len(self._ids) if self._model and self._live >= MIN_GRAPH_ROWS else 0

    def link(self, count: int) -> None:
        """Bring up to this many more rows into the graph. A crowd is in it as its leader, dead or alive."""
        if count := min(count, self.unlinked):
            self._graph = self._graph or Graph(2 * len(self._rows.vectors))
            rows = np.arange(self._graph.reached, self._graph.reached + count)
            leaders = self._crowds.leaders[rows]
            wanted = (self._alive[rows] & (leaders == ALONE) | (leaders == rows)) & self._rows.has_codes[rows]
            self._graph.extend(self._rows, wanted, self._live)

    def publish(self) -> Snapshot:
        self._postings = self._postings.extended(self._rows.terms, self._crowds.leaders, len(self._ids))
        self._alive_is_published, graph = True, self._graph
        return Snapshot(
            model=self._model,
            ranking=self._ranking,
            alive=self._alive[: len(self._ids)],
            documents=self._live,
            ids=self._ids,
            infos=self._infos,
            rows=self._rows,
            postings=self._postings,
            crowds=self._crowds.view(),
            graph=GraphView(graph, graph.reached, graph.changes) if graph else None,
            picks=self._picks.view(),
            vocabulary=self._vocabulary,
            filters=self._filters,
            categories=self._categories,
            confidences=self._confidences,
        )

    def _kill(self, rows: Array) -> None:
        rows = rows[rows >= 0]
        if not len(rows := rows[self._alive[rows]]):
            return
        if self._alive_is_published:
            self._alive, self._alive_is_published = self._alive.copy(), False
        self._alive[rows] = False
        self._live -= len(rows)
        if self._graph:
            self._graph.remove(rows[self._crowds.leaders[rows] == ALONE].tolist())
