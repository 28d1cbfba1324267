"""What people picked from the asked document, and from those most like it.

Unlike a signal it is no matter of two documents alone, so it comes after the fusion, and closes part of the gap to 1.
"""

import numpy as np

from dbn.kernels.compiled import Array
from indexer.index.snapshot import Scope, Snapshot

_NEIGHBOURS = 24
# The weight of a pick by the asked document and of one of it; and the same for a neighbour, times its score squared.
_WEIGHTS = np.array([[0.7, 0.35], [1.6, 0.2]])


def votes(snapshot: Snapshot, scope: Scope, asked: Array, results: Array, scores: Array) -> tuple[Array, Array]:
    """The rows that get any, in order, and each one's bonus from 0 to 1. The results are best first."""
    ids = [bytes(snapshot.ids[row]) for row in [*asked.tolist(), *results[:_NEIGHBOURS].tolist()]]
    says = np.append(np.full(len(asked), 1 / max(1, len(asked))), scores[:_NEIGHBOURS] ** 2)
    voters, rows, counts, is_reverse = snapshot.picks.of(ids, scope.allowed)
    weights = _WEIGHTS[1 * (voters >= len(asked)), 1 * is_reverse] * says[voters] * (1 + np.log(counts.clip(1)) / 2)
    rows, positions = np.unique(rows, return_inverse=True)
    return rows, -np.expm1(-np.bincount(positions, weights))
