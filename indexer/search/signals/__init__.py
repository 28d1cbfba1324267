"""The ways in which two documents can be alike. A new one is a module that is a `Signal`, and a line here."""

from typing import Protocol

from dbn.kernels.compiled import Array
from indexer.index.snapshot import Scope, Snapshot
from indexer.search.probe import Probe
from indexer.search.signals import bits, meaning, terms, vector


class Signal(Protocol):
    """It keeps no state, takes no lock, and reads nothing but its arguments."""

    def candidates(self, snapshot: Snapshot, probe: Probe, scope: Scope, width: int, found: int) -> Array:
        """About `width` distinct rows of `scope.with_leaders`. The signals before it have `found` some already."""

    def scores(self, snapshot: Snapshot, probe: Probe, rows: Array) -> Array:
        """Each row's figures, from 0 to 1 or `fusion.SILENT`. They depend on the two documents and the model only."""


SIGNALS: dict[str, Signal] = {"terms": terms, "meaning": meaning, "vector": vector, "bits": bits}
