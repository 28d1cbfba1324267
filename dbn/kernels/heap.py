"""Keeping the best few of many rows. An entry is a key and a row, and the worst key is at the top."""

import numpy as np

from dbn.kernels.compiled import Array, allocation_free, inlined, int64, kernel, trailing_zeros
from dbn.kernels.simd import at_least, flags_from, load

EMPTY = -1
# Scores are compared at the precision with which they are reported, so that rounding noise decides nothing.
SCORE_STEPS = 1_000_000
NO_ROWS = np.zeros(0, np.int64)
SPARE_SCORES = 64  # `offer` reads so many at a time

_GROUPS_PER_ENTRY = 4


@inlined
def order_key(score: float, tie: int) -> int:
    """`score` is from 0 to 1."""
    return int64(score * SCORE_STEPS + 0.5) << 32 | int64(tie)


@inlined
def lowest_score_to_enter(heap: Array) -> float:
    return float(((heap[0, 0] >> 32) - 1) / SCORE_STEPS)


@kernel
def new_heap(size: int) -> Array:
    return np.full((size, 2), EMPTY, np.int64)


@allocation_free
def replace_worst(heap: Array, key: int, row: int) -> None:
    """The heap has at least one entry. Unsigned places spare each access a test for a negative one."""
    one, size, at = np.uint64(1), np.uint64(len(heap)), np.uint64(0)
    while at + at + one < size:
        child = at + at + one
        if child + one < size:
            child += np.uint64(heap[child + one, 0] < heap[child, 0])
        if heap[child, 0] >= key:
            break
        heap[at, 0], heap[at, 1] = heap[child, 0], heap[child, 1]
        at = child
    heap[at, 0], heap[at, 1] = key, row


@kernel
def rows_in(heap: Array) -> Array:
    rows, count = np.empty(len(heap), np.int64), 0
    for at in range(len(heap)):
        rows[count] = heap[at, 1]
        count += heap[at, 1] != EMPTY
    return rows[:count]


@kernel
def offer(heap: Array, scores: Array, first: int, ties: Array, allowed: Array) -> None:
    """Take in the allowed rows from `first` on by their uint16 scores, but none that scores zero.

    `SPARE_SCORES` zeros follow the scores. `ties` and `allowed` go by row, and reach at least as far as the scores.
    """
    flags, count = allowed.view(np.uint8), len(scores) - SPARE_SCORES
    floor = _sure_floor(scores[:count], flags[first:], len(heap)) if heap[0, 0] == EMPTY else 1
    for start in range(0, count, 64):
        contenders = at_least(load(scores, start, 64), max(floor, heap[0, 0] >> 32))
        if contenders:
            contenders &= flags_from(flags, first + start)
        while contenders:
            own = start + trailing_zeros(contenders)
            contenders &= contenders - np.uint64(1)
            key = int64(scores[own]) << 32 | int64(ties[first + own])
            if key > heap[0, 0]:
                replace_worst(heap, key, first + own)


@kernel
def _sure_floor(scores: Array, flags: Array, size: int) -> int:
    """A score that `size` flagged rows reach, or 1. Without it, most rows that enter a heap are pushed out again.

    It is found among the best scores of a few groups of rows for each entry, which takes no branch.
    """
    peaks, floor = np.zeros((_GROUPS_PER_ENTRY * size | 255) + 1, np.uint16), 0
    for start in range(0, len(scores), len(peaks)):
        own, flagged = scores[start : start + len(peaks)], flags[start:]
        for i in range(len(own)):
            peaks[i] = max(peaks[i], np.uint16(own[i] * flagged[i]))
    for bit in range(15, -1, -1):
        tried, reaching = np.uint16(floor | 1 << bit), np.int32(0)
        for i in range(len(peaks)):
            reaching = np.int32(reaching + (peaks[i] >= tried))
        floor |= int64(reaching >= size) << bit
    return max(floor, 1)
