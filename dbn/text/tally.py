"""From texts to their counted, capped and packed terms, in one compiled pass."""

import numpy as np

from dbn.kernels.compiled import Array, allocation_free, inlined, int64, kernel
from dbn.kernels.table import capacity, new_table, set_at, slot_of, value_at
from dbn.text.hashing import hash_folded
from dbn.text.packing import MAX_COUNT, most_bytes, pack
from dbn.text.rules import is_single
from dbn.text.steps import ends_of
from dbn.text.tokens import read, room_for, tokenize

MAX_TERM_LENGTH = 64
TITLE_END = 0x1F

_USUAL_TERMS = 1024  # in a bag, at most
_MOST_SLOTS_ASKED = 1 << 16  # a sparser table is quicker only while it stays in the cache

# The packed bags and their offsets, and then the fields of `Terms`.
Tallied = tuple[Array, Array, Array, Array, Array, Array, Array]


@kernel
def tally_texts(
    is_ascii: Array,
    has_title: Array,
    narrow: Array,
    narrow_offsets: Array,
    wide: Array,
    wide_offsets: Array,
    table: Array,
    cap: int,
    stored: bool,
) -> Tallied:
    """Each text is the next of `narrow` or of `wide`. One that has a title has `TITLE_END` after it.

    The outputs start at a usual size, and grow before a text's terms are written.
    """
    documents, total, longest = len(is_ascii), len(narrow) + len(wide), 0
    for offsets in (narrow_offsets, wide_offsets):
        for i in range(len(offsets) - 1):
            longest = max(longest, offsets[i + 1] - offsets[i])
    tokens, most = room_for(longest), min(total // 6, documents * _USUAL_TERMS)
    text, spelling, spans, own_hashes = tokens.text, tokens.spelling, tokens.spans, tokens.hashes
    hashes, exact, counts = np.empty(most, np.uint32), np.empty(most, np.uint32), np.empty(most, np.uint16)
    titled, tallies = np.empty(most, np.bool_), np.empty(len(own_hashes), np.uint32)
    data = np.empty(6 * most * stored, np.uint8)
    offsets, indptr = np.zeros(documents + 1, np.int64), np.zeros(documents + 1, np.int64)
    numbers, slots = new_table(0), np.empty(len(own_hashes), np.uint64)
    narrow_done = packed = found = 0
    for row in range(documents):
        if is_ascii[row]:
            start, end = narrow_offsets[narrow_done], narrow_offsets[narrow_done + 1]
            read(narrow, start, end - start, tokens)
            narrow_done += 1
        else:
            start, end = wide_offsets[row - narrow_done], wide_offsets[row - narrow_done + 1]
            read(wide, start, end - start, tokens)
        title_end = 0
        while has_title[row] and title_end < end - start and text[np.uint64(title_end)] != TITLE_END:
            title_end += 1
        count, in_title = tokenize(end - start, title_end, table, tokens)
        room = max(count, min(4 * count, _MOST_SLOTS_ASKED))
        if room > capacity(numbers):
            numbers = new_table(room)
        kept, in_title, size = _tally(count, in_title, spans, own_hashes, tallies, numbers, slots)
        if size > cap:
            kept, in_title = _cap(kept, in_title, spans, own_hashes, tallies, cap)
        for term in range(0 if is_ascii[row] else kept):
            if tallies[term] > 1 and is_single(spelling, spans[term], table):
                tallies[term] = 1  # its pairs have the count already
        if stored:
            needed = packed + most_bytes(min(size, cap), kept)
            if needed > len(data):
                data = _grown(data, packed, needed)
            packed = pack(spelling, spans, tallies, kept, in_title, data, packed)
        if found + kept > len(hashes):
            hashes, exact = _grown(hashes, found, found + kept), _grown(exact, found, found + kept)
            counts, titled = _grown(counts, found, found + kept), _grown(titled, found, found + kept)
        for term in range(kept):
            hashes[np.uint64(found + term)] = exact[np.uint64(found + term)] = own_hashes[term]
        for term in range(kept):
            counts[np.uint64(found + term)], titled[np.uint64(found + term)] = tallies[term], term < in_title
        for term in range(0 if is_ascii[row] else kept):
            first, last = ends_of(spans[term])
            if first >= end - start:  # else it is a plain run
                hashes[found + term] = hash_folded(spelling, first, last)
        found += kept
        offsets[row + 1], indptr[row + 1] = packed, found
    return data[:packed], offsets, indptr, hashes[:found], counts[:found], exact[:found], titled[:found]


@kernel
def _grown(array: Array, used: int, needed: int) -> Array:
    grown = np.empty(2 * needed, array.dtype)
    for i in range(used):
        grown[i] = array[i]
    return grown


@allocation_free
def _tally(
    tokens: int, in_title: int, spans: Array, hashes: Array, tallies: Array, numbers: Array, slots: Array
) -> tuple[int, int, int]:
    """Move each distinct token to the front, in order of first use, and count it.

    Returns how many there are, how many of them are among the first `in_title` tokens, and their characters.
    The table `numbers` has room for all the tokens, and is empty before and after.
    """
    distinct = titled = size = 0
    # Whether a token is new is a toss-up, so no branch asks.
    for token in range(tokens):
        own, span = hashes[token], spans[token]
        if _length(span) > MAX_TERM_LENGTH:
            continue
        slot, to = slot_of(numbers, own), np.uint64(distinct)
        spans[to], hashes[to], slots[to], tallies[to] = span, own, slot, 0
        term = min(np.uint64(value_at(numbers, slot)), to)
        set_at(numbers, slot, own, int64(term))
        tallies[term] += 1
        distinct += term == to
        titled = distinct if token < in_title else titled
    for i in range(distinct):
        numbers[slots[i]] = 0
    for i in range(distinct):
        tallies[i], size = min(tallies[i], MAX_COUNT), size + _length(spans[i])
    return distinct, titled, size


@inlined
def _length(span: np.uint64) -> int:
    start, end = ends_of(span)
    return end - start


@kernel
def _cap(distinct: int, in_title: int, spans: Array, hashes: Array, tallies: Array, cap: int) -> tuple[int, int]:
    """Move the terms that `fitting` keeps to the front. Returns their number, and how many are the title's."""
    lengths = np.empty(distinct, np.int64)
    for term in range(distinct):
        lengths[term] = _length(spans[term])
    fits, kept = fitting(lengths, tallies[:distinct], in_title, cap), 0
    for term in range(distinct):
        spans[kept], hashes[kept], tallies[kept] = spans[term], hashes[term], tallies[term]
        kept += fits[term]
    return kept, fits[:in_title].sum()


@kernel
def fitting(lengths: Array, counts: Array, in_title: int, cap: int) -> Array:
    """Which terms fit `cap` characters: the title's, then the most frequent, then the earliest."""
    top = 0
    for count in counts:
        top = max(top, int64(count) + 1)
    sizes = np.zeros(top + 1, np.int64)
    for term in range(len(counts)):
        sizes[top if term < in_title else counts[term]] += lengths[term]
    floor, room = top, cap
    while floor and sizes[floor] <= room:
        floor, room = floor - 1, room - sizes[floor]
    fits = np.empty(len(counts), np.bool_)
    for term in range(len(counts)):
        rank = top if term < in_title else int64(counts[term])
        room -= lengths[term] * (rank == floor)
        fits[term] = rank > floor or (rank == floor and room >= 0)
    return fits
