"""Cutting a document in two. Whatever finds one half from the other has recognised the document, without a label."""

import numpy as np

from dbn.kernels.compiled import Array
from dbn.text.bags import Bags

MIN_TERMS = 4  # in each half

_OPENING_WORDS = 8


def halve_bags(bags: Bags, seed: int) -> tuple[Bags, Bags]:
    """Deal each occurrence of a word to one half at random.

    No occurrence is in both, so the halves share only words that the document repeats, as halves of its text do.
    """
    counts = bags.terms.counts
    dealt = np.random.default_rng(seed).binomial(counts, 0.5).astype(counts.dtype)
    return bags.with_counts(dealt), bags.with_counts(counts - dealt)


def openings(bags: Bags) -> Bags:
    """The first few words of each, once, as someone might type them."""
    indptr = bags.terms.indptr
    places = np.arange(indptr[-1]) - np.repeat(indptr[:-1], np.diff(indptr))
    return bags.with_counts((places < _OPENING_WORDS).astype(np.uint16))


def long_enough(firsts: Bags, seconds: Bags) -> Array:
    """The rows whose halves both say something."""
    return np.flatnonzero(np.minimum(np.diff(firsts.terms.indptr), np.diff(seconds.terms.indptr)) >= MIN_TERMS)
