"""Bags: each document's terms with their counts, packed as they are stored."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dbn.kernels.compiled import Array, kernel
from dbn.text.hashing import JOINT, code_points, hash_words, offsets_of, scramble
from dbn.text.packing import MAX_COUNT, READ_AHEAD, READ_AT_ONCE, most_bytes, pack, spell, unpack

__all__ = ["MAX_COUNT", "Bags", "Terms", "code_points", "hash_words", "offsets_of"]


class Terms(NamedTuple):
    """Bags as sparse rows: row `i` is the slice `indptr[i]:indptr[i + 1]` of the others, in order of first use.

    Each spelling has its own entry, so two entries of a row may share one of `hashes`.
    """

    indptr: NDArray[np.int64]
    hashes: NDArray[np.uint32]  # of the word without its accents
    counts: NDArray[np.uint16]
    exact: NDArray[np.uint32]  # of the word with them
    titled: NDArray[np.bool_]


class Bags:
    """A batch of packed bags, of either version: bag `i` is `data[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, data: bytes | memoryview, offsets: NDArray[np.int64], terms: Terms | None = None) -> None:
        self._data, self._offsets = b"".join((data, bytes(READ_AHEAD))), offsets
        if terms is not None:
            self.terms = terms

    @classmethod
    def from_blobs(cls, blobs: Sequence[bytes]) -> Self:
        return cls(b"".join(blobs), offsets_of(blobs))

    @classmethod
    def from_words(cls, words: Sequence[str], counts: Array, titled: Array, indptr: Array) -> Self:
        """The inverse of `spell`. In each row the title's terms come first, and no count is zero."""
        if not len(words) == len(counts) == len(titled) == indptr[-1]:
            raise ValueError("each word needs a count, a title flag and a row")
        characters = code_points("".join(words) + " " * READ_AT_ONCE).copy()
        ends, capped = offsets_of(words).astype(np.uint64), counts.clip(1, MAX_COUNT).astype(np.uint16)
        data, offsets = _pack_rows(characters, ends[1:] << 32 | ends[:-1], capped, titled, indptr)
        return cls(data.data, offsets)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def blobs(self) -> list[bytes]:
        return [self._data[start:end] for start, end in pairwise(self._offsets.tolist())]

    def take(self, rows: Sequence[int] | Array) -> Self:
        rows = np.asarray(rows, np.int64)
        spans = zip(self._offsets[rows].tolist(), self._offsets[rows + 1].tolist(), strict=True)
        return self.from_blobs([self._data[start:end] for start, end in spans])

    def with_counts(self, counts: Array) -> Self:
        """With a new count for each entry of `terms`. Zero drops the entry."""
        kept = counts > 0
        indptr = np.append(0, kept.cumsum())[self.terms.indptr]
        return self.from_words(self.spell(kept, chr(JOINT)), counts[kept], self.terms.titled[kept], indptr)

    @cached_property
    def terms(self) -> Terms:
        return Terms(*self._unpacked[:-1])

    @cached_property
    def digests(self) -> NDArray[np.uint64]:
        """Equal for the same spellings and counts. The order of terms matters, as it does for the network."""
        return _digests(self.terms.indptr, self.terms.exact, self.terms.counts)

    def distinct(self) -> NDArray[np.intp]:
        """The first row of each set of equal bags. They are in order of digest, so any head is a fair sample."""
        return np.unique(self.digests, return_index=True)[1]

    def words(self, row: int) -> list[str]:
        """One bag's terms as text, in the order of `terms`."""
        bag = self.take([row])
        return bag.spell(np.ones(len(bag.terms.hashes), np.bool_))

    def spell(self, wanted: Array, joint: str = "") -> list[str]:
        """The text of some entries of `terms`, given a flag for each or their distinct numbers."""
        spelling = spell(np.frombuffer(self._data, np.uint8), self._unpacked[-1][wanted])
        return str(spelling.data, "utf-32-le").replace(chr(JOINT), joint).split(" ")[:-1]

    @cached_property
    def _unpacked(self) -> tuple[Array, Array, Array, Array, Array, Array]:
        return unpack(np.frombuffer(self._data, np.uint8), self._offsets)


@kernel
def _pack_rows(characters: Array, spans: Array, counts: Array, titled: Array, indptr: Array) -> tuple[Array, Array]:
    """The output has room for a header and padding in each row."""
    data = np.empty(most_bytes(len(characters), len(counts) + 2 * len(indptr)), np.uint8)
    offsets = np.zeros(len(indptr), np.int64)
    for row in range(len(indptr) - 1):
        first, last = indptr[row], indptr[row + 1]
        in_title = titled[first:last].sum()
        offsets[row + 1] = pack(
            characters, spans[first:last], counts[first:last], last - first, in_title, data, offsets[row]
        )
    return data[: offsets[-1]], offsets


@kernel
def _digests(indptr: Array, hashes: Array, counts: Array) -> Array:
    digests = np.zeros(len(indptr) - 1, np.uint64)
    for row in range(len(digests)):
        for at in range(indptr[row], indptr[row + 1]):
            entry = np.uint64(at - indptr[row]) << np.uint64(48) | np.uint64(hashes[at]) << np.uint64(16) | counts[at]
            digests[row] += scramble(scramble(entry))
    return digests
