"""For each term, the rows that have it, in segments that never change.

New rows make a new segment, which is joined with the small ones before it. So few are less than full.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numba
import numpy as np

from dbn.kernels.compiled import Array, arithmetic, inlined, int64, kernel, pointer
from dbn.kernels.table import ABSENT, capacity, get, new_table, prefetch_key, put, resized, set_at, value_at
from dbn.model.stemmed import FREQUENCY
from indexer.index.crowds import ALONE
from indexer.index.terms import RARE, TermRows, keys_of, weights_by_term

SEGMENT_ROWS = 1 << 16  # so a row's number within its segment is a uint16
_MOST_ENTRIES = (1 << 32) - 2  # a list's start is a value of the table
_SIZE_RATIO, _SMALL_ROWS = 4, 8192  # between a small segment and the next. Larger ones wait to make a full one.
_AHEAD = 8
FIRST, END, _TERMS, _SLOTS, _ROWS, _IMPACTS, _ENTRIES = range(7)


class Segment(NamedTuple):
    """`terms` gives a list's start in `rows` and `impacts`. There, `rows` has its length less 1, and then its rows."""

    first: int
    end: int
    terms: Array
    rows: Array
    impacts: Array


class Postings(NamedTuple):
    """Kernels read the segments through `directory`, which has their addresses. It is valid while they are kept."""

    segments: tuple[Segment, ...] = ()
    directory: Array = np.zeros((0, 7), np.int64)

    @classmethod
    def of(cls, segments: Sequence[Segment]) -> Self:
        directory = [
            (*s[:2], s.terms.ctypes.data, len(s.terms), s.rows.ctypes.data, s.impacts.ctypes.data, len(s.rows))
            for s in segments
        ]
        return cls(tuple(segments), np.array(directory, np.int64).reshape(-1, 7))

    def extended(self, terms: TermRows, leaders: Array, end: int) -> Self:
        """With all the rows up to `end`."""
        if self.segments and self.segments[-1].end == end:
            return self
        segments = list(self.segments)
        while (first := segments[-1].end if segments else 0) < end:
            last = min(end, (first // SEGMENT_ROWS + 1) * SEGMENT_ROWS)
            parts = [Segment(first, last, *_invert(terms, leaders, first, last))]
            while first % SEGMENT_ROWS and (
                last % SEGMENT_ROWS == 0 or first - segments[-1].first < min(_SIZE_RATIO * (last - first), _SMALL_ROWS)
            ):
                parts.insert(0, segments.pop())
                first = parts[0].first
            segments.append(Segment(first, last, *_join(self.of(parts).directory)) if parts[1:] else parts[0])
        return self.of(segments)


@inlined
def terms_in(segment: Array) -> Array:
    """`segment` is a row of the directory."""
    return numba.carray(pointer(segment[_TERMS]), segment[_SLOTS], np.uint64)


@inlined
def _entries_in(segment: Array) -> tuple[Array, Array]:
    rows = numba.carray(pointer(segment[_ROWS]), segment[_ENTRIES], np.uint16)
    return rows, numba.carray(pointer(segment[_IMPACTS]), segment[_ENTRIES], np.uint8)


@inlined
def list_in(segment: Array, term: int) -> tuple[Array, Array]:
    """The rows, in order and counted from the segment's first, and the term's impact in each."""
    rows, impacts = _entries_in(segment)
    start = get(terms_in(segment), term) + 1
    end = start + rows[start - 1] + 1 if start else 0
    return rows[start:end], impacts[start:end]


@kernel
def lengths_of(terms: Array, directory: Array) -> Array:
    """How many rows have each term."""
    lengths = np.zeros(len(terms), np.int64)
    for segment in directory:
        for term in terms:
            prefetch_key(terms_in(segment), term)
        for slot, term in enumerate(terms):
            lengths[slot] += len(list_in(segment, term)[0])
    return lengths


@kernel
def _invert(terms: TermRows, leaders: Array, first: int, end: int) -> tuple[Array, Array, Array]:
    """A counting sort by term."""
    numbers, table, places = _number_terms(terms, leaders, first, end)
    listed, impacts = _lay_out(table, places)
    for row in range(first, end):
        own = slice(terms.indptr[row], terms.indptr[row + 1])
        own_impacts = _impacts(terms.weights[own], terms.levels[own], terms.scales[row], terms.saturations[row])
        for at, number in enumerate(numbers[terms.indptr[row] - terms.indptr[first] :][: len(own_impacts)]):
            if number != ABSENT:
                place = places[np.uint32(number)]
                listed[place], impacts[place], places[np.uint32(number)] = row - first, own_impacts[at], place + 1
    return table, listed, impacts


@kernel
def _join(directory: Array) -> tuple[Array, Array, Array]:
    """One segment from several that follow each other, and have no more than `SEGMENT_ROWS` together."""
    most = directory[:, _SLOTS].sum()  # of lists, in all of them
    numbers, starts, ends = np.empty(most, np.uint32), np.empty(most, np.uint32), np.zeros(len(directory) + 1, np.int64)
    table, lengths, count, found = new_table(0), np.empty(most, np.uint32), 0, 0
    for part, segment in enumerate(directory):
        own, rows = terms_in(segment)[:-1], _entries_in(segment)[0]
        slots = own[own != 0]
        if count + len(slots) > capacity(table):
            table = resized(table, count + len(slots))
        for at in range(len(slots)):
            prefetch_key(table, slots[min(at + _AHEAD, len(slots) - 1)])
            number, start = get(table, slots[at]), value_at(slots, np.uint64(at))
            if number == ABSENT:
                number, lengths[count], count = count, 0, count + 1
                put(table, slots[at], number)
            lengths[number] += rows[start] + 1
            numbers[found], starts[found], found = number, start, found + 1
        ends[part + 1] = found
    listed, impacts = _lay_out(table, lengths[:count])
    for part, segment in enumerate(directory):
        lists, shift = slice(ends[part], ends[part + 1]), segment[FIRST] - directory[0, FIRST]
        _copy_lists(segment, starts[lists], numbers[lists], shift, lengths, listed, impacts)
    return table, listed, impacts


@kernel
def _copy_lists(
    segment: Array, starts: Array, numbers: Array, shift: int, places: Array, listed: Array, impacts: Array
) -> None:
    """Append the segment's lists at `starts` to those with these numbers, for which `_lay_out` has left room."""
    own_rows, own_impacts = _entries_in(segment)
    for at, start in enumerate(starts):
        place, length = np.uint64(places[numbers[at]]), np.uint64(own_rows[start] + 1)
        for i in range(length):
            source = np.uint64(start + 1) + i
            listed[place + i], impacts[place + i] = own_rows[source] + shift, own_impacts[source]
        places[numbers[at]] = place + length


@kernel
def _lay_out(table: Array, places: Array) -> tuple[Array, Array]:
    """Room for lists whose lengths are in `places`, by the numbers in `table`. Both then tell where the lists go.

    A row is in a list once at most, so a list's length less 1 fits a uint16.
    """
    if places.sum() + len(places) > _MOST_ENTRIES:
        raise OverflowError("a segment's documents have more terms than any bag may")
    listed = np.empty(places.sum() + len(places), np.uint16)
    impacts, size = np.zeros(len(listed), np.uint8), 0
    for number, length in enumerate(places):
        listed[size], places[number], size = length - 1, size + 1, size + 1 + length
    for slot in range(len(table) - 1):
        number = value_at(table, np.uint64(slot))
        if number != ABSENT:
            set_at(table, np.uint64(slot), table[slot], int64(places[number]) - 1)
    return listed, impacts


@arithmetic
def _impacts(weights: Array, levels: Array, scale: float, saturation: float) -> Array:
    """From 1 to 255: about what each term adds to a score, by cosine and by BM25, where the probe has it."""
    impacts = np.empty(len(weights), np.uint8)
    for at in range(len(weights)):
        frequency = FREQUENCY[levels[at]]
        by_cosine, by_bm25 = np.float32(weights[at]) * scale, frequency / (frequency + saturation)
        impacts[at] = np.int32(np.float32(1) + by_cosine * np.float32(194) + by_bm25 * np.float32(60))
    return impacts


@kernel
def _number_terms(terms: TermRows, leaders: Array, first: int, end: int) -> tuple[Array, Array, Array]:
    """Each entry's list, or `ABSENT`; a table from terms to lists; and the lists' lengths.

    A row that follows a leader is found through it, so only what the leader lacks is posted.
    """
    offset, table, led = terms.indptr[first], new_table(end - first), new_table(0)
    numbers, lengths = np.empty(terms.indptr[end] - offset, np.int32), np.empty(terms.indptr[end] - offset, np.uint32)
    common, count, known_leader = np.full(RARE + 1, ABSENT, np.int32), 0, ALONE  # it spares most searches of the table
    for row in range(first, end):
        keys, own = keys_of(terms, row), numbers[terms.indptr[row] - offset :]
        follows = leaders[row] != ALONE and leaders[row] != row
        if follows and leaders[row] != known_leader:
            known_leader, led = leaders[row], weights_by_term(terms, leaders[row])[0]
        if count + len(keys) > capacity(table):
            table = resized(table, count + len(keys))
        for key in terms.rare_keys[terms.rare_indptr[row] : terms.rare_indptr[row + 1]]:
            prefetch_key(table, key)
        for at, key in enumerate(keys):
            if follows and get(led, key) != ABSENT:
                own[at] = ABSENT
                continue
            number = common[min(key, np.uint32(RARE))]
            if number == ABSENT:
                number = get(table, key)
                if number == ABSENT:
                    number, lengths[count], count = count, 0, count + 1
                    put(table, key, number)
                common[min(key, np.uint32(RARE))] = number if key < RARE else ABSENT
            own[at] = number
            lengths[np.uint64(number)] += 1
    return numbers, table, lengths[:count]
