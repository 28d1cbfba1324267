"""Exact nearest codes, by reading all of them."""

import numpy as np

from dbn.bags import Array
from dbn.compiled import int64, kernel, popcount, trailing_zeros
from dbn.lanes import at_least, load
from indexer.heap import lowest_score_to_enter, new_heap, order_key, replace_worst, rows_in

_BLOCK = 256


@kernel
def nearest_vectors(
    vectors: Array, has_codes: Array, ties: Array, allowed: Array, first: int, query: Array, size: int
) -> Array:
    """Of the allowed rows from `first` on, the `size` with the highest cosine, in no order."""
    heap, buffer = new_heap(size), np.empty(_BLOCK, np.float32)
    for start in range(first, len(allowed), _BLOCK):
        cosines = buffer[: len(allowed) - start]
        cosines[:] = 0
        for dimension in range(len(query)):
            column, factor = vectors[dimension, start:], query[dimension]
            for i in range(len(cosines)):
                cosines[i] += column[i] * factor
        floor, passing = np.float32(2 * lowest_score_to_enter(heap) - 1), allowed[start:]
        for i in range(len(cosines)):
            if (cosines[i] >= floor) & passing[i] and has_codes[start + i]:
                key = order_key(max((cosines[i] + 1) / 2, 0.0), ties[start + i])
                if key > heap[0, 0]:
                    replace_worst(heap, key, start + i)
    return rows_in(heap)


@kernel
def nearest_bits(words: Array, has_codes: Array, ties: Array, allowed: Array, query: Array, size: int) -> Array:
    """The `size` allowed rows at the least Hamming distance, in no order."""
    heap, buffer = new_heap(size), np.zeros(_BLOCK, np.uint16)
    for start in range(0, len(allowed), _BLOCK):
        agreements, passing = buffer[: len(allowed) - start], allowed[start:]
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
            if contenders and first + 64 <= len(passing):
                contenders &= at_least(load(passing.view(np.uint8), first, 64), 1)
            while contenders:
                i = first + trailing_zeros(contenders)
                contenders &= contenders - np.uint64(1)
                if i < len(passing) and passing[i]:
                    key = int64(buffer[i]) << 32 | int64(ties[start + i])
                    if key > heap[0, 0] and has_codes[start + i]:
                        replace_worst(heap, key, start + i)
    return rows_in(heap)
