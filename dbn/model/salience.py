"""How much sharing a stem says about two documents, beyond how rare it is. Statistics decide, in any language."""

import numpy as np

from dbn.kernels.compiled import Array

RARE_SALIENCE = 1.15  # a word that the lexicon lacks is often a name

_BURST_POWER, _TITLE_POWER = 0.15, 0.1
_PRIOR_DOCUMENTS = 5
_MOST_COMPARED, _MOST_DOCUMENTS = 2000, 4000
_FEWEST_TOGETHER, _CHANCE_DOCUMENTS = 5, 10
_TOGETHER_POWER = 6


def salience(indptr: Array, positions: Array, counts: Array, titled: Array, size: int) -> Array:
    """A factor near 1 for each of `size` stems. The rows have an entry for each stem, at position -1 if it is rare.

    A subject is repeated within a document and named in titles. Boilerplate always comes with the same other words.
    """
    rows = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    stems = positions + 1

    def totals(values: Array | None = None) -> Array:
        return np.bincount(stems, values, size + 1)

    frequencies, lengths = totals(), np.bincount(rows, counts)
    rates = np.where(stems > 0, totals(counts)[stems], counts) * lengths[rows] / lengths.sum()
    repeats = np.log(counts * -np.expm1(-rates) / rates)  # beyond those of a word that falls at random
    burst = totals(repeats - repeats.mean()) / (frequencies + _PRIOR_DOCUMENTS)
    in_titles = (totals(titled) + 1) / (frequencies * titled.mean() + 1)
    factors = (np.exp(_BURST_POWER * burst.clip(-3, 3)) * in_titles**_TITLE_POWER)[1:]
    return factors * own_share(rows, positions, size)


def own_share(rows: Array, positions: Array, size: int) -> Array:
    """From 0 to 1, so that words which always come together weigh in a cosine as much as one does."""
    kept = (positions >= 0) & (rows % (rows.max(initial=0) // _MOST_DOCUMENTS + 1) == 0)
    rows, positions = np.unique(rows[kept], return_inverse=True)[1], positions[kept]
    frequencies, shares = np.bincount(positions, minlength=size), np.ones(size)
    common = np.argsort(-frequencies, kind="stable")[: min(_MOST_COMPARED, (frequencies >= _FEWEST_TOGETHER).sum())]
    if not len(common):
        return shares
    columns = np.full(size, len(common))
    columns[common] = np.arange(len(common))
    present = np.zeros((rows[-1] + 1, len(common) + 1), np.float32)
    present[rows, columns[positions]] = 1
    present -= present.mean(0)
    together = (present.T @ present)[:-1, :-1]
    spreads = np.sqrt(together.diagonal())
    np.fill_diagonal(together, 0)
    correlations = (together / (np.outer(spreads, spreads) + _CHANCE_DOCUMENTS)).clip(0)
    shares[common] = (1 + (correlations**_TOGETHER_POWER).sum(1)) ** -0.5
    return shares
