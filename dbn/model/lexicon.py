"""The words of a collection with their document frequencies, and the term weights that follow from them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dbn.kernels.compiled import Array, kernel
from dbn.kernels.table import get, new_table, put
from dbn.text.bags import MAX_COUNT, Bags, Terms, hash_words

# A rarer word could give away a document that has since been deleted.
MIN_FREQUENCY = 3
MAX_WORDS = 200_000

_ASSUMED_FREQUENCY = 1.5
_SUBLINEAR = (1 + np.log(np.arange(MAX_COUNT + 1).clip(1))).astype(np.float32)


class Weighted(NamedTuple):
    """`Terms`, with each entry's position in the lexicon (-1 if absent) and its sublinear TF-IDF weight."""

    indptr: NDArray[np.int64]
    hashes: NDArray[np.uint32]
    counts: NDArray[np.uint16]
    positions: NDArray[np.int32]
    weights: NDArray[np.float32]

    def sums(self, values: Array) -> Array:
        """Each document's sum of a value that its terms have."""
        return np.diff(np.append(0, values.cumsum(dtype=np.float64))[self.indptr])


class Lexicon:
    """Words, most frequent first. A word that is absent weighs as a very rare one, so new words still match."""

    def __init__(self, words: Sequence[str], frequencies: Array, documents: int) -> None:
        self.words = list(words)
        self.frequencies = np.asarray(frequencies, np.int32)
        self.documents = documents
        # The last entry serves position -1.
        self._idf = np.log((documents + 2) / np.append(self.frequencies, _ASSUMED_FREQUENCY)).astype(np.float32)
        self.idf = self._idf[:-1]
        self._slots = _build_slots(hash_words(self.words))

    @classmethod
    def fit(cls, bags: Bags) -> Self:
        """Copies of a document count once."""
        bags = bags.take(np.sort(bags.distinct()))
        _, first_uses, frequencies = np.unique(bags.terms.hashes, return_index=True, return_counts=True)
        kept = np.argsort(-frequencies, kind="stable")[: min(MAX_WORDS, int((frequencies >= MIN_FREQUENCY).sum()))]
        wanted = np.zeros(len(bags.terms.hashes), np.bool_)
        wanted[first_uses[kept]] = True
        words = bags.spell(wanted)
        return cls([words[i] for i in first_uses[kept].argsort().argsort()], frequencies[kept], len(bags))

    def __len__(self) -> int:
        return len(self.words)

    def weigh(self, terms: Terms) -> Weighted:
        return Weighted(*terms, *_weigh(terms.hashes, terms.counts, self._slots, self._idf, _SUBLINEAR))


@kernel
def _build_slots(hashes: Array) -> Array:
    """Each hash's position."""
    slots = new_table(len(hashes))
    for position in range(len(hashes) - 1, -1, -1):
        put(slots, hashes[position], position)
    return slots


@kernel
def _weigh(hashes: Array, counts: Array, slots: Array, idf: Array, sublinear: Array) -> tuple[Array, Array]:
    """`idf` has an entry for each position and one more, and `sublinear` for each uint16."""
    positions, weights = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.float32)
    for at in range(len(hashes)):
        positions[at] = get(slots, hashes[at])
        weights[at] = sublinear[counts[at]] * idf[positions[at]]
    return positions, weights
