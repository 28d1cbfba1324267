"""One model's view of a collection, in memory."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.classifier import Classifier
from dbn.model.lexicon import Lexicon, Weighted
from dbn.model.model import Codes, Model
from dbn.text.bags import Terms, hash_words
from indexer.index.filters import Derived, Described, Filters
from indexer.index.graph import Graph
from indexer.index.ids import Ids, Packed
from indexer.index.postings import MAX_ROWS, Postings
from indexer.index.rows import Rows, appended, make_rows, reserved, with_room
from indexer.store import codes
from indexer.store.records import Info, Record, decode_info
from nearkin.schema.errors import NearkinError, UnknownDocument

# Below this a scan is about as quick as the graph, and it is exact and costs nothing to keep.
MIN_GRAPH_ROWS = 100_000


# A category and the confidence in it. A document with no label and no known word has neither.
Guess = tuple[str | None, float | None]


class Prepared(NamedTuple):
    rows: Rows
    described: Described
    guesses: list[Guess]  # empty without a classifier


def predicted(classifier: Classifier, weighted: Weighted) -> list[Guess]:
    """Confidence is rounded, so that a condition on it agrees with the figure that is shown."""
    numbers, confidences = classifier.predict(weighted)
    pairs = zip(numbers.tolist(), confidences.astype(float).round(3).tolist(), strict=True)
    return [(classifier.labels[number], confidence) if number >= 0 else (None, None) for number, confidence in pairs]


def _filterable(info: Info) -> dict[str, Any]:
    meta = info.meta or {}
    return meta if info.label is None else {"label": info.label} | meta


class Index:
    """Rows are appended and never changed: an update kills a row and adds another. Not thread-safe.

    Without a model there are no codes, and the lexicon is one that was fitted on the collection.
    """

    def __init__(self, source: Model | Lexicon, expected: int = 0) -> None:
        self.model = source if isinstance(source, Model) else None
        self.lexicon = source.lexicon if isinstance(source, Model) else source
        self.classifier = self.model.classifier if self.model else None
        self.ids, self.infos, self._live = Ids(expected), Packed(), 0
        self.rows = reserved(self.prepare([]).rows, expected + 1)
        self._alive = np.zeros(len(self.rows.ties), np.bool_)
        self.categories, self.confidences = Derived[str]("category"), Derived[float]("confidence")
        self.filters = Filters(self.categories, self.confidences) if self.classifier else Filters()
        self.postings = Postings()
        self.graph: Graph | None = None

    def __len__(self) -> int:
        return self._live

    @property
    def model_name(self) -> str | None:
        return self.model.name if self.model else None

    @property
    def alive(self) -> Array:
        return self._alive[: len(self.ids)]

    @property
    def dead(self) -> int:
        return len(self.ids) - len(self)

    def find(self, document_id: str | int) -> int | None:
        row = self.ids.latest(str(document_id).encode(errors="surrogatepass"))
        return row if row >= 0 and self._alive[row] else None

    def row(self, document_id: str | int) -> int:
        if (row := self.find(document_id)) is None:
            raise UnknownDocument(f"no document has the id {str(document_id)!r:.200}")
        return row

    def codes(self, rows: Array | list[int], among: Rows | None = None) -> Codes:
        """Of the index's own rows, or of some from `probes`."""
        sizes = (self.model.dimensions, self.model.bits) if self.model else (0, 0)
        return (among or self.rows).codes(rows, *sizes)

    def probes(self, terms: Terms) -> Rows:
        """Rows for texts that are asked about, not added."""
        weighted = self.lexicon.weigh(terms)
        found = codes.of_terms(self.model, weighted) if self.model else None
        return make_rows(weighted, found, np.zeros(len(terms.indptr) - 1, np.uint32), asked=True)

    def prepare(self, records: Sequence[Record]) -> Prepared:
        """The costly part of adding records. It reads nothing that changes, so it needs no lock."""
        weighted = self.lexicon.weigh(codes.bags_of(records).terms)
        found = codes.of_records(self.model, records, weighted) if self.model else None
        rows = make_rows(weighted, found, hash_words([record.id.decode() for record in records]))
        infos = [decode_info(record.info) for record in records]
        guesses = predicted(self.classifier, weighted) if self.classifier else []
        guesses = [(info.label, 1.0) if info.label else guess for info, guess in zip(infos, guesses, strict=False)]
        return Prepared(rows, Described([_filterable(info) for info in infos]), guesses)

    def add(self, records: Sequence[Record], prepared: Prepared) -> None:
        """Add or replace records, whose ids must be distinct."""
        start, end = len(self.ids), len(self.ids) + len(records)
        if end > MAX_ROWS:
            raise NearkinError(f"a replica holds at most {MAX_ROWS:,} documents")
        self.rows, self._alive = appended(self.rows, start, prepared.rows), with_room(self._alive, end)
        self._alive[start:end] = True
        self._live += len(records)
        replaced = self.ids.append([record.id for record in records])
        self._kill(replaced[replaced >= 0].tolist())
        self.infos.extend([record.info for record in records])
        self.postings.add(self.rows, start, end)
        self.filters.extend(start, prepared.described)
        self.categories.extend([category for category, _ in prepared.guesses])
        self.confidences.extend([confidence for _, confidence in prepared.guesses])

    def remove(self, ids: Iterable[bytes]) -> None:
        self._kill(map(self.ids.latest, ids))

    def _kill(self, rows: Iterable[int]) -> None:
        for row in rows:
            if row >= 0 and self._alive[row]:
                self._alive[row], self._live = False, self._live - 1
                if self.graph:
                    self.graph.remove(self.rows, row)

    @property
    def unlinked(self) -> int:
        """How many rows the graph has yet to reach."""
        if self.graph:
            return len(self.ids) - self.graph.reached
        return len(self.ids) if self.model and len(self) >= MIN_GRAPH_ROWS else 0

    def link(self, count: int) -> None:
        """Bring up to this many more rows into the graph."""
        if self.model and self.unlinked:
            self.graph = self.graph or Graph(2 * len(self.rows.vectors))
            self.graph.extend(self.rows, self._alive, self.graph.reached + min(count, self.unlinked))
