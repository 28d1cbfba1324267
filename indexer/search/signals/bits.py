"""The same topic, by the network's binary code: the share of equal bits."""

import numpy as np

from dbn.kernels.compiled import Array, brief, kernel, popcount
from dbn.kernels.heap import NO_ROWS, SPARE_SCORES, new_heap, offer, rows_in
from dbn.model.fusion import SILENT
from indexer.index.snapshot import Scope, Snapshot
from indexer.search.probe import Probe

_BLOCK = 1 << 16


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
    """The `size` allowed rows at the least Hamming distance, in no order."""
    heap, buffer = new_heap(size), np.empty(min(len(allowed), _BLOCK) + SPARE_SCORES, np.uint16)
    for start in range(0, len(allowed), _BLOCK):
        count, coded = min(len(allowed) - start, _BLOCK), has_codes[start:].view(np.uint8)
        scores = buffer[:count]  # one more than the equal bits, as zero is for a row without codes
        if len(query) == 2:  # the usual size, in one pass
            low, high, low_pattern, high_pattern = words[0, start:], words[1, start:], ~query[0], ~query[1]
            for i in range(count):
                scores[i] = popcount(low[i] ^ low_pattern) + popcount(high[i] ^ high_pattern)
        else:
            scores[:] = 0
            for word in range(len(query)):
                column, pattern = words[word, start:], ~query[word]
                for i in range(count):
                    scores[i] += popcount(column[i] ^ pattern)
        for i in range(count):
            scores[i] = (scores[i] + 1) * coded[i]
        buffer[count : count + SPARE_SCORES] = 0
        offer(heap, buffer[: count + SPARE_SCORES], start, ties, allowed)
    return rows_in(heap)
