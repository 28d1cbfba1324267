"""Counting the documents that have each key."""

import numpy as np

from dbn.kernels.compiled import Array, kernel
from dbn.kernels.table import capacity, new_table, resized, set_at, slot_of, value_at


@kernel
def document_frequencies(indptr: Array, keys: Array) -> tuple[Array, Array]:
    """Each distinct key's first entry, in order, and how many rows have the key once or more.

    There are no more keys than entries, and before each row the table has room for all of its entries.
    """
    first_uses, frequencies = np.empty(len(keys), np.int64), np.empty(len(keys), np.int32)
    numbers, last_rows, distinct = new_table(1024), np.empty(len(keys), np.int32), 0
    for row in range(len(indptr) - 1):
        needed = distinct + indptr[row + 1] - indptr[row]
        if needed > capacity(numbers):
            numbers = resized(numbers, 2 * needed)
        for at in range(indptr[row], indptr[row + 1]):
            slot = slot_of(numbers, keys[at])
            number = value_at(numbers, slot)
            if number < 0:
                set_at(numbers, slot, keys[at], distinct)
                first_uses[distinct], frequencies[distinct], last_rows[distinct] = at, 1, row
                distinct += 1
            elif last_rows[number] != row:
                frequencies[number], last_rows[number] = frequencies[number] + 1, row
    return first_uses[:distinct].copy(), frequencies[:distinct].copy()
