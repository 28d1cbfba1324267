"""From texts to their counted, capped and packed terms, in one compiled pass."""

import numpy as np

from dbn.kernels.compiled import Array, inlined, int64, kernel
from dbn.kernels.table import new_table, set_at, slot_of, value_at
from dbn.text.hashing import hash_folded
from dbn.text.packing import MAX_COUNT, most_bytes, pack
from dbn.text.rules import TOKENS_PER_CHARACTER
from dbn.text.tokens import read, room_for, tokenize

MAX_TERM_LENGTH = 64
TITLE_END = 0x1F

_MOST_SLOTS_ASKED = 1 << 16  # a sparser table is quicker only while it stays in the cache

# The packed bags and their offsets, and then the fields of `Terms`.
Tallied = tuple[Array, Array, Array, Array, Array, Array, Array]


@kernel
def tally_texts(
    is_wide: Array,
    has_title: Array,
    narrow: Array,
    narrow_offsets: Array,
    wide: Array,
    wide_offsets: Array,
    table: Array,
    cap: int,
    stored: bool,
) -> Tallied:
    """Each text is its row of `narrow`, or the next of `wide`. One that has a title has `TITLE_END` after it.

    There are no more terms than tokens. How far they pack is known only once they are cut, so `data` grows.
    """
    documents, total, longest = len(is_wide), len(narrow) + len(wide), 0
    for offsets in (narrow_offsets, wide_offsets):
        for i in range(len(offsets) - 1):
            longest = max(longest, offsets[i + 1] - offsets[i])
    tokens, most = room_for(longest), min(TOKENS_PER_CHARACTER * total, documents * cap)
    text, spelling, spans, own_hashes = tokens.text, tokens.spelling, tokens.spans, tokens.hashes
    hashes, exact, counts = np.empty(most, np.uint32), np.empty(most, np.uint32), np.empty(most, np.uint16)
    titled, tallies = np.empty(most, np.bool_), np.empty(len(own_hashes), np.uint16)
    data, offsets, indptr = (
        np.empty(total, np.uint8),
        np.zeros(documents + 1, np.int64),
        np.zeros(documents + 1, np.int64),
    )
    wide_done = packed = found = 0
    for row in range(documents):
        if is_wide[row]:
            start, end = wide_offsets[wide_done], wide_offsets[wide_done + 1]
            read(wide[start:end], tokens)
            wide_done += 1
        else:
            start, end = narrow_offsets[row], narrow_offsets[row + 1]
            read(narrow[start:end], tokens)
        title_end = 0
        while has_title[row] and title_end < end - start and text[np.uint64(title_end)] != TITLE_END:
            title_end += 1
        count, in_title = tokenize(end - start, title_end, table, tokens)
        kept, in_title, size = _tally(count, in_title, spans, own_hashes, tallies)
        if size > cap:
            kept, in_title = _cap(kept, in_title, spans, own_hashes, tallies, cap)
        if stored:
            needed = packed + most_bytes(min(size, cap), kept)
            if needed > len(data):
                data = np.concatenate((data[:packed], np.empty(needed, np.uint8)))
            packed = pack(spelling, spans, tallies[:kept], in_title, data, packed)
        for term in range(kept):
            at = np.uint64(found + term)
            hashes[at], exact[at], counts[at], titled[at] = (
                own_hashes[term],
                own_hashes[term],
                tallies[term],
                term < in_title,
            )
        for term in range(kept if is_wide[row] else 0):
            if spans[term, 0] >= end - start:  # else it is a plain run
                hashes[found + term] = hash_folded(spelling, spans[term, 0], spans[term, 1])
        found += kept
        offsets[row + 1], indptr[row + 1] = packed, found
    terms = hashes[:found].copy(), counts[:found].copy(), exact[:found].copy(), titled[:found].copy()
    return (data[:packed].copy(), offsets, indptr, *terms)


@kernel
def _tally(tokens: int, in_title: int, spans: Array, hashes: Array, tallies: Array) -> tuple[int, int, int]:
    """Move each distinct token to the front, in order of first use, and count it.

    Returns how many there are, how many of them are among the first `in_title` tokens, and their characters.
    """
    numbers = new_table(max(tokens, min(4 * tokens, _MOST_SLOTS_ASKED)))
    counts, distinct, titled = np.zeros(tokens + 1, np.uint32), 0, 0
    # Terms are numbered from 1. Whether a token is new is a toss-up, so no branch asks.
    for token in range(tokens):
        own, start, end = hashes[token], spans[token, 0], spans[token, 1]
        if end - start > MAX_TERM_LENGTH:
            continue
        slot = slot_of(numbers, own)
        term, to = value_at(numbers, slot) + 1, np.uint64(distinct)
        new = term == 0
        spans[to, 0], spans[to, 1], hashes[to] = start, end, own
        distinct += new
        term |= distinct * new
        set_at(numbers, slot, own, term - 1)
        counts[np.uint64(term)] += 1
        titled = distinct if token < in_title else titled
    size = 0
    for term in range(distinct):
        tallies[term], size = min(counts[term + 1], MAX_COUNT), size + _length(spans, term)
    return distinct, titled, size


@inlined
def _length(spans: Array, term: int) -> int:
    return int64(spans[term, 1]) - int64(spans[term, 0])


@kernel
def _cap(distinct: int, in_title: int, spans: Array, hashes: Array, tallies: Array, cap: int) -> tuple[int, int]:
    """Move the terms that `fitting` keeps to the front. Returns their number, and how many are the title's."""
    lengths = np.empty(distinct, np.int64)
    for term in range(distinct):
        lengths[term] = _length(spans, term)
    fits, kept = fitting(lengths, tallies[:distinct], in_title, cap), 0
    for term in range(distinct):
        spans[kept, 0], spans[kept, 1] = spans[term, 0], spans[term, 1]
        hashes[kept], tallies[kept] = hashes[term], tallies[term]
        kept += fits[term]
    return kept, fits[:in_title].sum()


@kernel
def fitting(lengths: Array, counts: Array, in_title: int, cap: int) -> Array:
    """Which terms fit `cap` characters: the title's, then the most frequent, then the earliest. Counts are uint16."""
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
