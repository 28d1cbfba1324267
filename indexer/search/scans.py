"""Exact nearest codes, by reading all of them. Rows are sifted 64 at a time, and few are then looked at one by one."""

import numpy as np

from dbn.kernels.compiled import Array, int64, kernel, popcount, trailing_zeros
from dbn.kernels.heap import lowest_score_to_enter, new_heap, order_key, replace_worst, rows_in
from dbn.kernels.simd import add_pair_products, at_least, load
from indexer.index.rows import VECTOR_LENGTH, squared_distance, vector_score

_BLOCK = 256
_ZERO = 1 << 31  # where a dot product starts, so that it is never negative


@kernel
def nearest_vectors(
    vectors: Array, has_codes: Array, ties: Array, allowed: Array, first: int, query: Array, size: int
) -> Array:
    """Of the allowed rows from `first` on, the `size` with the highest cosine, in no order."""
    heap, zeros, flags = new_heap(size), np.full(64, _ZERO, np.uint32), allowed.view(np.uint8)
    halves, query_halves = vectors.view(np.int16), query.view(np.int16)
    slack = 2 * np.sqrt(len(query_halves)) / VECTOR_LENGTH  # rounding has left no vector's length exact
    for start in range(first, len(allowed), 64):
        contenders = _passing(flags, start)
        if contenders and start + 64 <= len(allowed):
            dots = load(zeros, 0, 64)
            for pair in range(len(query)):
                column = load(halves, pair * halves.shape[1] + 2 * start, 128)
                dots = add_pair_products(dots, column, load(query_halves, 2 * pair, 2))
            floor = max(2 * lowest_score_to_enter(heap) - 1, -1) - slack
            contenders &= at_least(dots, _ZERO + int64(floor * VECTOR_LENGTH**2))
        while contenders:
            row, squares = start + trailing_zeros(contenders), 0
            contenders &= contenders - np.uint64(1)
            for pair in range(len(query)):
                squares += squared_distance(vectors[pair, row], query[pair])
            key = order_key(vector_score(squares), ties[row])
            if key > heap[0, 0] and has_codes[row]:
                replace_worst(heap, key, row)
    return rows_in(heap)


@kernel
def nearest_bits(words: Array, has_codes: Array, ties: Array, allowed: Array, query: Array, size: int) -> Array:
    """The `size` allowed rows at the least Hamming distance, in no order."""
    heap, buffer, flags = new_heap(size), np.zeros(_BLOCK, np.uint16), allowed.view(np.uint8)
    for start in range(0, len(allowed), _BLOCK):
        agreements = buffer[: len(allowed) - start]
        if len(query) == 2:  # the usual size, in one pass
            low, high, low_pattern, high_pattern = words[0, start:], words[1, start:], ~query[0], ~query[1]
            for i in range(len(agreements)):
                agreements[i] = popcount(low[i] ^ low_pattern) + popcount(high[i] ^ high_pattern)
        else:
            agreements[:] = 0
            for word in range(len(query)):
                column, pattern = words[word, start:], ~query[word]
                for i in range(len(agreements)):
                    agreements[i] += popcount(column[i] ^ pattern)
        for first in range(0, len(agreements), 64):
            contenders = at_least(load(buffer, first, 64), max(0, heap[0, 0] >> 32))
            if contenders:
                contenders &= _passing(flags, start + first)
            while contenders:
                i = first + trailing_zeros(contenders)
                contenders &= contenders - np.uint64(1)
                key = int64(buffer[i]) << 32 | int64(ties[start + i])
                if key > heap[0, 0] and has_codes[start + i]:
                    replace_worst(heap, key, start + i)
    return rows_in(heap)


@kernel
def _passing(flags: Array, start: int) -> np.uint64:
    """A bit for each of the 64 rows from `start` that there is, and that is allowed."""
    if start + 64 <= len(flags):
        return at_least(load(flags, start, 64), 1)
    bits = np.uint64(0)
    for i in range(len(flags) - start):
        bits |= np.uint64(flags[start + i]) << np.uint64(i)
    return bits
