"""All that a search needs of a model besides its codes: what each stem weighs and means, and how signals are fused."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dbn.errors import ModelError
from dbn.kernels.compiled import Array
from dbn.model.fusion import Fusion, Weights
from dbn.model.lexicon import Lexicon, _look_up
from dbn.model.meaning import Meaning
from dbn.model.salience import salience
from dbn.model.stemmed import FREQUENCY, TITLED, Stemmed, merge_forms
from dbn.model.tensors import read
from dbn.text.bags import Bags

_IDF_POWER = 1.2
_LENGTH_PER_WORD = 4  # of a typical document: the sum of its frequencies, over its words that a lexicon has
_SMALLEST, _LARGEST = 1e-15, 1e9  # of a weight or a length, whose squares must fit a float32


@dataclass(frozen=True, eq=False)
class Ranking:
    """Immutable, and safe to share between threads."""

    lexicon: Lexicon
    weights: NDArray[np.float32]  # by a stem's position; the last is for a stem that the lexicon lacks
    mean_length: float  # of a document's sum of `FREQUENCY`
    fusion: Fusion
    meaning: Meaning | None = None

    @classmethod
    def plain(cls, lexicon: Lexicon, has_codes: bool = False) -> Self:
        """With nothing but document frequencies to go by."""
        length = _LENGTH_PER_WORD * max(10, lexicon.frequencies.sum() / max(1, lexicon.documents))
        fusion = Fusion.trusting(has_codes * trust_in_size(lexicon.documents), 0, 0)
        return cls(lexicon, (lexicon._by_stem[1] ** _IDF_POWER).astype(np.float32), float(length), fusion)

    @classmethod
    def fit(cls, lexicon: Lexicon, bags: Bags) -> Self:
        """From the bags that the lexicon was fitted on. It needs no training, and has neither codes nor meaning."""
        plain, bags = cls.plain(lexicon), bags.take(bags.distinct())
        stems = lexicon.stems(bags)
        indptr, levels, first, counts = merge_forms(bags.terms, stems.hashes)
        if not len(levels):
            return plain
        factors = salience(indptr, stems.positions[first], counts, levels >= TITLED, len(lexicon))
        weights = (plain.weights * np.append(factors, 1)).astype(np.float32)
        return cls(lexicon, weights, float(np.float32(FREQUENCY[levels].sum() / len(bags))), plain.fusion)

    def weigh(self, bags: Bags) -> Stemmed:
        stems = self.lexicon.stems(bags)
        indptr, levels, first, _ = merge_forms(bags.terms, stems.hashes)
        return Stemmed(indptr, stems.hashes[first], levels, self.weights[stems.positions[first]], first)

    def of_keys(self, keys: NDArray[np.uint32]) -> NDArray[np.float32]:
        """As `weigh` gives them."""
        return self.weights[_look_up(self.lexicon._by_stem[0], keys)]

    def tensors(self) -> dict[str, Array]:
        tensors = {"weights": self.weights, "mean_length": np.array([self.mean_length], np.float32)}
        return tensors | {"fusion": np.array(self.fusion)} | (self.meaning.tensors() if self.meaning else {})

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array], lexicon: Lexicon) -> Self:
        weights = read(tensors, "weights", np.float32, len(lexicon) + 1)
        length = float(read(tensors, "mean_length", np.float32, 1)[0])
        fusion = read(tensors, "fusion", np.float64, 2, len(Weights._fields))
        if not _SMALLEST <= min(weights.min(), length) <= max(weights.max(), length) <= _LARGEST:
            raise ModelError("the model's term weights are out of range")
        if not 0 <= fusion.min() <= fusion.max() <= 1 or not fusion[:, -1].all():
            raise ModelError("the model's fusion weights are out of range")
        meaning = Meaning.from_tensors(tensors) if "meaning_keys" in tensors else None
        return cls(lexicon, weights, length, Fusion(*(Weights(*each) for each in fusion.tolist())), meaning)


def trust_in_size(documents: int) -> float:
    """From 0 to 1. What is learnt from a few hundred documents says little."""
    return documents / (documents + 450)
