"""What the search keeps of each document, as arrays that compiled code can read."""

from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, brief
from dbn.model.model import Codes
from dbn.model.ranking import Ranking
from dbn.model.stemmed import Stemmed
from indexer.index.columns import written
from indexer.index.terms import TermRows, appended_terms, make_term_rows, taken_terms

VECTOR_LENGTH = 32767  # vectors are kept as int16, which is finer than they are stored


class Rows(NamedTuple):
    """The arrays of codes end in their axis of rows, which is how a scan reads them fastest."""

    terms: TermRows
    ties: Array  # among equal scores, the highest comes first
    has_codes: Array
    vectors: Array  # two values in each int32
    words: Array  # the bits, in 64-bit words
    has_meaning: Array
    meaning_signs: Array  # likewise
    meanings: Array  # a row each

    def codes(self, rows: Array | list[int], dimensions: int, bits: int) -> Codes:
        values = np.ascontiguousarray(self.vectors[:, rows].T).view(np.int16)[:, :dimensions]
        packed = np.ascontiguousarray(self.words[:, rows].T).view(np.uint8)[:, : bits // 8]
        return Codes(np.divide(values, VECTOR_LENGTH, dtype=np.float32), packed, self.has_codes[rows])


def make_rows(ranking: Ranking, stemmed: Stemmed, codes: Codes | None, ties: Array) -> Rows:
    count = len(ties)
    if codes is None:
        codes = Codes(np.zeros((count, 0), np.float32), np.zeros((count, 0), np.uint8), np.zeros(count, np.bool_))
    meanings = ranking.meaning.encode(stemmed) if ranking.meaning else np.zeros((count, 0), np.int8)
    terms = make_term_rows(stemmed, ranking.saturation(stemmed))
    has_meaning, signs = _signs(meanings)
    return Rows(terms, ties, codes.known, _pairs(codes.vectors), _words(codes.bits), has_meaning, signs, meanings)


@brief
def _pairs(vectors: Array) -> Array:
    """Each row's values as int16, two in an int32 with a zero to fill the last, and transposed."""
    count, width = vectors.shape
    pairs = np.zeros(((width + 1) // 2, count), np.int32)
    for row in range(count):
        for j in range(width):
            value = np.int32(np.rint(vectors[row, j] * np.float32(VECTOR_LENGTH)))
            pairs[j >> 1, row] |= (value & 0xFFFF) << 16 * (j & 1)
    return pairs


@brief
def _words(packed: Array) -> Array:
    """Each row's bytes, eight in a uint64 with zeros to fill the last, and transposed."""
    count, width = packed.shape
    words = np.zeros(((width + 7) // 8, count), np.uint64)
    for row in range(count):
        for j in range(width):
            words[j >> 3, row] |= np.uint64(packed[row, j]) << np.uint64(8 * (j & 7))
    return words


@brief
def _signs(meanings: Array) -> tuple[Array, Array]:
    """Whether each row has any value, and which are positive, as `_words`. The width is a multiple of 8."""
    count, width = meanings.shape
    has_any, packed = np.zeros(count, np.bool_), np.empty((count, width // 8), np.uint8)
    for row in range(count):
        seen = 0
        for j in range(width // 8):
            byte = 0
            for bit in range(8):
                value = meanings[row, 8 * j + bit]
                byte, seen = byte << 1 | (value > 0), seen | value
            packed[row, j] = byte
        has_any[row] = seen != 0
    return has_any, _words(packed)


def appended(rows: Rows, used: int, new: Rows, expected: int) -> Rows:
    """`new` is written after the first `used` rows, in place unless an array has to grow, at least to `expected`."""
    by_row = (written(into, source, used, expected) for into, source in zip(rows[1:-1], new[1:-1], strict=True))
    meanings = written(rows.meanings, new.meanings, used, expected, axis=0)
    return Rows._make([appended_terms(rows.terms, used, new.terms, expected), *by_row, meanings])


def taken(rows: Rows, chosen: Array) -> Rows:
    """A copy of the chosen rows."""
    by_row = (each.take(chosen, axis=-1) for each in rows[1:-1])
    return Rows._make([taken_terms(rows.terms, chosen), *by_row, rows.meanings[chosen]])
