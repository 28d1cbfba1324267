"""What a document means: the weighted sum of a vector for each of its stems."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dbn.kernels.compiled import Array, arithmetic, kernel
from dbn.kernels.table import get
from dbn.model.layers import padded, row_sums
from dbn.model.lexicon import _look_up, first_positions
from dbn.model.stemmed import SUBLINEAR, Stemmed
from dbn.model.tensors import read

DIMENSIONS = 128
LENGTH = 360  # of an encoded vector. Training spreads it evenly over the dimensions, so a byte holds each.

_NO_BIAS = np.zeros(DIMENSIONS, np.float32)


class Meaning:
    """`rows` times `scales` has a vector for each of `keys`: stems of the collection, and general ones beyond it."""

    def __init__(self, keys: NDArray[np.uint32], rows: NDArray[np.int8], scales: NDArray[np.float32]) -> None:
        self.keys, self.rows, self.scales = keys, padded(rows), scales
        self._slots = first_positions(keys)

    def encode(self, stemmed: Stemmed) -> NDArray[np.int8]:
        """The dot product of two rows, over `LENGTH` squared, is their cosine. A row with no known stem is zero.

        A row is shorter where the table lacks much of the document, as it then says less about it.
        """
        indptr, rows, values, known = _inputs(*stemmed[:4], self._slots, SUBLINEAR)
        return _as_bytes(row_sums(indptr, rows, values, self.rows, self.scales, _NO_BIAS), known)

    def knows(self, keys: NDArray[np.uint32]) -> NDArray[np.bool_]:
        return _look_up(self._slots, keys) >= 0

    def tensors(self) -> dict[str, Array]:
        return {"meaning_keys": self.keys, "meaning_rows": self.rows, "meaning_scales": self.scales}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> Self:
        keys = read(tensors, "meaning_keys", np.uint32, None)
        rows = read(tensors, "meaning_rows", np.int8, len(keys), DIMENSIONS)
        return cls(keys, rows, read(tensors, "meaning_scales", np.float32, len(keys)))


@kernel
def _inputs(
    indptr: Array, keys: Array, levels: Array, weights: Array, slots: Array, sublinear: Array
) -> tuple[Array, Array, Array, Array]:
    """The entries that the table has, which are no more than all, and each document's share of weight in them."""
    ends, known = np.zeros(len(indptr), np.int64), np.zeros(len(indptr) - 1, np.float32)
    rows, values, found = np.empty(len(keys), np.int32), np.empty(len(keys), np.float32), 0
    for document in range(len(known)):
        total = 1e-30
        for at in range(indptr[document], indptr[document + 1]):
            row, value = get(slots, keys[at]), sublinear[levels[at]] * weights[at]
            rows[found], values[found] = row, value
            found += row >= 0
            known[document] += value * (row >= 0)
            total += value
        ends[document + 1] = found
        known[document] /= total
    return ends, rows[:found], values[:found], known


@arithmetic
def _as_bytes(sums: Array, known: Array) -> Array:
    """`known` has a share for each row of `sums`."""
    vectors = np.empty(sums.shape, np.int8)
    for row in range(len(sums)):
        squares = 1e-30
        for j in range(sums.shape[1]):
            squares += np.float64(sums[row, j]) ** 2
        factor = np.float32(LENGTH * min(1.0, 2 * known[row]) / np.sqrt(squares))
        for j in range(sums.shape[1]):
            vectors[row, j] = np.rint(min(max(sums[row, j] * factor, np.float32(-127)), np.float32(127)))
    return vectors
