"""One model's view of a collection at one moment."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.model import Codes, Model
from dbn.model.ranking import Ranking
from indexer.index.columns import Infos
from indexer.index.crowds import Crowds
from indexer.index.filters import Derived, Filters
from indexer.index.graph import GraphView
from indexer.index.ids import Ids
from indexer.index.picks import Picks
from indexer.index.postings import Postings
from indexer.index.rows import Rows
from indexer.index.vocabulary import Vocabulary
from nearkin.schema.conditions import Clause
from nearkin.schema.errors import UnknownDocument

T = TypeVar("T")

_REMEMBERED = 16


class Scope(NamedTuple):
    """The rows that a query may be answered with, as a flag for each row of the snapshot."""

    allowed: Array
    size: int
    filtered: bool
    with_leaders: Array  # the same, and the leaders of their crowds
    distinct: Array  # those without the rows that follow a leader


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Any number of threads may read it, with no lock. Its rows are the first `len(alive)` of what the writer shares.

    Without a model there are no codes, and the ranking is one that was fitted on the collection.
    """

    model: Model | None
    ranking: Ranking
    alive: Array
    documents: int
    ids: Ids
    infos: Infos
    rows: Rows
    postings: Postings
    crowds: Crowds
    graph: GraphView | None
    picks: Picks
    vocabulary: Vocabulary
    filters: Filters
    categories: Derived[str]
    confidences: Derived[float]
    fingerprints: Array
    filtered: bool = False
    _made: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.documents

    @property
    def model_name(self) -> str | None:
        return self.model.name if self.model else None

    @property
    def code_sizes(self) -> tuple[int, int]:
        return (self.model.dimensions, self.model.bits) if self.model else (0, 0)

    @property
    def dead(self) -> int:
        return len(self.alive) - self.documents

    def find(self, document_id: str | int) -> int | None:
        row = self.ids.find(str(document_id).encode(errors="surrogatepass"), len(self.alive))
        return row if row >= 0 and self.alive[row] else None

    def row(self, document_id: str | int) -> int:
        if (row := self.find(document_id)) is None:
            raise UnknownDocument(f"no document has the id {str(document_id)!r:.200}")
        return row

    def codes(self, rows: Array | list[int]) -> Codes:
        return self.rows.codes(rows, *self.code_sizes)

    def scope(self, clauses: list[Clause]) -> Scope:
        def make() -> Scope:
            passing = self.within(clauses)
            return Scope(passing.alive, len(passing), passing.filtered, *self.crowds.reachable(passing.alive))

        return self._remembered(f"scope {clauses}", make)

    def within(self, clauses: list[Clause]) -> "Snapshot":
        """The same, as if the documents that fail the clauses had been deleted."""

        def make() -> Snapshot:
            alive = self.alive & self.filters.passing(clauses, len(self.alive))
            return replace(self, alive=alive, documents=int(np.count_nonzero(alive)), filtered=True, _made={})

        return self._remembered(f"within {clauses}", make) if clauses else self

    def _remembered(self, name: str, make: Callable[[], T]) -> T:
        if (made := self._made.get(name)) is None:
            if len(self._made) >= _REMEMBERED:
                self._made.clear()
            made = self._made[name] = make()
        return made
