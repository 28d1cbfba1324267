"""The same thing in other words: the cosine of two sums of word vectors, which the model learnt from its teacher."""

import numpy as np

from dbn.kernels.compiled import Array, brief, prefetch
from dbn.kernels.heap import NO_ROWS, new_heap, order_key, replace_worst, rows_in
from dbn.model.fusion import SILENT
from dbn.model.meaning import LENGTH
from indexer.index.snapshot import Scope, Snapshot
from indexer.search.probe import SHORT, Probe
from indexer.search.signals.bits import nearest_bits

_SIFTED = 6  # times as many rows as are wanted are found by their signs alone


def candidates(snapshot: Snapshot, probe: Probe, scope: Scope, width: int, found: int) -> Array:
    """Only where meaning counts by itself. For a long probe it usually just reorders the matches by terms."""
    if (probe.size > SHORT and not snapshot.ranking.fusion.long.meaning) or not probe.rows.has_meaning[probe.row]:
        return NO_ROWS
    rows, signs = snapshot.rows, probe.rows.meaning_signs[:, probe.row].copy()
    near = nearest_bits(rows.meaning_signs, rows.has_meaning, rows.ties, scope.distinct, signs, _SIFTED * width)
    return _nearest(rows.meanings, near, probe.rows.meanings[probe.row], rows.ties, width)


def scores(snapshot: Snapshot, probe: Probe, rows: Array) -> Array:
    return _cosines(snapshot.rows.meanings, rows, probe.rows.meanings[probe.row])


@brief
def _nearest(meanings: Array, rows: Array, query: Array, ties: Array, size: int) -> Array:
    """The `size` of the rows with the highest cosine, in no order."""
    heap = new_heap(size)
    for i, cosine in enumerate(_cosines(meanings, rows, query)):
        key = order_key(cosine, ties[rows[i]])
        if key > heap[0, 0]:
            replace_worst(heap, key, rows[i])
    return rows_in(heap)


@brief
def _cosines(meanings: Array, rows: Array, query: Array) -> Array:
    """`query` is as long as a row of `meanings`."""
    for row in rows:
        for line in range(0, len(query), 64):
            prefetch(meanings, row * len(query) + line)
    found, has_meaning = np.empty(len(rows), np.float64), query.any()
    for i, row in enumerate(rows):
        other, dot = meanings[row], np.int32(0)
        for j in range(len(query)):
            dot = np.int32(dot + np.int32(other[j]) * np.int32(query[j]))
        found[i] = min(max(0.0, dot / LENGTH**2), 1.0) if has_meaning else SILENT
    return found
