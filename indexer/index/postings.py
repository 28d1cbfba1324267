"""For each term, the rows that have it among their strongest, in segments that never change.

New rows make a new segment, which is built together with the small ones before it. So few are less than full.
"""

from typing import NamedTuple, Self

import numba
import numpy as np

from dbn.kernels.compiled import Array, inlined, int64, kernel, pointer
from dbn.kernels.table import ABSENT, capacity, get, new_table, prefetch_key, resized, set_at, slot_of, value_at
from indexer.index.crowds import ALONE
from indexer.index.rows import Rows, weights_by_term

POSTED_TERMS = 32
LISTS = 1 << 20  # terms share a list when their hashes end alike, which only adds candidates that scoring drops
SEGMENT_ROWS = 1 << 16  # so a row's number within its segment is a uint16, and a list's start a uint32
_WEIGHT_STEPS = 31
_SIZE_RATIO = 4  # between a segment and the next
_AHEAD = 12
FIRST, _TERMS, _SLOTS, _ROWS, _WEIGHTS, _ENTRIES = range(6)


class Segment(NamedTuple):
    """`terms` gives a list's start in `rows` and `weights`. There, `rows` has its length less 1, and then its rows."""

    first: int
    end: int
    terms: Array
    rows: Array
    weights: Array


class Postings(NamedTuple):
    """Kernels read the segments through `directory`, which has their addresses. It is valid while they are kept."""

    segments: tuple[Segment, ...] = ()
    directory: Array = np.zeros((0, 6), np.int64)

    def extended(self, rows: Rows, leaders: Array, end: int) -> Self:
        """With all the rows up to `end`."""
        segments = list(self.segments)
        while (first := segments[-1].end if segments else 0) < end:
            last = min(end, (first // SEGMENT_ROWS + 1) * SEGMENT_ROWS)
            ratio = SEGMENT_ROWS if last % SEGMENT_ROWS == 0 else _SIZE_RATIO
            while first % SEGMENT_ROWS and first - segments[-1].first < ratio * (last - first):
                first = segments.pop().first
            segments.append(Segment(first, last, *_invert(rows, leaders, first, last)))
        directory = [
            (s.first, s.terms.ctypes.data, len(s.terms), s.rows.ctypes.data, s.weights.ctypes.data, len(s.rows))
            for s in segments
        ]
        return type(self)(tuple(segments), np.array(directory, np.int64).reshape(-1, 6))


@inlined
def terms_in(segment: Array) -> Array:
    """`segment` is a row of the directory."""
    return numba.carray(pointer(segment[_TERMS]), segment[_SLOTS], np.uint64)


@inlined
def list_in(segment: Array, term: int) -> tuple[Array, Array]:
    """The rows, in order and counted from the segment's first, and the term's weight in each."""
    rows = numba.carray(pointer(segment[_ROWS]), segment[_ENTRIES], np.uint16)
    weights = numba.carray(pointer(segment[_WEIGHTS]), segment[_ENTRIES], np.uint8)
    start = get(terms_in(segment), term & LISTS - 1) + 1
    end = start + rows[start - 1] + 1 if start else 0
    return rows[start:end], weights[start:end]


@kernel
def lengths_of(terms: Array, directory: Array) -> Array:
    """How many rows have each term."""
    lengths = np.zeros(len(terms), np.int64)
    for segment in directory:
        for term in terms:
            prefetch_key(terms_in(segment), term & LISTS - 1)
        for slot, term in enumerate(terms):
            lengths[slot] += len(list_in(segment, term)[0])
    return lengths


@kernel
def _invert(rows: Rows, leaders: Array, first: int, end: int) -> tuple[Array, Array, Array]:
    """A counting sort by term. A row is in a list once at most, so a list's length less 1 fits a uint16."""
    numbers, terms, lengths = _number_terms(rows, leaders, first, end)
    places, size = np.empty(len(lengths), np.uint32), 0
    for number, length in enumerate(lengths):
        places[number], size = size + 1, size + 1 + length
    listed, weights = np.empty(size, np.uint16), np.zeros(size, np.uint8)
    for slot in range(len(terms) - 1):
        number = value_at(terms, np.uint64(slot))
        if number != ABSENT:
            listed[places[number] - 1] = lengths[number] - 1
            set_at(terms, np.uint64(slot), terms[slot], int64(places[number]) - 1)
    for row in range(first, end):
        for slot in range(POSTED_TERMS):
            number = numbers[row - first, slot]
            if number != ABSENT:
                weight = rows.weights[rows.indptr[row] + slot] * rows.scales[row]
                listed[places[number]], weights[places[number]] = row - first, max(1, int(weight * _WEIGHT_STEPS + 0.5))
                places[number] += 1
    return terms, listed, weights


@kernel
def _number_terms(rows: Rows, leaders: Array, first: int, end: int) -> tuple[Array, Array, Array]:
    """Each entry's list, or `ABSENT`; a table from terms to lists; and the lists' lengths.

    A row that follows a leader is found through it, so only what the leader lacks is posted.
    """
    hashes, indptr = rows.hashes, rows.indptr
    numbers, terms = np.full((end - first, POSTED_TERMS), ABSENT, np.int32), new_table(end - first)
    lengths, last_rows = np.zeros(numbers.size, np.int32), np.empty(numbers.size, np.int32)
    count, known_leader, led = 0, ALONE, new_table(0)
    for row in range(first, end):
        follows = leaders[row] != ALONE and leaders[row] != row
        if follows and leaders[row] != known_leader:
            known_leader, led = leaders[row], weights_by_term(rows, leaders[row])
        if count + POSTED_TERMS > capacity(terms):
            terms = resized(terms, count + POSTED_TERMS)
        for at in range(indptr[row], min(indptr[row + 1], indptr[row] + POSTED_TERMS)):
            prefetch_key(terms, hashes[min(at + _AHEAD, len(hashes) - 1)] & LISTS - 1)
            if follows and get(led, hashes[at]) != ABSENT:
                continue
            slot = slot_of(terms, hashes[at] & LISTS - 1)
            number = value_at(terms, slot)
            if number == ABSENT:
                number, count = count, count + 1
                set_at(terms, slot, hashes[at] & LISTS - 1, number)
            elif last_rows[number] == row:
                continue
            numbers[row - first, at - indptr[row]], last_rows[number] = number, row
            lengths[number] += 1
    return numbers, terms, lengths[:count]
