"""All that a search needs of a model besides its codes: what each stem weighs and means, and how signals are fused."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dbn.errors import ModelError
from dbn.kernels.compiled import Array, kernel
from dbn.model.fusion import Fusion, Weights
from dbn.model.lexicon import MIN_FREQUENCY, Lexicon
from dbn.model.meaning import Meaning
from dbn.model.salience import RARE_SALIENCE, salience
from dbn.model.stemmed import FREQUENCY, SPELLING_SALT, TITLED, Stemmed, merge_forms
from dbn.model.tensors import read
from dbn.text.bags import Bags

_IDF_POWER = 1.2
_K1, _B = 4, 0.9  # of BM25
_ACCENTED_SHARE, _RARE_FORM_SHARE = 0.5, 0.6  # of the weight that a stem as rare would have
_HEAVIEST = 10  # in a fusion, whose powers are also above zero
_LAST_KEY, _FIELDS = np.array([2**32 - 1], np.uint32), len(Weights._fields)
_LENGTH_PER_WORD = 4  # of a typical document: the sum of its frequencies, over its words that a lexicon has
_SMALLEST, _LARGEST = 1e-15, 1e9  # of a weight or a length, whose squares must fit a float32


@dataclass(frozen=True, eq=False)
class Ranking:
    """Immutable, and safe to share between threads."""

    lexicon: Lexicon
    weights: NDArray[np.float32]  # by a stem's position; the last is for a stem that the lexicon lacks
    accented: NDArray[np.uint32]  # the sorted keys of common accented spellings, and last the largest key
    accented_weights: NDArray[np.float32]  # the last is for a rare one
    mean_length: float  # of a document's sum of `FREQUENCY`
    fusion: Fusion
    meaning: Meaning | None = None

    @classmethod
    def plain(cls, lexicon: Lexicon, has_codes: bool = False) -> Self:
        """With nothing but document frequencies to go by."""
        weights = (lexicon.stem_idf**_IDF_POWER).astype(np.float32)
        length = _LENGTH_PER_WORD * max(10, lexicon.frequencies.sum() / max(1, lexicon.documents))
        fusion = Fusion.trusting(has_codes * trust_in_size(lexicon.documents), 0, 0)
        return cls(lexicon, weights, _LAST_KEY, _ACCENTED_SHARE * weights[-1:], float(length), fusion)

    @classmethod
    def fit(cls, lexicon: Lexicon, bags: Bags) -> Self:
        """From the bags that the lexicon was fitted on. It needs no training, and has neither codes nor meaning."""
        plain, bags = cls.plain(lexicon), bags.take(bags.distinct())
        terms, stems = bags.terms, lexicon.stems(bags)
        if not len(terms.hashes):
            return plain
        indptr, _, levels, first, _, counts = merge_forms(terms, stems.hashes, np.zeros_like(terms.titled))
        factors = np.append(
            salience(indptr, stems.positions[first], counts, levels >= TITLED, len(lexicon)), RARE_SALIENCE
        )
        marked = np.flatnonzero(terms.exact != terms.hashes)
        keys, uses, frequencies = np.unique(terms.exact[marked] ^ SPELLING_SALT, True, return_counts=True)
        common = frequencies >= MIN_FREQUENCY
        idf = np.log((len(bags) + 2) / frequencies[common].clip(max=len(bags)))
        own = _ACCENTED_SHARE * idf**_IDF_POWER * factors[stems.positions[marked[uses[common]]]]
        return cls(
            lexicon,
            (plain.weights * factors).astype(np.float32),
            np.append(keys[common], _LAST_KEY),
            np.append(own, plain.accented_weights).astype(np.float32),
            float(np.float32(FREQUENCY[levels].sum() / len(bags))),
            plain.fusion,
        )

    def weigh(self, bags: Bags) -> Stemmed:
        """An accented spelling gets a key of its own. So does a rare form, unless its stem is that form alone."""
        terms, stems = bags.terms, self.lexicon.stems(bags)
        accented, apart = _spelt_apart(terms.hashes, terms.exact, stems.hashes, stems.positions, stems.is_unknown)
        indptr, keys, levels, first, spelt, _ = merge_forms(terms, stems.hashes, apart)
        positions, weights = _weights(
            keys, first, spelt, stems.positions, accented, self.weights, self.accented, self.accented_weights
        )
        return Stemmed(indptr, keys, levels, weights, first, spelt, positions, stems.unknown)

    def saturation(self, stemmed: Stemmed) -> NDArray[np.float32]:
        """For each document, the frequency at which a term has half of its greatest BM25 score."""
        return _saturations(stemmed.indptr, stemmed.levels, self.mean_length)

    def tensors(self) -> dict[str, Array]:
        return {
            "weights": self.weights,
            "accented": self.accented,
            "accented_weights": self.accented_weights,
            "mean_length": np.array([self.mean_length], np.float32),
            "fusion": self.fusion.table,
        } | (self.meaning.tensors() if self.meaning else {})

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array], lexicon: Lexicon) -> Self:
        weights = read(tensors, "weights", np.float32, len(lexicon) + 1)
        accented = read(tensors, "accented", np.uint32, None)
        own = read(tensors, "accented_weights", np.float32, len(accented))
        length, rows = read(tensors, "mean_length", np.float32, 1), read(tensors, "fusion", np.float64, 2, _FIELDS)
        if not all(_SMALLEST <= each.min() <= each.max() <= _LARGEST for each in (weights, own, length)):
            raise ModelError("the model's term weights are out of range")
        if accented[-1] != _LAST_KEY[0] or (accented[1:] < accented[:-1]).any():
            raise ModelError("the model's accented spellings are out of order")
        if not 0 <= rows.min() <= rows.max() <= _HEAVIEST or not rows[:, [1, -1]].all():
            raise ModelError("the model's fusion weights are out of range")
        fusion = Fusion(*(Weights(*row) for row in rows.tolist()))
        meaning = Meaning.from_tensors(tensors) if "meaning_keys" in tensors else None
        return cls(lexicon, weights, accented, own, float(length[0]), fusion, meaning)


def trust_in_size(documents: int) -> float:
    """From 0 to 1. What is learnt from a few hundred documents says little."""
    return documents / (documents + 450)


@kernel
def _spelt_apart(hashes: Array, exact: Array, stems: Array, positions: Array, unknown: Array) -> tuple[Array, Array]:
    """Whether each entry is accented, and whether its spelling gets a key. All the arrays are equally long."""
    accented, apart = np.empty(len(hashes), np.bool_), np.empty(len(hashes), np.bool_)
    for at in range(len(hashes)):
        accented[at] = exact[at] != hashes[at]
        apart[at] = accented[at] | unknown[at] & ((positions[at] >= 0) | (stems[at] != hashes[at]))
    return accented, apart


@kernel
def _weights(
    keys: Array,
    first: Array,
    spelt: Array,
    stem_positions: Array,
    is_accented: Array,
    stem_weights: Array,
    accented: Array,
    accented_weights: Array,
) -> tuple[Array, Array]:
    """Each key's position and weight. `first` points into the two arrays after `spelt`; the rest are a `Ranking`'s.

    No key is above the last of `accented`, so a search ends within it.
    """
    positions, weights = np.empty(len(keys), np.int32), np.empty(len(keys), np.float32)
    for at in range(len(keys)):
        entry = np.uint64(first[at])
        if not spelt[at]:
            positions[at], weights[at] = stem_positions[entry], stem_weights[stem_positions[entry]]
        elif is_accented[entry]:
            place = np.searchsorted(accented, keys[at])
            positions[at], weights[at] = -1, accented_weights[place if accented[place] == keys[at] else -1]
        else:
            positions[at], weights[at] = -1, np.float32(_RARE_FORM_SHARE) * stem_weights[-1]
    return positions, weights


@kernel
def _saturations(indptr: Array, levels: Array, mean_length: float) -> Array:
    """`indptr` has the rows' stretches of `levels`."""
    saturations = np.empty(len(indptr) - 1, np.float32)
    for row in range(len(saturations)):
        length = np.float32(0)
        for at in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            length += FREQUENCY[levels[at]]
        saturations[row] = np.float32(_K1) * (np.float32(1 - _B) + np.float32(_B / mean_length) * length)
    return saturations
