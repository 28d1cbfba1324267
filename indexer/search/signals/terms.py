"""The same subject: the terms that two documents share, weighed in the ways that the fusion reads.

| Figure | Is |
|---|---|
| cosine | of the two rows' weights |
| bm25 | the probe's weights, as shares, each times the term's saturated frequency in the row |
| cover | the share of the probe's weight that the row has at all |
| named | the share of the row's title that the probe has |
| names | the share of the probe's heading (its title, or all of a short text) that the row has |
| both | the share of that heading that the row's title has |
"""

import math

import numpy as np

from dbn.kernels.compiled import Array, allocation_free, inlined, int64, kernel, prefetch
from dbn.kernels.heap import SPARE_SCORES, new_heap, offer, rows_in
from dbn.kernels.table import ABSENT, get, new_table, put
from dbn.model.stemmed import FREQUENCY, TITLED
from indexer.index.postings import END, FIRST, SEGMENT_ROWS, lengths_of, list_in
from indexer.index.snapshot import Scope, Snapshot
from indexer.index.terms import RARE, TermRows, keys_of, strongest
from indexer.search.probe import SHORT, Probe

COSINE, BM25, COVER, NAMED, NAMES, BOTH = range(6)

_FEWEST_ASKED, _MOST_ASKED = 48, 160
_FEWEST_CANDIDATES = 96
_ENTRIES_PER_CANDIDATE = 500
_MORE_FOR_SHORT, _MOST_FOR_A_FILTER = 4, 6
_SLIGHT = 50
_LARGEST_EFFORT_AT = 4_000_000
_FOR_HAVING_IT = 96  # beside an impact of up to 255: a short probe wants all its terms, more than any one strongly
_CACHE_LINE, _PREFETCHED_TERMS, _ENTRIES_AHEAD = 64, 192, 256


