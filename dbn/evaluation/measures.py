"""From neighbours to scores. Neighbours are a row a query, nearest first, and `MISSING` where an answer is short."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from dbn.kernels.compiled import Array

MISSING = -1

_QUERIES_AT_ONCE = 256
_STANDARD_ERRORS = 1.96


def nearest(queries: Any, documents: Any, k: int) -> Array:
    """Exact neighbours by dot product, of dense or sparse rows. `k` is at most the number of documents."""
    across, found = documents.T, []
    for start in range(0, queries.shape[0], _QUERIES_AT_ONCE):
        scores = queries[start : start + _QUERIES_AT_ONCE] @ across
        scores = -(scores if isinstance(scores, np.ndarray) else scores.toarray())
        best = np.argpartition(scores, k - 1)[:, :k]
        found.append(np.take_along_axis(best, np.take_along_axis(scores, best, 1).argsort(kind="stable"), 1))
    return np.concatenate(found)


def of_neighbours(values: Array, neighbours: Array) -> Array:
    return np.where(neighbours == MISSING, MISSING, values[neighbours])


def label_shares(own: Array, found: Array, ks: Sequence[int]) -> Array:
    """For each query and k, the share of its k nearest neighbours' labels that are its own."""
    return (found == own[:, None]).cumsum(axis=1)[:, np.subtract(ks, 1)] / ks


def chance_share(own: Array, others: Array) -> float:
    """The label share of neighbours that are picked at random."""
    return float(np.bincount(others, minlength=own.max() + 1)[own].mean() / len(others))


def found_other_half(neighbours: Array) -> Array:
    """The other half of query `i` is document `i`."""
    return (neighbours == np.arange(len(neighbours))[:, None]).any(axis=1).astype(np.float64)


def ndcg(neighbours: Array, relevant: Sequence[int], k: int) -> float:
    """Of one query: 1 if the relevant rows lead its first `k` neighbours, and less the further down they are."""
    gains, hits = _gains(k), np.isin(neighbours[:k], relevant)
    return float(gains[: len(hits)] @ hits / gains[: len(relevant)].sum())


def chance_ndcg(relevant: Sequence[int], documents: int, k: int) -> float:
    return float(np.mean([count / documents * _gains(k).sum() / _gains(k)[:count].sum() for count in relevant]))


def _gains(k: int) -> Array:
    return 1 / np.log2(np.arange(k) + 2)


def votes(found: Array) -> Array:
    """The commonest label in each row. Among equals, the nearest neighbour's wins."""
    tallies = (Counter(row[row != MISSING].tolist()) or Counter([MISSING]) for row in found)
    return np.array([tally.most_common(1)[0][0] for tally in tallies])


def confusion(own: Array, voted: Array, labels: int) -> Array:
    """Counts by own label and voted label. A last row and column take the labels from `labels` up, and no vote."""
    counts = np.zeros((labels + 1, labels + 1), np.int64)
    np.add.at(counts, (np.minimum(own, labels), np.minimum(voted, labels)), 1)
    return counts


def margin(samples: Array) -> float:
    """Half the width of the 95% interval of the mean."""
    return float(_STANDARD_ERRORS * samples.std(ddof=1) / np.sqrt(len(samples))) if len(samples) > 1 else 1.0
