"""Changing an index, and publishing snapshots of it."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.model import Model
from dbn.model.ranking import Ranking
from dbn.text.bags import Bags
from indexer.index.columns import Column, Infos, with_room
from indexer.index.crowds import ALONE, CrowdsWriter
from indexer.index.filters import Derived, Filters, LateFilters
from indexer.index.graph import Graph, GraphView
from indexer.index.ids import Ids
from indexer.index.meta import MetaBatch
from indexer.index.picks import PicksWriter
from indexer.index.postings import Postings, Segment
from indexer.index.prepared import Prepared, from_bags, meta_of
from indexer.index.rows import Rows, appended, taken
from indexer.index.snapshot import Snapshot
from indexer.index.terms import TermRows
from indexer.index.vocabulary import Vocabulary
from indexer.store import codes
from indexer.store.records import Record, decode_info
from nearkin.schema.errors import NearkinError

MAX_ROWS = 1 << 30  # a row's number is an int32
# Below this a scan is about as quick as the graph, and it is exact and costs nothing to keep.
MIN_GRAPH_ROWS = 100_000


class IndexWriter:
    """For one thread at a time. Nothing that it does is seen before `publish`.

    Rows are appended and never changed: an update kills a row and adds another.
    """

    def __init__(
        self, source: Model | Ranking, expected: int = 0, vocabulary: Vocabulary | None = None, rows: Rows | None = None
    ) -> None:
        """It takes over a `vocabulary`, for rows that come from another index. `rows` is for `from_parts`."""
        self._model = source if isinstance(source, Model) else None
        self._ranking = source.ranking if isinstance(source, Model) else source
        self._vocabulary = vocabulary or Vocabulary()
        self._vocabulary.add([] if vocabulary else self._ranking.lexicon.words)
        self._ids, self._infos, self._live, self._expected = Ids(expected), Infos(), 0, expected
        self._rows, self._fingerprints = rows or self.prepare([]).rows, Column(np.int64)
        self._alive, self._alive_is_published = np.zeros(expected, np.bool_), False
        self._categories, self._confidences = Derived[str]("category"), Derived[float]("confidence")
        classified = self._model and self._model.classifier
        self._derived: list[Derived[Any]] = [self._categories, self._confidences] if classified else []
        self._filters = Filters(*self._derived)
        self._postings, self._crowds = Postings(), CrowdsWriter()
        self._picks = PicksWriter()
        self._graph: Graph | None = None

    def parts(self) -> dict[str, Any]:
        """Arrays and plain values, from which another process can go on. No row may be dead."""
        snapshot, rows = self.publish(), np.arange(len(self._ids))
        return {
            "ids": [self._ids[row] for row in range(len(rows))],
            "infos": self._infos.parts(),
            "rows": taken(self._rows, rows),
            "segments": snapshot.postings.segments,
            "crowds": self._crowds.parts(len(rows)),
            "picks": snapshot.picks.stored,
            "vocabulary": self._vocabulary.parts(),
            "derived": [column.of(rows) for column in self._derived],
        }

    @classmethod
    def from_parts(cls, model: Model, parts: dict[str, Any]) -> Self:
        """Whatever goes by `hash`, which has another key in each process, is made again or left out."""
        ids, (terms, *by_row), infos = parts["ids"], parts["rows"], Infos(*parts["infos"])

        def read_meta(start: int, end: int) -> MetaBatch:
            return meta_of(decode_info(infos[row]) for row in range(start, end))

        writer = cls(model, len(ids), Vocabulary.from_parts(parts["vocabulary"]), Rows(TermRows(*terms), *by_row))
        writer._ids.append(ids)
        writer._alive[:], writer._live, writer._infos = True, len(ids), infos
        writer._fingerprints.extend(np.zeros(len(ids)))
        writer._postings = Postings.of(list(map(Segment._make, parts["segments"])))
        writer._crowds.restore(*parts["crowds"])
        writer._picks.add((row, Record(ids[row], b"", b"", b"", b"", b"", own)) for row, own in parts["picks"].items())
        writer._filters = LateFilters(read_meta, *writer._derived)
        for column, values in zip(writer._derived, parts["derived"], strict=True):
            column.extend(values)
        return writer

    def prepare(self, records: Sequence[Record], bags: Bags | None = None) -> Prepared:
        """The costly part of adding records. It reads nothing that changes, so any thread may do it."""
        return from_bags(self._model, self._ranking, records, bags or codes.bags_of(records))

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
        self._picks.add(enumerate(records, start))
        self._fingerprints.extend(prepared.fingerprints)
        self._vocabulary.add(prepared.rare_words)
        self._filters.extend(start, prepared.meta)
        for column, values in zip(self._derived, zip(*prepared.guesses, strict=True), strict=False):
            column.extend(values)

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
            graph=GraphView(graph, graph.reached) if graph else None,
            picks=self._picks.view(),
            vocabulary=self._vocabulary,
            filters=self._filters,
            categories=self._categories,
            confidences=self._confidences,
            fingerprints=self._fingerprints.values,
        )

    def _kill(self, rows: Array) -> None:
        rows = rows[rows >= 0]
        if not len(rows := rows[self._alive[rows]]):
            return
        if self._alive_is_published:
            self._alive, self._alive_is_published = self._alive.copy(), False
        self._alive[rows] = False
        self._live -= len(rows)