def candidates(snapshot: Snapshot, probe: Probe, scope: Scope, width: int, found: int) -> Array:
    """Lists are longer in a larger collection, so more is read of them there, up to a bound."""
    rows, short = min(len(scope.allowed), _LARGEST_EFFORT_AT), probe.size <= SHORT
    width = max(2 * width, _FEWEST_CANDIDATES, math.isqrt(rows) // 4)
    budget = max(width * _ENTRIES_PER_CANDIDATE, rows // 5)
    budget *= _MORE_FOR_SHORT if short else min(_MOST_FOR_A_FILTER, len(snapshot.alive) // max(scope.size, 1))
    asked, directory = min(max(_FEWEST_ASKED, probe.size // 3), _MOST_ASKED), snapshot.postings.directory
    sought = probe.rows.terms, probe.row, asked, budget, short
    return _best(*sought, directory, snapshot.rows.ties, scope.with_leaders, width)


def scores(snapshot: Snapshot, probe: Probe, rows: Array) -> Array:
    return _figures(snapshot.rows.terms, rows, probe.rows.terms, probe.row)


@kernel
def _best(
    probes: TermRows,
    probe: int,
    asked: int,
    budget: int,
    is_short: bool,
    directory: Array,
    ties: Array,
    allowed: Array,
    width: int,
) -> Array:
    """The `width` allowed rows with the largest sums of weight times impact. `allowed` has a flag for every row.

    Each product is scaled down so that a sum fits 16 bits, and `sums` has a place for each row of a segment.
    """
    keys, weights = keys_of(probes, probe), probes.weights[probes.indptr[probe] : probes.indptr[probe + 1]]
    chosen, bonus = _affordable(keys, weights, asked, budget, is_short, directory), _FOR_HAVING_IT * is_short
    scale = ((0xFFFF - _MOST_ASKED) << 16) / max(1, weights[chosen].sum()) / (255 + bonus)
    heap, sums = new_heap(width), np.empty(min(len(allowed), SEGMENT_ROWS) + SPARE_SCORES, np.uint16)
    for segment in directory:
        own = sums[: segment[END] - segment[FIRST] + SPARE_SCORES]
        own[:] = 0
        for at in chosen:
            rows, impacts = list_in(segment, keys[at])
            _prefetch_entries(rows, impacts, 0)
        for at in chosen:
            (rows, impacts), weight = list_in(segment, keys[at]), np.uint64(weights[at] * scale)
            _add_list(own, rows, impacts, weight, weight * np.uint64(bonus) + np.uint64(1 << 16))
        offer(heap, own, segment[FIRST], ties, allowed)
    return rows_in(heap)


@allocation_free
def _add_list(sums: Array, rows: Array, impacts: Array, weight: np.uint64, least: np.uint64) -> None:
    """`sums` has a place for each of the `rows`, which are as many as the `impacts`."""
    for start in range(0, len(rows), _CACHE_LINE):
        _prefetch_entries(rows, impacts, start + _ENTRIES_AHEAD)
        for i in range(np.uint64(start), np.uint64(min(start + _CACHE_LINE, len(rows)))):
            sums[rows[i]] += np.uint16(weight * impacts[i] + least >> np.uint64(16))


@inlined
def _prefetch_entries(rows: Array, impacts: Array, start: int) -> None:
    prefetch(rows, start)
    prefetch(rows, start + _CACHE_LINE // 2)
    prefetch(impacts, start)


@kernel
def _affordable(keys: Array, weights: Array, asked: int, budget: int, is_short: bool, directory: Array) -> Array:
    """Of the strongest terms, those that tell most for the length of their lists, until the budget is spent.

    A short text seldom spends it, and stops at the words that add next to nothing to the others.
    """
    chosen = strongest(weights, asked)
    lengths = lengths_of(keys[chosen], directory)
    order = np.argsort(lengths / weights[chosen].astype(np.float64) ** 2, kind="mergesort")
    taken = spent = told = 0
    for at in order:
        weight = int64(weights[chosen[at]])
        is_slight = spent > budget // 16 and weight * _SLIGHT < told
        if (spent > _FEWEST_CANDIDATES and spent + lengths[at] > budget) or is_slight:
            break
        taken, spent, told = taken + 1, spent + lengths[at], told + weight * is_short
    return chosen[order[:taken]]


@inlined
def _title_weight(weight: int, place: int) -> float:
    """A title's first words say most of what it names."""
    return float(weight) ** 2 / (1 + place)


@kernel
def _heading(terms: TermRows, row: int, whole_up_to: int) -> Array:
    """For each term of a row, its share of the title or, if there is none and the stems are few enough, of those."""
    start, size, titled = terms.indptr[row], terms.stems[row], 0
    while titled < size and terms.levels[start + titled] & TITLED:
        titled += 1
    shares = np.zeros(terms.indptr[row + 1] - start)
    for place in range(titled if titled or size > whole_up_to else size):
        shares[place] = _title_weight(terms.weights[start + place], place)
    return shares / max(shares.sum(), 1e-30)


@kernel
def _figures(terms: TermRows, candidates: Array, probes: TermRows, probe: int) -> Array:
    for row in candidates:  # they lie all over memory, and waiting for each in turn would be most of the time
        prefetch(terms.indptr, row)
        prefetch(terms.rare_indptr, row)
        prefetch(terms.scales, row)
        prefetch(terms.saturations, row)
    asked = probes.weights[probes.indptr[probe] : probes.indptr[probe + 1]].astype(np.float32)
    heading, (common, rare), longest = _heading(probes, probe, SHORT), _places(probes, probe), 0
    for row in candidates:
        longest = max(longest, terms.indptr[row + 1] - terms.indptr[row])
    figures, shared = np.empty((6, len(candidates))), np.empty(2 * longest + 1, np.uint32)
    _compare(terms, candidates, asked, heading, common, rare, shared, figures)
    figures[COSINE] = np.minimum(1.0, figures[COSINE] * probes.scales[probe])
    figures[BM25 : COVER + 1] /= max(asked.sum(), 1)
    return figures


@allocation_free
def _compare(
    terms: TermRows,
    candidates: Array,
    asked: Array,
    heading: Array,
    common: Array,
    rare: Array,
    shared: Array,
    figures: Array,
) -> None:
    """`asked` and `heading` have a value for each of the probe's terms, and `figures` a column for each candidate."""
    weights, levels = terms.weights, terms.levels
    for i, row in enumerate(candidates):
        _prefetch_row(terms, candidates[min(i + 3, len(candidates) - 1)])
        start, saturation = np.uint64(terms.indptr[row]), terms.saturations[row]
        cosine = bm25 = cover = named = names = both = 0.0
        for match in shared[: _share(terms, row, common, rare, shared)]:
            place, at = np.uint64(match >> 16) - np.uint64(1), start + np.uint64(match & 0xFFFF)
            own, frequency = asked[place], FREQUENCY[levels[at]]
            cosine += own * np.float32(weights[at])
            bm25 += own * frequency / (frequency + saturation)
            cover, names = cover + own, names + heading[place]
            if levels[at] & TITLED:
                named, both = named + _title_weight(weights[at], match & 0xFFFF), both + heading[place]
        figures[COSINE, i], figures[BM25, i], figures[COVER, i] = cosine * terms.scales[row], bm25, cover
        figures[NAMED, i], figures[NAMES, i], figures[BOTH, i] = named and named / _title_mass(terms, row), names, both


@kernel
def _places(terms: TermRows, row: int) -> tuple[Array, Array]:
    """Where a row has each term: by number, counted from 1; and for the rare ones in a table."""
    common, own = np.zeros(RARE + 1, np.uint16), slice(terms.rare_indptr[row], terms.rare_indptr[row + 1])
    for place, number in enumerate(terms.numbers[terms.indptr[row] : terms.indptr[row + 1]]):
        common[number] = place + 1
    common[RARE], rare = 0, new_table(4 * len(terms.rare_keys[own]))
    for at in range(own.start, own.stop):
        put(rare, terms.rare_keys[at], terms.rare_places[at])
    return common, rare


@inlined
def _share(terms: TermRows, row: int, common: Array, rare: Array, shared: Array) -> int:
    """List the shared terms, and count them. Each has its place in the probe, from 1, above its place in the row.

    `shared` needs room for each of the row's terms, once more for each rare one, and one to spare.
    """
    numbers, count = terms.numbers[terms.indptr[row] : terms.indptr[row + 1]], np.uint64(0)
    for at in range(len(numbers)):
        place = common[numbers[at]]
        shared[count] = np.uint32(place) << 16 | at
        count += np.uint64(place > 0)
    for listed in range(terms.rare_indptr[row], terms.rare_indptr[row + 1]):
        found = get(rare, terms.rare_keys[listed])
        shared[count] = found + 1 << 16 | terms.rare_places[listed]
        count += np.uint64(found != ABSENT)
    return int64(count)


@inlined
def _prefetch_row(terms: TermRows, row: int) -> None:
    prefetch(terms.rare_keys, terms.rare_indptr[row])
    for at in range(terms.indptr[row], terms.indptr[row] + _PREFETCHED_TERMS, _CACHE_LINE):
        prefetch(terms.weights, at)
        prefetch(terms.levels, at)
        prefetch(terms.numbers, at)
        prefetch(terms.numbers, at + _CACHE_LINE // 2)


@inlined
def _title_mass(terms: TermRows, row: int) -> float:
    mass = 0.0
    for at in range(terms.indptr[row], terms.indptr[row + 1]):
        if not terms.levels[at] & TITLED:
            break
        mass += _title_weight(terms.weights[at], at - terms.indptr[row])
    return mass
