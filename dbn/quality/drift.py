"""Whether new documents are still like the ones that a model was trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbn.model.lexicon import MIN_FREQUENCY
from dbn.model.model import Model
from dbn.text.bags import Bags

MIN_DOCUMENTS = 200
_UNKNOWN_RISE = 0.05
_SHIFT = 0.12


class Drift(NamedTuple):
    """Each signal is scaled so that 1 is enough to retrain."""

    documents: int
    unknown_words: float
    code_shift: float

    @property
    def calls_for_training(self) -> bool:
        return self.documents >= MIN_DOCUMENTS and max(self.unknown_words, self.code_shift) >= 1


def profile(model: Model, bags: Bags, trained_on: bool) -> list[float]:
    """The share of unknown words in a typical document, then the mean of each bit as -1 or 1."""
    bags = bags.take(bags.distinct())
    weighted = model.lexicon.weigh(bags.terms)
    unknown = weighted.positions < 0
    if trained_on:  # a word that only just made it into the lexicon would be unknown without this document
        unknown |= model.lexicon.frequencies[weighted.positions] <= MIN_FREQUENCY
    lengths = np.diff(weighted.indptr)
    shares = weighted.sums(unknown)[lengths > 0] / lengths[lengths > 0]
    codes = model.encode(weighted)
    signs = codes.signs()[codes.known].astype(float)
    return [float(shares.sum() / max(len(shares), 1)), *(signs.sum(axis=0) / max(len(signs), 1)).round(4).tolist()]


def measure(model: Model, trained: Sequence[float], new: Bags) -> Drift:
    """`trained` is the profile of the model's own documents."""
    documents = len(new.distinct())
    if not documents:
        return Drift(0, 0.0, 0.0)
    unknown, *means = profile(model, new, trained_on=False)
    # Two samples of one collection differ too. That much is taken off, with room to spare.
    chance = 2 * (1 / documents + 1 / model.lexicon.documents)
    shift = np.sqrt(max(0.0, np.mean(np.subtract(means, trained[1:]) ** 2) - chance))
    return Drift(documents, round(max(0.0, unknown - trained[0]) / _UNKNOWN_RISE, 3), round(float(shift) / _SHIFT, 3))
