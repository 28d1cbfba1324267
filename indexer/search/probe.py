"""What is asked, in the form that signals read. It is made once for a query."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbn.model.model import Codes
from dbn.text.analyzer import terms_of
from dbn.text.bags import Bags
from indexer.index.rows import Rows, make_rows
from indexer.index.snapshot import Snapshot
from indexer.store import codes


class Probe(NamedTuple):
    """A row of the index, or of a batch of texts."""

    rows: Rows
    row: int

    @property
    def has_codes(self) -> bool:
        return bool(self.rows.has_codes[self.row])

    def codes(self, snapshot: Snapshot) -> Codes:
        return self.rows.codes([self.row], *snapshot.code_sizes)


def probes_of(snapshot: Snapshot, texts: Sequence[str] | Bags) -> list[Probe]:
    """For texts that are asked about, not added."""
    weighted, count = snapshot.lexicon.weigh(texts.terms if isinstance(texts, Bags) else terms_of(texts)), len(texts)
    found = codes.of_terms(snapshot.model, weighted) if snapshot.model else None
    rows = make_rows(weighted, found, np.zeros(count, np.uint32), asked=True)
    return [Probe(rows, row) for row in range(count)]
