"""Keeping the best few of many rows. An entry is a key and a row, and the worst key is at the top."""

import numpy as np

from dbn.kernels.compiled import Array, allocation_free, inlined, int64, kernel

EMPTY = -1
# Scores are compared at the precision with which they are reported, so that rounding noise decides nothing.
SCORE_STEPS = 1_000_000
NO_ROWS = np.zeros(0, np.int64)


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
