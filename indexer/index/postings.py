"""For each term, the rows that have it among their strongest.

Lists live in one arena, in blocks that grow by about a fifth when full. Terms share a list when their hashes end alike,
which only adds a few candidates that rescoring then drops.
"""

import math

import numpy as np

from dbn.kernels.compiled import Array, inlined, int64, kernel, leading_zeros, prefetch, trailing_zeros
from dbn.kernels.heap import new_heap, replace_worst, rows_in
from dbn.kernels.simd import at_least, load, store
from indexer.index.rows import Rows, with_room

POSTED_TERMS = 32
_ASKED_TERMS = 48
_LISTS = 1 << 20
_SIZE_BITS = 2  # block sizes have this many bits after the first: 8, 10, 12, 14, 16, 20...
_WEIGHT_BITS = 5
_WEIGHT_STEPS = (1 << _WEIGHT_BITS) - 1
MAX_ROWS = 1 << 32 - _WEIGHT_BITS
_ENTRIES_PER_CANDIDATE = 150
_FEWEST_CANDIDATES = 64
_LARGEST_EFFORT_AT = 4_000_000


class Postings:
    def __init__(self) -> None:
        self.lists = np.zeros((_LISTS, 2), np.uint32)  # each list's start in the arena, and its length
        self.arena = np.zeros(1 << 16, np.uint32)
        # For each size class, the first free block, which holds the next. The last entry is the arena's used end.
        self._free = np.zeros(32 << _SIZE_BITS, np.int64)
        self._free[-1] = 1
        self._sums = np.zeros(0, np.uint16)

    def add(self, rows: Rows, start: int, end: int) -> None:
        at = start * POSTED_TERMS
        while (at := _post(rows, at, end, self.lists, self.arena, self._free)) < end * POSTED_TERMS:
            self.arena = with_room(self.arena, len(self.arena) + 1)
        self._sums = with_room(self._sums, end + 64)

    def best(self, probes: Rows, probe: int, ties: Array, allowed: Array, filtered: bool, size: int) -> Array:
        """The `size` or more allowed rows whose terms seem to overlap most with the probe's.

        Lists are longer in a larger collection, so more is read of them there, up to a bound.
        """
        start, end = probes.indptr[probe : probe + 2].tolist()
        own, rows = slice(start, min(end, start + _ASKED_TERMS)), min(len(allowed), _LARGEST_EFFORT_AT)
        size = max(size, _FEWEST_CANDIDATES, math.isqrt(rows) // 4)
        budget = max(size * _ENTRIES_PER_CANDIDATE, rows // 10)
        terms = probes.hashes[own], probes.weights[own]
        return _best(*terms, ties, allowed, filtered, size, budget, self.lists, self.arena, self._sums)


@kernel
def entries_of(term: int, lists: Array, arena: Array) -> Array:
    start, length = lists[term & _LISTS - 1, 0], lists[term & _LISTS - 1, 1]
    return arena[start : start + length]


@inlined
def row_of(entry: int) -> int:
    return int64(entry) >> _WEIGHT_BITS


@kernel
def _post(rows: Rows, first: int, end: int, lists: Array, arena: Array, free: Array) -> int:
    """Post terms from number `first` on. Returns the number at which the arena ran out, if it did."""
    hashes, weights, indptr, scales = rows.hashes, rows.weights, rows.indptr, rows.scales
    for at in range(first, end * POSTED_TERMS):
        row = at // POSTED_TERMS
        slot = indptr[row] + at % POSTED_TERMS
        if slot >= indptr[row + 1]:
            continue
        term = hashes[slot] & _LISTS - 1
        # Every list is a cache miss or two, so those of later terms are asked for now.
        prefetch(lists, 2 * (hashes[min(slot + 16, len(hashes) - 1)] & _LISTS - 1))
        start, length = int64(lists[term, 0]), int64(lists[term, 1])
        shift = max(0, 63 - _SIZE_BITS - leading_zeros(length))
        if length >> shift << shift == length:
            size_class, size = (shift << _SIZE_BITS) + (length >> shift) + 1, length + (1 << shift)
            block = free[size_class]
            if block:
                free[size_class] = arena[block]
            elif free[-1] + size > len(arena):
                return at
            else:
                block = free[-1]
                free[-1] += size
            for i in range(length):
                arena[np.uint64(block + i)] = arena[np.uint64(start + i)]
            if length:
                arena[start], free[size_class - 1] = free[size_class - 1], start
            lists[term, 0] = start = block
        weight = max(1, int(weights[slot] * scales[row] * _WEIGHT_STEPS + 0.5))
        arena[start + length] = row << _WEIGHT_BITS | weight
        lists[term, 1] = length + 1
    return end * POSTED_TERMS


@kernel
def _best(
    hashes: Array,
    weights: Array,
    ties: Array,
    allowed: Array,
    filtered: bool,
    size: int,
    budget: int,
    lists: Array,
    arena: Array,
    sums: Array,
) -> Array:
    for term in hashes:
        prefetch(arena, int64(lists[term & _LISTS - 1, 0]))
    for slot in range(len(hashes)):
        entries, weight = entries_of(hashes[slot], lists, arena), int64(weights[slot]) + 1 >> 1
        if slot and len(entries) > budget:  # a common term: the budget goes further on rarer ones
            continue
        if not filtered:  # the few dead rows are dropped below, which spares a cache miss for every entry
            entries = entries[max(0, len(entries) - budget) :]
            for entry in entries:
                sums[np.uint32(row_of(entry))] += weight * (entry & _WEIGHT_STEPS)
            budget -= len(entries)
            continue
        for entry in entries[::-1]:
            if budget and allowed[np.uint32(row_of(entry))]:
                sums[np.uint32(row_of(entry))] += weight * (entry & _WEIGHT_STEPS)
                budget -= 1
    heap, zeros = new_heap(size), np.zeros(64, np.uint16)
    for start in range(0, len(allowed), 64):
        contenders = at_least(load(sums, start, 64), max(1, heap[0, 0] >> 32))
        while contenders:
            row = start + trailing_zeros(contenders)
            contenders &= contenders - np.uint64(1)
            key = int64(sums[row]) << 32 | int64(ties[row])
            if key > heap[0, 0] and allowed[row]:
                replace_worst(heap, key, row)
        store(sums, start, load(zeros, 0, 64))
    return rows_in(heap)
