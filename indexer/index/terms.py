"""Each document's terms with their weights, and whether one document is a copy of another."""

from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, inlined, int64, kernel, popcount
from dbn.kernels.table import get, new_table, put
from dbn.model.stemmed import TITLED, Stemmed, plain_share

COPY_COSINE = 0.9
_SIGNATURE_TERMS = 12


class TermRows(NamedTuple):
    """Row `i` has the terms `indptr[i]:indptr[i + 1]`, all distinct, those of its title first."""

    keys: Array
    weights: Array  # from 1 to 255. Times `scales`, a row's have length 1
    levels: Array  # how often the term is used, and whether in the title, as `Stemmed` has it
    indptr: Array
    stems: Array  # how many of a row's terms are stems: the rest are exact spellings
    scales: Array
    saturations: Array  # the frequency at which a term gets half of its BM25 score
    signatures: Array  # one bit for each of the very strongest terms: copies share most of them


def make_term_rows(stemmed: Stemmed, saturations: Array) -> TermRows:
    count = len(stemmed.indptr) - 1
    by_row = np.zeros(count, np.int32), np.zeros(count, np.float32), saturations, np.zeros(count, np.uint64)
    terms = TermRows(stemmed.keys, np.empty(len(stemmed.keys), np.uint8), stemmed.levels, stemmed.indptr, *by_row)
    _fill(terms, stemmed.values(), stemmed.spelt)
    return terms


@kernel
def _fill(terms: TermRows, values: Array, spelt: Array) -> None:
    """`values` and `spelt` have one for each of `terms.keys`."""
    for row in range(len(terms.scales)):
        own, squares = slice(terms.indptr[row], terms.indptr[row + 1]), 0
        exact, weights, terms.stems[row] = values[own], terms.weights[own], len(spelt[own]) - spelt[own].sum()
        if not len(exact):
            continue
        step = np.float32(255) / max(exact.max(), np.float32(1e-30))
        for at in range(len(exact)):
            weights[at] = max(1, int(exact[at] * step + np.float32(0.5)))
            squares += int64(weights[at]) ** 2
        terms.scales[row] = 1 / np.sqrt(squares)
        for at in strongest(plain_weights(terms, row), _SIGNATURE_TERMS):
            terms.signatures[row] |= np.uint64(1) << np.uint64(terms.keys[own][at] >> 26)


@kernel
def strongest(weights: Array, count: int) -> Array:
    """The positions of the `count` highest uint8 weights, or of all if there are fewer. Of equal ones, the first."""
    having, floor, room = np.zeros(256, np.int32), 255, min(count, len(weights))
    for weight in weights:
        having[weight] += 1
    found, taken = np.empty(room + 1, np.int64), 0
    while having[floor] < room:
        room, floor = room - having[floor], floor - 1
    for at, weight in enumerate(weights):
        found[taken], on_floor = at, (weight == floor) & (room > 0)
        taken, room = taken + ((weight > floor) | on_floor), room - on_floor
    return found[:taken]


@kernel
def plain_weights(terms: TermRows, row: int) -> Array:
    """From 1 to 255, with no more for the title and the opening: a copy may have another, and forms share theirs."""
    own = slice(terms.indptr[row], terms.indptr[row + 1])
    weights, levels = terms.weights[own].copy(), terms.levels[own]
    for at in range(len(weights)):
        weights[at] = (weights[at] * plain_share(levels[0] >= TITLED, at, levels[at]) + 255) >> 8
    return weights


@kernel
def weights_by_term(terms: TermRows, row: int) -> tuple[Array, float]:
    """A table from each term of a row to its plain weight less 1, and the sum of those weights' squares."""
    weights, squares = plain_weights(terms, row), 0
    table = new_table(4 * len(weights))
    for at, weight in enumerate(weights):
        put(table, terms.keys[terms.indptr[row] + at], max(0, int64(weight) - 1))
        squares += int64(weight) ** 2
    return table, float(squares)


@kernel
def is_copy(table: Array, own_squares: float, terms: TermRows, row: int) -> bool:
    """Whether a row is a copy or a near-copy of another, of which these are the `weights_by_term`."""
    product = squares = 0
    for at, weight in enumerate(plain_weights(terms, row)):
        product += (get(table, terms.keys[terms.indptr[row] + at]) + 1) * int64(weight)
        squares += int64(weight) ** 2
    return product > 0 and product >= COPY_COSINE * np.sqrt(squares * own_squares)


@inlined
def may_be_copies(signature: int, other: int) -> bool:
    return 2 * popcount(signature & other) > max(popcount(signature), popcount(other))


@kernel
def are_copies(terms: TermRows, row: int, other: int) -> bool:
    table, squares = weights_by_term(terms, row)
    return is_copy(table, squares, terms, other)
