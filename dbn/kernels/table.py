"""The kernels' hash table, from 32-bit keys to values from 0 to 2^32 - 2.

It is one uint64 array: a power of two of slots, then a random multiplier, so that no choice of keys can crowd it.
A slot is zero, or has a key and above it the value + 1. A search ends at an empty slot, so a table must never hold more
than `capacity` keys.
"""

import numpy as np

from dbn.kernels.compiled import Array, inlined, int64, kernel, leading_zeros, prefetch

ABSENT = -1


@kernel
def new_table(keys: int) -> Array:
    """At most half full with `keys`. Ask for several times more where most searches miss."""
    table = np.zeros((2 << 64 - leading_zeros(max(keys, 8) - 1)) + 1, np.uint64)
    table[-1] = np.uint64(np.random.randint(1 << 62)) << np.uint64(2) | np.uint64(1)
    return table


@inlined
def capacity(table: Array) -> int:
    return 3 * (len(table) >> 2)


@inlined
def _home(table: Array, key: int) -> np.uint64:
    mixed = np.uint64(np.uint32(key)) * table[np.uint64(len(table) - 1)]
    return mixed >> np.uint64(leading_zeros(len(table)) + 1)


@inlined
def slot_of(table: Array, key: int) -> np.uint64:
    """Where the key is, or else where it would go."""
    slot = _home(table, key)
    # Found or absent is a toss-up, so one branch covers both.
    while min(table[slot], np.uint64(np.uint32(table[slot]) ^ np.uint32(key))):
        slot = slot + np.uint64(1) & np.uint64(len(table) - 2)
    return slot


@inlined
def value_at(table: Array, slot: np.uint64) -> int:
    return int64(table[slot] >> np.uint64(32)) - 1


@inlined
def set_at(table: Array, slot: np.uint64, key: int, value: int) -> None:
    table[slot] = np.uint64(value + 1) << np.uint64(32) | np.uint64(np.uint32(key))


@inlined
def get(table: Array, key: int) -> int:
    """The key's value, or `ABSENT`."""
    return value_at(table, slot_of(table, key))


@inlined
def put(table: Array, key: int, value: int) -> None:
    set_at(table, slot_of(table, key), key, value)


@inlined
def prefetch_key(table: Array, key: int) -> None:
    prefetch(table, int64(_home(table, key)))


@kernel
def resized(table: Array, keys: int) -> Array:
    """A copy with room for `keys`, and for all that the table could hold."""
    copy = new_table(max(keys, capacity(table)))
    for slot in range(len(table) - 1):
        if table[slot]:
            copy[slot_of(copy, table[slot])] = table[slot]
    return copy
