"""Each document's terms with their weights, and whether one document is a copy of another."""

from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, brief, inlined, int64, kernel, popcount
from dbn.kernels.table import get, new_table, put
from dbn.model.stemmed import TITLED, Stemmed, plain_share
from indexer.index.columns import written

RARE = 0xFFFF
COPY_COSINE = 0.9
_USUAL_TERMS = 140
_SIGNATURE_TERMS = 12


class TermRows(NamedTuple):
    """Row `i` has the terms `indptr[i]:indptr[i + 1]`, all distinct, those of its title first.

    Nearly all are common enough to go by a 16-bit number. The others have `RARE` for one, and are listed apart.
    """

    numbers: Array
    weights: Array  # from 1 to 255. Times `scales`, a row's have length 1
    levels: Array  # how often the term is used, and whether in the title, as `Stemmed` has it
    rare_keys: Array
    rare_places: Array  # in their row
    indptr: Array
    rare_indptr: Array
    stems: Array  # how many of a row's terms are stems: the rest are exact spellings
    scales: Array
    saturations: Array  # the frequency at which a term gets half of its BM25 score
    signatures: Array  # one bit for each of the very strongest terms: copies share most of them


def keys_for(stemmed: Stemmed) -> Array:
    """What the index knows each term by: its number, which is its position in the lexicon, or a hash above `RARE`."""
    return _keys(stemmed.keys, stemmed.positions)


@kernel
def keys_of(terms: TermRows, row: int) -> Array:
    keys = terms.numbers[terms.indptr[row] : terms.indptr[row + 1]].astype(np.uint32)
    for at in range(terms.rare_indptr[row], terms.rare_indptr[row + 1]):
        keys[terms.rare_places[at]] = terms.rare_keys[at]
    return keys


def make_term_rows(stemmed: Stemmed, saturations: Array) -> TermRows:
    terms = _split(keys_for(stemmed), stemmed.levels, stemmed.indptr, saturations)
    _fill(terms, stemmed.values(), stemmed.spelt)
    return terms


def appended_terms(terms: TermRows, used: int, new: TermRows, expected: int) -> TermRows:
    """`new` is written after the first `used` rows, as by `written`."""
    entries, rare = terms.indptr.item(used), terms.rare_indptr.item(used)
    new = new._replace(indptr=new.indptr + entries, rare_indptr=new.rare_indptr + rare)
    places = [(entries, expected * _USUAL_TERMS)] * 3 + [(rare, 0)] * 2 + [(used, expected)] * (len(new) - 5)
    return TermRows(*(written(into, source, *place) for into, source, place in zip(terms, new, places, strict=True)))


@brief
def _keys(hashes: Array, positions: Array) -> Array:
    keys = np.empty(len(hashes), np.uint32)
    for at, position in enumerate(positions):
        keys[at] = position if 0 <= position < RARE else hashes[at] | (hashes[at] <= RARE) << 16
    return keys


@kernel
def _split(keys: Array, levels: Array, indptr: Array, saturations: Array) -> TermRows:
    """With weights, stems, scales and signatures still to fill in."""
    rare, count = np.flatnonzero(keys > RARE), len(indptr) - 1
    rare_indptr, places = np.searchsorted(rare, indptr), np.empty(len(rare), np.uint16)
    for row in range(count):
        for at in range(rare_indptr[row], rare_indptr[row + 1]):
            places[at] = rare[at] - indptr[row]
    return TermRows(
        np.minimum(keys, np.uint32(RARE)).astype(np.uint16),
        np.empty(len(keys), np.uint8),
        levels,
        keys[rare],
        places,
        indptr,
        rare_indptr,
        np.zeros(count, np.int32),
        np.zeros(count, np.float32),
        saturations,
        np.zeros(count, np.uint64),
    )


@inlined
def spread(key: int) -> np.uint32:
    """Numbers are small and close together. This is as good as a hash."""
    mixed = np.uint32(np.uint32(key + 1) * np.uint32(0x9E3779B1))
    return np.uint32((mixed ^ mixed >> np.uint32(15)) * np.uint32(0x85EBCA6B))


@kernel
def _fill(terms: TermRows, values: Array, spelt: Array) -> None:
    """`values` and `spelt` have one for each of the terms."""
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
        for key in keys_of(terms, row)[strongest(plain_weights(terms, row), _SIGNATURE_TERMS)]:
            terms.signatures[row] |= np.uint64(1) << np.uint64(spread(key) >> 26)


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
    table, keys = new_table(4 * len(weights)), keys_of(terms, row)
    for at, weight in enumerate(weights):
        put(table, keys[at], max(0, int64(weight) - 1))
        squares += int64(weight) ** 2
    return table, float(squares)


@kernel
def is_copy(table: Array, own_squares: float, terms: TermRows, row: int) -> bool:
    """Whether a row is a copy or a near-copy of another, of which these are the `weights_by_term`."""
    product, squares, keys = 0, 0, keys_of(terms, row)
    for at, weight in enumerate(plain_weights(terms, row)):
        product += (get(table, keys[at]) + 1) * int64(weight)
        squares += int64(weight) ** 2
    return product > 0 and product >= COPY_COSINE * np.sqrt(squares * own_squares)


@inlined
def may_be_copies(signature: int, other: int) -> bool:
    return 2 * popcount(signature & other) > max(popcount(signature), popcount(other))


@kernel
def are_copies(terms: TermRows, row: int, other: int) -> bool:
    table, squares = weights_by_term(terms, row)
    return is_copy(table, squares, terms, other)
