"""Each document's terms with their weights, and whether one document is a copy of another."""

from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, brief, inlined, int64, kernel, popcount
from dbn.kernels.table import get, new_table, put
from dbn.model.salience import RARE_SALIENCE
from dbn.model.stemmed import SUBLINEAR, TITLED, Stemmed, plain_share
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
    keys, indptr, levels = keys_for(stemmed), stemmed.indptr, stemmed.levels
    numbers, rare_keys, rare_places, rare_indptr = _split(keys, indptr)
    weights, stems, scales, signatures = _weighed(keys, indptr, levels, stemmed.weights, stemmed.spelt)
    return TermRows(
        numbers, weights, levels, rare_keys, rare_places, indptr, rare_indptr, stems, scales, saturations, signatures
    )


def appended_terms(terms: TermRows, used: int, new: TermRows, expected: int) -> TermRows:
    """`new` is written after the first `used` rows, as by `written`."""
    entries, rare = terms.indptr.item(used), terms.rare_indptr.item(used)
    new = new._replace(indptr=new.indptr + entries, rare_indptr=new.rare_indptr + rare)
    places = [(entries, expected * _USUAL_TERMS)] * 3 + [(rare, 0)] * 2 + [(used, expected)] * (len(new) - 5)
    return TermRows(*(written(into, source, *place) for into, source, place in zip(terms, new, places, strict=True)))


def taken_terms(terms: TermRows, rows: Array) -> TermRows:
    """A copy of these rows."""
    common = [_stretches(each, terms.indptr, rows) for each in terms[:3]]
    rare = [_stretches(each, terms.rare_indptr, rows) for each in terms[3:5]]
    ends = [np.append(0, np.cumsum(each[rows + 1] - each[rows])) for each in terms[5:7]]
    return TermRows(*common, *rare, *ends, *(each[rows] for each in terms[7:]))


@brief
def _stretches(values: Array, indptr: Array, rows: Array) -> Array:
    """The values of these rows of `indptr`, one after another. They are counted first."""
    size, found = 0, 0
    for row in rows:
        size += indptr[row + 1] - indptr[row]
    joined = np.empty(size, values.dtype)
    for row in rows:
        own, target = values[indptr[row] : indptr[row + 1]], joined[found:]
        for at in range(len(own)):
            target[at] = own[at]
        found += len(own)
    return joined


@brief
def _keys(hashes: Array, positions: Array) -> Array:
    keys = np.empty(len(hashes), np.uint32)
    for at, position in enumerate(positions):
        keys[at] = position if 0 <= position < RARE else hashes[at] | (hashes[at] <= RARE) << 16
    return keys


@kernel
def _split(keys: Array, indptr: Array) -> tuple[Array, Array, Array, Array]:
    """`numbers` and the three arrays of rare terms, which are counted first. `indptr` covers all the keys."""
    numbers, rare, found = np.empty(len(keys), np.uint16), 0, 0
    for at in range(len(keys)):
        numbers[at], rare = min(keys[at], np.uint32(RARE)), rare + (keys[at] > RARE)
    rare_keys, places, ends = np.empty(rare, np.uint32), np.empty(rare, np.uint16), np.zeros(len(indptr), np.int64)
    for row in range(len(indptr) - 1):
        for place, key in enumerate(keys[indptr[row] : indptr[row + 1]]):
            if key > RARE:
                rare_keys[found], places[found], found = key, place, found + 1
        ends[row + 1] = found
    return numbers, rare_keys, places, ends


@inlined
def spread(key: int) -> np.uint32:
    """Numbers are small and close together. This is as good as a hash."""
    mixed = np.uint32(np.uint32(key + 1) * np.uint32(0x9E3779B1))
    return np.uint32((mixed ^ mixed >> np.uint32(15)) * np.uint32(0x85EBCA6B))


@kernel
def _weighed(
    keys: Array, indptr: Array, levels: Array, stem_weights: Array, spelt: Array
) -> tuple[Array, Array, Array, Array]:
    """`weights`, `stems`, `scales` and `signatures`. The arrays but `indptr` have an item for each of its terms."""
    count, weights = len(indptr) - 1, np.empty(len(keys), np.uint8)
    stems, scales, signatures = np.zeros(count, np.int32), np.zeros(count, np.float32), np.zeros(count, np.uint64)
    for row in range(count):
        own = slice(indptr[row], indptr[row + 1])
        if own.start < own.stop:
            scales[row] = 1 / np.sqrt(_round_weights(levels[own], stem_weights[own], weights[own]))
            stems[row] = own.stop - own.start - np.count_nonzero(spelt[own])
            for at in strongest(_plain(weights[own], levels[own]), _SIGNATURE_TERMS):
                signatures[row] |= np.uint64(1) << np.uint64(spread(keys[own.start + at]) >> 26)
    return weights, stems, scales, signatures


@kernel
def _round_weights(levels: Array, stem_weights: Array, weights: Array) -> int:
    """Fill in one row's `weights`, which is as long as the others. Returns the sum of their squares."""
    values, largest, squares = np.empty(len(levels), np.float32), np.float32(1e-30), 0
    for at in range(len(levels)):
        values[at] = SUBLINEAR[levels[at]] * stem_weights[at]
        largest = max(largest, values[at])
    step = np.float32(255) / largest
    for at in range(len(levels)):
        weights[at] = max(np.int32(1), np.int32(values[at] * step + np.float32(0.5)))
        squares += int64(weights[at]) ** 2
    return squares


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
    """From 1 to 255, with no more for the title, the opening or a name: copies differ in those, forms share them."""
    own = slice(terms.indptr[row], terms.indptr[row + 1])
    plain = _plain(terms.weights[own], terms.levels[own])
    for place in terms.rare_places[terms.rare_indptr[row] : terms.rare_indptr[row + 1]]:
        plain[place] = np.ceil(plain[place] / RARE_SALIENCE)
    return plain


@kernel
def _plain(weights: Array, levels: Array) -> Array:
    """Of one row, which has a level for each weight."""
    plain = np.empty(len(weights), np.uint8)
    for at in range(len(weights)):
        plain[at] = (weights[at] * plain_share(levels[0] >= TITLED, at, levels[at]) + 255) >> 8
    return plain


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
