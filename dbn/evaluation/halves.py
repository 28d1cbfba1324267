"""Cutting a document in two. Whatever finds one half from the other has recognised the document, without a label."""

import numpy as np

from dbn.kernels.compiled import Array
from dbn.text.bags import Bags

MIN_TERMS = 4  # in each half

_LONGEST_WORD = 30


def halve_text(text: str) -> tuple[str, str]:
    """At the first space after the middle, or at the middle itself in a script without spaces."""
    middle = len(text) // 2
    cut = max(text.find(" ", middle, middle + _LONGEST_WORD), middle)
    return text[:cut], text[cut:]


def halve_bags(bags: Bags, seed: int) -> tuple[Bags, Bags]:
    """Deal each occurrence of a word to one half at random.

    No occurrence is in both, so the halves share only words that the document repeats, as halves of its text do.
    """
    counts = bags.terms.counts
    dealt = np.random.default_rng(seed).binomial(counts, 0.5).astype(counts.dtype)
    return bags.with_counts(dealt), bags.with_counts(counts - dealt)


def long_enough(firsts: Bags, seconds: Bags) -> Array:
    """The rows whose halves both say something."""
    return np.flatnonzero(np.minimum(np.diff(firsts.terms.indptr), np.diff(seconds.terms.indptr)) >= MIN_TERMS)
