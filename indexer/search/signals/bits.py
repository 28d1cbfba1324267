"""The same topic, by the network's binary code: the share of equal bits."""

import numpy as np

from dbn.kernels.compiled import Array, brief, int64, kernel, popcount, trailing_zeros
from dbn.kernels.heap import NO_ROWS, new_heap, replace_worst, rows_in
from dbn.kernels.simd import at_least, flags_from, load
from dbn.model.fusion import SILENT
from indexer.index.snapshot import Scope, Snapshot
from indexer.search.probe import Probe

_BLOCK = 256


def candidates(snapshot: Snapshot, probe: Probe, scope: Scope, width: int, found: int) -> Array:
    if found >= width or not probe.has_codes:
        return NO_ROWS
    rows, own = snapshot.rows, probe.rows.words[:, probe.row].copy()
    return nearest_bits(rows.words, rows.has_codes, rows.ties, scope.distinct, own, width)


def scores(snapshot: Snapshot, probe: Probe, rows: Array) -> Array:
    if not probe.has_codes:
        return np.full(len(rows), SILENT)
    own = probe.rows.words[:, probe.row].copy()
    return _scores(snapshot.rows.words, snapshot.rows.has_codes, rows, own, snapshot.code_sizes[1])


@brief
def _scores(words: Array, has_codes: Array, rows: Array, query: Array, bits: int) -> Array:
    found = np.empty(len(rows), np.float64)
    for i, row in enumerate(rows):
        distance = 0
        for word in range(len(query)):
            distance += popcount(words[word, np.uint64(row)] ^ query[word])
        found[i] = 1 - distance / bits if has_codes[row] else SILENT
    return found


@kernel
def nearest_bits(words: Array, has_codes: Array, ties: Array, allowed: Array, query: Array, size: int) -> Array:
    """The `size` allowed rows at the least Hamming distance, in no order. Rows are sifted 64 at a time."""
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
                contenders &= flags_from(flags, start + first)
            while contenders:
                i = first + trailing_zeros(contenders)
                contenders &= contenders - np.uint64(1)
                key = int64(buffer[i]) << 32 | int64(ties[start + i])
                if key > heap[0, 0] and has_codes[start + i]:
                    replace_worst(heap, key, start + i)
    return rows_in(heap)
