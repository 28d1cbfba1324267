"""The same subject: the cosine of two documents' strongest terms."""

import math

import numpy as np

from dbn.kernels.compiled import Array, int64, kernel, prefetch, trailing_zeros
from dbn.kernels.heap import new_heap, replace_worst, rows_in
from dbn.kernels.simd import at_least, load
from indexer.index.postings import FIRST, lengths_of, list_in
from indexer.index.rows import FEWEST_KEPT, Rows, cosine, weights_by_term
from indexer.index.snapshot import Scope, Snapshot
from indexer.search.probe import Probe

_ASKED_TERMS = 48
_ENTRIES_PER_CANDIDATE = 150
_FEWEST_CANDIDATES = 64
_LARGEST_EFFORT_AT = 4_000_000
_HASHES_PER_CACHE_LINE = 16


def candidates(snapshot: Snapshot, probe: Probe, scope: Scope, width: int, alone: bool) -> Array:
    """Lists are longer in a larger collection, so more is read of them there, up to a bound."""
    start, end = probe.rows.indptr[probe.row : probe.row + 2].tolist()
    own, rows = slice(start, min(end, start + _ASKED_TERMS)), min(len(scope.allowed), _LARGEST_EFFORT_AT)
    width = max(width, _FEWEST_CANDIDATES, math.isqrt(rows) // 4)
    budget = max(width * _ENTRIES_PER_CANDIDATE, rows // 10)
    terms, directory = (probe.rows.hashes[own], probe.rows.weights[own]), snapshot.postings.directory
    return _best(*terms, directory, snapshot.rows.ties, scope.with_leaders, scope.filtered, width, budget)


def scores(snapshot: Snapshot, probe: Probe, rows: Array) -> Array:
    return _cosines(snapshot.rows, rows, *probe)


@kernel
def _best(
    terms: Array, weights: Array, directory: Array, ties: Array, allowed: Array, filtered: bool, width: int, budget: int
) -> Array:
    """Add up `budget` entries of the terms' lists, the latest first. `allowed` has a flag for every posted row."""
    sums, lengths = np.zeros(len(allowed) + 64, np.uint16), lengths_of(terms, directory)
    for slot, term in enumerate(terms):
        if slot and lengths[slot] > budget:  # a common term: the budget goes further on rarer ones
            continue
        weight = int64(weights[slot]) + 1 >> 1
        for segment in directory[::-1]:
            (rows, levels), first = list_in(segment, term), np.uint64(segment[FIRST])
            if filtered:
                for i in range(len(rows) - 1, -1, -1):
                    if budget and allowed[first + rows[i]]:
                        sums[first + rows[i]] += weight * levels[i]
                        budget -= 1
            else:  # the few dead rows are dropped below, which spares a cache miss for every entry
                for i in range(np.uint64(max(0, len(rows) - budget)), np.uint64(len(rows))):
                    sums[first + rows[i]] += weight * levels[i]
                budget = max(0, budget - len(rows))
    heap = new_heap(width)
    for start in range(0, len(allowed), 64):
        contenders = at_least(load(sums, start, 64), max(1, heap[0, 0] >> 32))
        while contenders:
            row = start + trailing_zeros(contenders)
            contenders &= contenders - np.uint64(1)
            key = int64(sums[row]) << 32 | int64(ties[row])
            if key > heap[0, 0] and allowed[row]:
                replace_worst(heap, key, row)
    return rows_in(heap)


@kernel
def _cosines(rows: Rows, candidates: Array, probes: Rows, probe: int) -> Array:
    for row in candidates:  # they lie all over memory, and waiting for each in turn would be most of the time
        prefetch(rows.scales, row)
        prefetch(rows.weights, rows.indptr[row])
        for at in range(rows.indptr[row], rows.indptr[row] + FEWEST_KEPT, _HASHES_PER_CACHE_LINE):
            prefetch(rows.hashes, at)
    table, found = weights_by_term(probes, probe), np.empty(len(candidates), np.float64)
    for i, row in enumerate(candidates):
        found[i] = cosine(table, probes.scales[probe], rows, row)
    return found
