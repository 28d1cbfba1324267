"""How the signals' scores become one."""

from typing import NamedTuple, Self

import numpy as np

from dbn.kernels.compiled import Array, brief, inlined

SILENT = -1.0  # the score of a signal that has nothing to say of a pair
SHORT_STEMS, LONG_STEMS = 20, 56  # a probe between the two gets a blend of both sets of weights


class Weights(NamedTuple):
    """Each is from 0 to 1. The five from `terms` to `codes` sum to 1."""

    cosine: float  # its share of the terms' score, beside BM25
    terms: float
    terms_meaning: float
    terms_codes: float
    meaning: float
    codes: float
    named: float
    names: float
    title: float
    cover: float
    curve: float  # changes no order: it puts junk under 0.1 and good matches over it


class Fusion(NamedTuple):
    """A document's own words say enough, and meaning only reorders its matches. A few words need it to find them."""

    short: Weights
    long: Weights

    @classmethod
    def trusting(cls, codes: float, meaning: float, teacher: float) -> Self:
        """By the trust, from 0 to 1, in the codes, in the meaning vectors, and in the teacher behind those."""
        short = _shares(1, 0.3 * meaning, 0.1 * codes, meaning * (0.1 + teacher), 0.05 * codes)
        long = _shares(1, 0.9 * meaning, 0.5 * codes, 0.03 * meaning, 0.01 * codes)
        return cls(Weights(0.2, *short, 0.03, 0.0, 0.5, 0.5, 0.8), Weights(0.5, *long, 0.06, 0.045, 0.0, 0.15, 0.8))

    def weights(self, stems: int) -> Weights:
        """For a probe with this many stems."""
        if not SHORT_STEMS < stems < LONG_STEMS:
            return self.short if stems <= SHORT_STEMS else self.long
        along = (stems - SHORT_STEMS) / (LONG_STEMS - SHORT_STEMS)
        return Weights(*(short + along * (long - short) for short, long in zip(*self, strict=True)))


@inlined
def fuse(
    weights: Weights,
    cosine: float,
    bm25: float,
    cover: float,
    named: float,
    names: float,
    both: float,
    meaning: float,
    codes: float,
) -> float:
    """From 0 to 1, as each signal is. A bonus closes part of the gap to 1, and that for a copy all of it.

    `cover` is the share of the probe that the document has. `named` is the share of the document's title that the probe
    has, `names` that of the probe's title that the document has, and `both` that which the document's title has.
    """
    terms = weights.cosine * cosine + (1 - weights.cosine) * bm25
    score = terms * (weights.terms + weights.terms_meaning * meaning + weights.terms_codes * codes)
    gap = 1 - score - weights.meaning * meaning**2 - weights.codes * codes**2
    gap *= (1 - weights.named * named) * (1 - weights.names * names) * (1 - weights.title * (named * both) ** 2)
    gap *= (1 - weights.cover * cover**4) * (1 - cosine**4)
    return np.float64(min(max(1 - gap, 0.0), 1.0)) ** weights.curve


def _shares(*parts: float) -> tuple[float, float, float, float, float]:
    a, b, c, d, e = (part / sum(parts) for part in parts)
    return a, b, c, d, e


class FormerFusion(NamedTuple):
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
