"""How the signals' scores become one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dbn.kernels.compiled import Array, brief

SILENT = -1.0  # the score of a signal that has nothing to say of a pair
SHORT_STEMS, LONG_STEMS = 14, 32  # a probe between the two gets a blend of both sets of weights

_BETTER_THAN_TERMS = 0.9  # a teacher that is trusted more has clearly beaten them


class Weights(NamedTuple):
    """The overlap of terms has the weight 1."""

    cosine: float  # its share of the overlap, beside BM25
    power: float  # of the overlap. Above 1, the topic decides among weak ones, and a strong one keeps its place.
    terms_meaning: float  # of the overlap times the meaning
    terms_codes: float
    meaning: float
    codes: float
    named: float  # this and the next three are bonuses, from 0 to 1
    names: float
    title: float
    cover: float
    curve: float  # changes no order: it puts junk under 0.1 and good matches over it


@dataclass(frozen=True)
class Fusion:
    """A document's own words say enough, and meaning only reorders its matches. A few words need it to find them."""

    short: Weights
    long: Weights

    @classmethod
    def trusting(cls, codes: float, meaning: float, teacher: float) -> Self:
        """By the trust, from 0 to 1, in the codes, in the meaning vectors, and in the teacher behind those."""
        alone = meaning * (0.1 + 1.6 * teacher)
        better = max(0.0, teacher - _BETTER_THAN_TERMS) / (1 - _BETTER_THAN_TERMS)
        return cls(
            Weights(0.4, 1.0, 0.4 * meaning, 1.2 * codes, alone, 0.1 * codes, 0.03, 0.0, 0.5, 0.8, 1.35),
            Weights(0.6, 1.26, 0.6 * meaning, 1.4 * codes, 0.6 * better, 0.02 * codes, 0.045, 0.037, 0.0, 0.1, 0.9),
        )

    def scaled(self, names: Sequence[str], by: float) -> Self:
        """With these weights for long probes, such as a stored document, multiplied."""
        return replace(self, long=self.long._replace(**{name: by * getattr(self.long, name) for name in names}))

    def fuse(self, stems: int, terms: Array, meaning: Array, vector: Array, bits: Array) -> Array:
        """Scores from 0 to 1 for a probe with this many stems. Unrelated codes are at about a half.

        `terms` has six rows, each from 0 to 1: the cosine; BM25; the share of the probe that the document has; that of
        the document's title that the probe has; and those of the probe's title that the document and its title have.
        """
        return _fuse(self.table, stems, terms, meaning, vector, bits)

    @cached_property
    def table(self) -> Array:
        return np.array([self.short, self.long])


@brief
def _fuse(table: Array, stems: int, terms: Array, meaning: Array, vector: Array, bits: Array) -> Array:
    """All have a figure for each candidate. A bonus closes part of the gap to 1, and that for a copy all of it."""
    along = min(max((stems - SHORT_STEMS) / (LONG_STEMS - SHORT_STEMS), 0.0), 1.0)
    w = table[0] + along * (table[1] - table[0])
    weights, fused = Weights(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10]), np.empty(len(meaning))
    most = 1 + weights.terms_meaning + weights.terms_codes + weights.meaning + weights.codes
    for i in range(len(fused)):
        cosine, bm25, cover, named, names, both = terms[:, i]
        sense, topic = max(meaning[i], 0.0), max(vector[i] - 0.5, 0.0) + max(bits[i] - 0.5, 0.0)
        overlap = max(weights.cosine * cosine + (1 - weights.cosine) * bm25, 0.0)
        score = overlap**weights.power * (1 + weights.terms_meaning * sense + weights.terms_codes * topic)
        gap = 1 - (score + weights.meaning * sense**2 + weights.codes * topic**2) / most
        gap *= (1 - weights.named * named) * (1 - weights.names * names) * (1 - weights.title * (named * both) ** 2)
        gap *= (1 - weights.cover * cover**4) * (1 - cosine**4)
        fused[i] = min(max(1 - gap, 0.0), 1.0) ** weights.curve
    return fused
