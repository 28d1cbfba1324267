"""What is asked, in the form that signals read. It is made once for a query."""

from collections.abc import Sequence

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.model import Codes
from dbn.model.stemmed import Stemmed
from dbn.text.analyzer import analyze
from dbn.text.bags import Bags
from indexer.index.rows import Rows, make_rows
from indexer.index.snapshot import Snapshot
from indexer.store import codes

SHORT = 32  # up to this many stems, a text is a question or a title


class Probe:
    """A row of the index, or of a batch of texts. `size` counts its stems."""

    def __init__(self, rows: Rows, row: int) -> None:
        self.rows, self.row, self.has_codes = rows, row, rows.has_codes.item(row)
        self.size: int = rows.terms.stems.item(row)

    def codes(self, snapshot: Snapshot) -> Codes:
        return self.rows.codes([self.row], *snapshot.code_sizes)


class TextProbe(Probe):
    """It keeps the batch that it came from, which can spell its stems."""

    def __init__(self, rows: Rows, row: int, bags: Bags, stemmed: Stemmed) -> None:
        super().__init__(rows, row)
        self._bags, self._stemmed = bags, stemmed

    def stems(self, places: Array) -> Array:
        """The hashes of the stems at these places."""
        return self._stemmed.keys[self._stemmed.indptr[self.row] + places]

    def words(self, places: Array) -> list[str]:
        """The first word that has each of those."""
        return self._bags.spell(self._stemmed.first[self._stemmed.indptr[self.row] + places])


def probes_of(snapshot: Snapshot, texts: Sequence[str] | Bags) -> list[TextProbe]:
    """For texts that are asked about, not added."""
    bags, model = texts if isinstance(texts, Bags) else analyze(texts), snapshot.model
    found = codes.of_terms(model, model.lexicon.weigh(bags.terms)) if model else None
    rows = make_rows(snapshot.ranking, stemmed := snapshot.ranking.weigh(bags), found, np.zeros(len(bags), np.uint32))
    return [TextProbe(rows, row, bags, stemmed) for row in range(len(bags))]
