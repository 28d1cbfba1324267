"""What the search keeps of each document, as arrays that compiled code can read."""

from typing import Any, NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, inlined, int64, kernel, popcount
from dbn.kernels.table import get, new_table, put
from dbn.model.lexicon import Weighted
from dbn.model.model import Codes
from indexer.index.columns import with_room

# A document keeps its strongest terms: this share of them, within these bounds. A text that is asked about keeps all.
KEPT_SHARE, FEWEST_KEPT, MOST_KEPT = 0.45, 64, 256
MOST_ASKED = 1024
VECTOR_LENGTH = 32767  # vectors are kept as int16, which is finer than they are stored
COPY_COSINE = 0.9
_SIGNATURE_TERMS = 12


class Rows(NamedTuple):
    """Row `i` has the terms `indptr[i]:indptr[i + 1]`, strongest first. Times `scales`, the kept ones have length 1.

    Every array but the first two ends in an axis of rows, which is how a scan reads the codes fastest.
    """

    hashes: Array
    weights: Array
    indptr: Array
    scales: Array
    signatures: Array  # one bit for each of the very strongest terms: copies share most of them
    ties: Array  # among equal scores, the highest comes first
    has_codes: Array
    vectors: Array  # two values in each int32
    words: Array  # the bits, in 64-bit words

    def codes(self, rows: Array | list[int], dimensions: int, bits: int) -> Codes:
        values = np.ascontiguousarray(self.vectors[:, rows].T).view(np.int16)[:, :dimensions]
        packed = np.ascontiguousarray(self.words[:, rows].T).view(np.uint8)[:, : bits // 8]
        return Codes(np.divide(values, VECTOR_LENGTH, dtype=np.float32), packed, self.has_codes[rows])


@kernel
def weights_by_term(rows: Rows, row: int) -> Array:
    """A table from each term of a row to its weight less 1. It is so empty that one slot decides most searches."""
    table = new_table(8 * (rows.indptr[row + 1] - rows.indptr[row]))
    for at in range(rows.indptr[row], rows.indptr[row + 1]):
        put(table, rows.hashes[at], int64(rows.weights[at]) - 1)
    return table


@inlined
def cosine(table: Array, scale: float, rows: Rows, row: int) -> float:
    """The overlap of terms between a row and another, of which these are the `weights_by_term` and the scale."""
    total, hashes, weights = 0, rows.hashes, rows.weights
    for at in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
        total += (get(table, hashes[at]) + 1) * int64(weights[at])
    return min(1.0, total * rows.scales[row] * scale)


@inlined
def may_be_copies(signature: int, other: int) -> bool:
    return 2 * popcount(signature & other) > max(popcount(signature), popcount(other))


@kernel
def are_copies(rows: Rows, row: int, other: int) -> bool:
    """Copies and near-copies, judged by their strongest terms."""
    return cosine(weights_by_term(rows, row), rows.scales[row], rows, other) >= COPY_COSINE


def make_rows(weighted: Weighted, codes: Codes | None, ties: Array, asked: bool = False) -> Rows:
    count = len(weighted.indptr) - 1
    if codes is None:
        codes = Codes(np.zeros((count, 0), np.float32), np.zeros((count, 0), np.uint8), np.zeros(count, np.bool_))
    vectors = _columns(np.rint(codes.vectors * VECTOR_LENGTH).astype(np.int16), np.dtype(np.int32))
    strongest = _strongest(weighted.indptr, weighted.hashes, weighted.weights, asked)
    return Rows(*strongest, ties, codes.known, vectors, _columns(codes.bits, np.dtype(np.uint64)))


def _columns(codes: Array, wider: np.dtype[Any]) -> Array:
    """Each row's values joined into wider ones, with zeros to fill the last, and transposed."""
    count, width = codes.shape
    joined = np.zeros((count, -(-width * codes.itemsize // wider.itemsize)), wider)
    joined.view(codes.dtype)[:, :width] = codes
    return np.ascontiguousarray(joined.T)


def reserved(rows: Rows, count: int) -> Rows:
    """With room for about this many rows. Untouched zeros cost no memory."""
    terms = count * (FEWEST_KEPT + 8)
    return Rows(*(with_room(array, size) for array, size in zip(rows, [terms] * 2 + [count + 1] * 7, strict=True)))


def appended(rows: Rows, used: int, new: Rows) -> Rows:
    """`new` is written after the first `used` rows, in place unless an array has to grow."""
    used_terms, grown = int(rows.indptr[used]), []
    sources = new._replace(indptr=new.indptr + used_terms)
    for into, source, start in zip(rows, sources, [used_terms] * 2 + [used] * 7, strict=True):
        grown.append(with_room(into, end := start + source.shape[-1]))
        grown[-1][..., start:end] = source
    return Rows(*grown)


@kernel
def _strongest(indptr: Array, hashes: Array, weights: Array, asked: bool) -> tuple[Array, Array, Array, Array, Array]:
    count = len(indptr) - 1
    kept_hashes, levels = np.empty(len(hashes), np.uint32), np.empty(len(hashes), np.uint8)
    ends, scales, signatures = np.zeros(count + 1, np.int64), np.zeros(count, np.float32), np.zeros(count, np.uint64)
    places = np.empty(256, np.uint32)
    for row in range(count):
        own_hashes, own = hashes[indptr[row] : indptr[row + 1]], weights[indptr[row] : indptr[row + 1]]
        kept = min(len(own), max(FEWEST_KEPT, min(MOST_KEPT, int(KEPT_SHARE * len(own)))))
        ends[row + 1] = ends[row] + (min(len(own), MOST_ASKED) if asked else kept)
        if not len(own):
            continue
        # A counting sort, as the weights are rounded to 1..255 anyway. The next row overwrites what is not kept.
        step = np.float32(254.5) / own.max()
        sorted_hashes, sorted_levels = kept_hashes[ends[row] :], levels[ends[row] :]
        places[:] = 0
        for at in range(len(own)):
            places[np.uint8(own[at] * step)] += 1
        above = 0
        for level in range(254, -1, -1):
            above, places[level] = above + places[level], above
        for at in range(len(own)):
            rounded = np.uint8(own[at] * step)
            sorted_hashes[places[rounded]], sorted_levels[places[rounded]] = own_hashes[at], rounded + 1
            places[rounded] += 1
        squares = 0
        for slot in range(kept):
            squares += int64(sorted_levels[slot]) ** 2
        scales[row] = 1 / np.sqrt(squares)
        for slot in range(min(len(own), _SIGNATURE_TERMS)):
            signatures[row] |= np.uint64(1) << np.uint64(sorted_hashes[slot] >> 26)
    return kept_hashes[: ends[-1]], levels[: ends[-1]], ends, scales, signatures
