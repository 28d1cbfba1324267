"""How the signals' scores become one."""

from typing import NamedTuple, Self

import numpy as np

from dbn.kernels.compiled import Array, brief

SILENT = -1.0  # the score of a signal that has nothing to say of a pair


class Fusion(NamedTuple):
    """The topic decides among weak overlaps of terms. A strong overlap grows faster than it, and keeps its place."""

    terms_power: float
    topic_weight: float
    off_topic_discount: float

    @classmethod
    def for_documents(cls, documents: int) -> Self:
        """By how many documents the model learnt from. Codes from a few hundred say little."""
        trust = documents / (documents + 450)
        return cls(1.3, 0.09 * trust, 0.45 * trust)

    def fuse(self, terms: Array, vector: Array, bits: Array) -> Array:
        """Each runs from 0 to 1, and unrelated codes are at about a half."""
        return _fuse(terms, vector, bits, *self)


@brief
def _fuse(terms: Array, vector: Array, bits: Array, power: float, topic_weight: float, discount: float) -> Array:
    fused = np.zeros(len(terms))
    for i in range(len(terms)):
        if terms[i] or vector[i] != SILENT:
            codes = 0.5 if vector[i] == SILENT else (vector[i] + bits[i]) / 2
            topic = codes * np.sqrt(codes)
            fused[i] = (terms[i] ** power * (1 - discount * (1 - topic)) + topic_weight * topic) / (1 + topic_weight)
    return fused
