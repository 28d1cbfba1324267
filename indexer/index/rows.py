"""What the search keeps of each document, as arrays that compiled code can read."""

from typing import Any, NamedTuple

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.model import Codes
from dbn.model.ranking import Ranking
from dbn.model.stemmed import Stemmed
from indexer.index.columns import written
from indexer.index.terms import TermRows, appended_terms, make_term_rows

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
    return Rows(
        terms=make_term_rows(stemmed, ranking.saturation(stemmed)),
        ties=ties,
        has_codes=codes.known,
        vectors=_columns(np.rint(codes.vectors * VECTOR_LENGTH).astype(np.int16), np.dtype(np.int32)),
        words=_columns(codes.bits, np.dtype(np.uint64)),
        has_meaning=np.asarray(meanings.any(axis=1)),
        meaning_signs=_columns(np.packbits(meanings > 0, axis=1), np.dtype(np.uint64)),
        meanings=meanings,
    )


def _columns(codes: Array, wider: np.dtype[Any]) -> Array:
    """Each row's values joined into wider ones, with zeros to fill the last, and transposed."""
    count, width = codes.shape
    joined = np.zeros((count, -(-width * codes.itemsize // wider.itemsize)), wider)
    joined.view(codes.dtype)[:, :width] = codes
    return np.ascontiguousarray(joined.T)


def appended(rows: Rows, used: int, new: Rows, expected: int) -> Rows:
    """`new` is written after the first `used` rows, in place unless an array has to grow, at least to `expected`."""
    by_row = (written(into, source, used, expected) for into, source in zip(rows[1:-1], new[1:-1], strict=True))
    meanings = written(rows.meanings, new.meanings, used, expected, axis=0)
    return Rows._make([appended_terms(rows.terms, used, new.terms, expected), *by_row, meanings])
