"""The same topic, by the network's 10-D code: (cosine + 1) / 2."""

import numpy as np

from dbn.kernels.compiled import Array, brief, inlined, int64, kernel, trailing_zeros
from dbn.kernels.heap import NO_ROWS, lowest_score_to_enter, new_heap, order_key, replace_worst, rows_in
from dbn.kernels.simd import add_pair_products, at_least, flags_from, load
from dbn.model.fusion import SILENT
from indexer.index.rows import VECTOR_LENGTH, Rows
from indexer.index.snapshot import Scope, Snapshot
from indexer.search.probe import Probe

_CHECKED, _CHECKED_NEAREST = 8192, 16
_ZERO = 1 << 31  # where a dot product starts, so that it is never negative


def candidates(snapshot: Snapshot, probe: Probe, scope: Scope, width: int, found: int) -> Array:
    """From the graph as far as it reaches, and from a scan beyond that. Filters are scanned: it is quicker.

    Beside enough candidates by terms, these would change one result in a hundred, for a third of a query's time.
    """
    if found >= width or not probe.has_codes:
        return NO_ROWS
    graph, rows, own = snapshot.graph, snapshot.rows, probe.rows.vectors[:, probe.row].copy()
    linked = graph.nearest(own, width, scope.distinct) if graph and not scope.filtered else None
    if graph and linked is not None and _is_lost(rows, scope.distinct[: min(graph.reached, _CHECKED)], own, linked):
        linked = None
    start = graph.reached if graph and linked is not None else 0
    scanned = nearest_vectors(rows.vectors, rows.has_codes, rows.ties, scope.distinct, start, own, width)
    return scanned if linked is None else np.concatenate((linked, scanned))


def _is_lost(rows: Rows, sample: Array, query: Array, linked: Array) -> bool:
    """Among clusters that lie far apart, a graph search can end in the wrong one. Then a few rows show nearer ones."""
    near = nearest_vectors(rows.vectors, rows.has_codes, rows.ties, sample, 0, query, _CHECKED_NEAREST)
    found, missed = (
        _scores(rows.vectors, rows.has_codes, each, query) for each in (linked, np.setdiff1d(near, linked))
    )
    return bool(missed.max(initial=0) > found.min(initial=1))


def scores(snapshot: Snapshot, probe: Probe, rows: Array) -> Array:
    if not probe.has_codes:
        return np.full(len(rows), SILENT)
    return _scores(snapshot.rows.vectors, snapshot.rows.has_codes, rows, probe.rows.vectors[:, probe.row].copy())


@brief
def _scores(vectors: Array, has_codes: Array, rows: Array, query: Array) -> Array:
    found = np.empty(len(rows), np.float64)
    for i, row in enumerate(rows):
        found[i] = _score(vectors, row, query) if has_codes[row] else SILENT
    return found


@inlined
def _score(vectors: Array, row: int, query: Array) -> float:
    """By the squared distance, so that a vector scores exactly 1 against itself."""
    squares = 0
    for pair in range(len(query)):
        own, other = vectors[pair, np.uint64(row)], query[pair]
        squares += (int64(np.int16(own)) - int64(np.int16(other))) ** 2 + (
            (int64(own) >> 16) - (int64(other) >> 16)
        ) ** 2
    return max(0.0, 1 - squares / (4 * VECTOR_LENGTH**2))


@kernel
def nearest_vectors(
    vectors: Array, has_codes: Array, ties: Array, allowed: Array, first: int, query: Array, size: int
) -> Array:
    """Of the allowed rows from `first` on, the `size` with the highest cosine, in no order.

    Rows are sifted 64 at a time, where there are 64, and few are then looked at one by one.
    """
    heap, zeros, flags = new_heap(size), np.full(64, _ZERO, np.uint32), allowed.view(np.uint8)
    halves, query_halves = vectors.view(np.int16), query.view(np.int16)
    slack = 2 * np.sqrt(len(query_halves)) / VECTOR_LENGTH  # rounding has left no vector's length exact
    for start in range(first, len(allowed), 64):
        contenders = flags_from(flags, start)
        if contenders and start + 64 <= len(allowed):
            dots = load(zeros, 0, 64)
            for pair in range(len(query)):
                column = load(halves, pair * halves.shape[1] + 2 * start, 128)
                dots = add_pair_products(dots, column, load(query_halves, 2 * pair, 2))
            floor = max(2 * lowest_score_to_enter(heap) - 1, -1) - slack
            contenders &= at_least(dots, _ZERO + int64(floor * VECTOR_LENGTH**2))
        while contenders:
            row = start + trailing_zeros(contenders)
            contenders &= contenders - np.uint64(1)
            key = order_key(_score(vectors, row, query), ties[row])
            if key > heap[0, 0] and has_codes[row]:
                replace_worst(heap, key, row)
    return rows_in(heap)
