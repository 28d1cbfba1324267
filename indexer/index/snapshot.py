"""One model's view of a collection at one moment."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.lexicon import Lexicon
from dbn.model.model import Codes, Model
from indexer.index.columns import Packed
from indexer.index.crowds import Crowds
from indexer.index.filters import Derived, Filters
from indexer.index.graph import GraphView
from indexer.index.ids import Ids
from indexer.index.postings import Postings
from indexer.index.rows import Rows
from nearkin.schema.conditions import Condition
from nearkin.schema.errors import UnknownDocument

_REMEMBERED_SCOPES = 8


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

    Without a model there are no codes, and the lexicon is one that was fitted on the collection.
    """

    model: Model | None
    lexicon: Lexicon
    alive: Array
    documents: int
    ids: Ids
    infos: Packed
    rows: Rows
    postings: Postings
    crowds: Crowds
    graph: GraphView | None
    filters: Filters
    categories: Derived[str]
    confidences: Derived[float]
    _scopes: dict[str, Scope] = field(default_factory=dict)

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

    def scope(self, conditions: list[Condition]) -> Scope:
        if not (scope := self._scopes.get(name := repr(conditions))):
            allowed = self.alive & self.filters.passing(conditions, len(self.alive)) if conditions else self.alive
            size = int(np.count_nonzero(allowed)) if conditions else self.documents
            scope = Scope(allowed, size, bool(conditions), *self.crowds.reachable(allowed))
            if len(self._scopes) >= _REMEMBERED_SCOPES:
                self._scopes.clear()
            self._scopes[name] = scope
        return scope
