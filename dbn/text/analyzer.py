"""Text in any language to a capped bag of terms, in one compiled pass over a batch."""

from collections.abc import Sequence
from itertools import compress, pairwise

import numpy as np

from dbn.kernels.compiled import Array, inlined, int64, kernel
from dbn.text import characters
from dbn.text.bags import MAX_COUNT, Bags, Terms, code_points, most_bytes, offsets_of, pack
from dbn.text.tokens import room_for, tokenize

# Recorded in the store. Any change to the terms that a text gives needs a new number and a migration.
VERSION = 1
MAX_BAG_BYTES = 4096
MAX_TERM_LENGTH = 48

_MAX_DISTINCT = 1 << 18
_LONGEST_PACKED_TERM = 4 * MAX_TERM_LENGTH + 16
_CHARACTERS_AT_ONCE = 1 << 18
_NONE = code_points(""), offsets_of([])

_Analyzed = tuple[Array, Array, Array, Array, Array]


def analyze(texts: Sequence[str], max_bytes: int = MAX_BAG_BYTES) -> Bags:
    """One bag a text. A bag that would pass `max_bytes` keeps its most frequent terms, then its earliest."""
    data, offsets, *terms = _run(texts, max_bytes, True)
    return Bags(data.tobytes(), offsets, Terms(*terms))


def terms_of(texts: Sequence[str]) -> Terms:
    """`analyze(texts).terms`, for texts that will not be stored: a bag is packed only if it may pass the cap."""
    return Terms(*_run(texts, MAX_BAG_BYTES, False)[2:])


def _run(texts: Sequence[str], max_bytes: int, stored: bool) -> _Analyzed:
    """In portions that stay in the cache, so that memory does not grow with the batch."""
    cuts = (np.flatnonzero(np.diff(offsets_of(texts)[:-1] // _CHARACTERS_AT_ONCE)) + 1).tolist()
    portions = [_portion(texts[start:end], max_bytes, stored) for start, end in pairwise([0, *cuts, len(texts)])]
    data, sizes, distinct, hashes, counts = map(np.concatenate, zip(*portions, strict=True))
    return data, np.append(0, sizes.cumsum()), np.append(0, distinct.cumsum()), hashes, counts


def _portion(texts: Sequence[str], max_bytes: int, stored: bool) -> _Analyzed:
    # ASCII is kept a byte a character, since widening it would take a tenth of the time.
    is_ascii = list(map(str.isascii, texts))
    narrow = list(compress(texts, is_ascii))
    wide = characters.normalized([text for text in texts if not text.isascii()]) if len(narrow) < len(texts) else _NONE
    as_bytes = np.frombuffer("".join(narrow).encode(), np.uint8), offsets_of(narrow)
    return _analyze(np.array(is_ascii, np.bool_), *as_bytes, *wide, characters.TABLE, max_bytes, stored)


@kernel
def _analyze(
    is_ascii: Array,
    narrow: Array,
    narrow_offsets: Array,
    wide: Array,
    wide_offsets: Array,
    table: Array,
    max_bytes: int,
    stored: bool,
) -> _Analyzed:
    """The packed bags, each one's size and number of terms, and the terms' hashes and counts."""
    documents, total, longest = len(is_ascii), len(narrow) + len(wide), 0
    for offsets in (narrow_offsets, wide_offsets):
        for i in range(len(offsets) - 1):
            longest = max(longest, offsets[i + 1] - offsets[i])
    tokens, tallies = room_for(longest), np.empty(min(longest, _MAX_DISTINCT), np.uint16)
    spelling, starts, ends, token_hashes = tokens.characters, tokens.starts, tokens.ends, tokens.hashes
    data = np.empty(min(8 * total + documents, documents * max_bytes) + _LONGEST_PACKED_TERM, np.uint8)
    most_terms = min(total, documents * max_bytes)
    hashes, counts = np.empty(most_terms, np.uint32), np.empty(most_terms, np.uint16)
    sizes, terms = np.empty(documents, np.int64), np.empty(documents, np.int64)
    narrow_done = packed = found = 0
    for row in range(documents):
        if is_ascii[row]:
            length = _copy_text(narrow, narrow_offsets, narrow_done, spelling)
            narrow_done += 1
        else:
            length = _copy_text(wide, wide_offsets, row - narrow_done, spelling)
        distinct = _tally(tokenize(length, table, tokens), starts, ends, token_hashes, tallies)
        kept, end = distinct, packed
        if stored or most_bytes(starts, ends, distinct, is_ascii[row]) > max_bytes:
            kept, end = pack(spelling, starts, ends, tallies[:distinct], max_bytes, data, packed)
        if kept < distinct:
            _put_frequent_first(distinct, starts, ends, token_hashes, tallies)
            kept, end = pack(spelling, starts, ends, tallies[:distinct], max_bytes, data, packed)
        for term in range(kept):
            hashes[np.uint64(found + term)], counts[np.uint64(found + term)] = token_hashes[term], tallies[term]
        sizes[row], terms[row], packed, found = end - packed, kept, end, found + kept
    return data[:packed].copy(), sizes, terms, hashes[:found].copy(), counts[:found].copy()


@inlined
def _copy_text(joined: Array, offsets: Array, number: int, into: Array) -> int:
    start, length = offsets[number], offsets[number + 1] - offsets[number]
    for i in range(length):
        into[i] = joined[np.uint64(start + i)]
    return length


@kernel
def _tally(tokens: int, starts: Array, ends: Array, hashes: Array, tallies: Array) -> int:
    """Move each distinct token to the front, in order of first use, and count it. Returns how many there are."""
    size = 64
    while size < min(8 * tokens, 4 * _MAX_DISTINCT):
        size *= 2
    # A slot has a term's hash, and above it its number from 1. Whether a token is new is a toss-up, so no branch asks.
    slots, counts, distinct = np.zeros(size, np.uint64), np.zeros(min(tokens, _MAX_DISTINCT) + 2, np.uint32), 0
    for token in range(tokens):
        own, start, end = hashes[token], starts[token], ends[token]
        slot = np.uint64(own & size - 1)
        while min(slots[slot], np.uint64(np.uint32(slots[slot]) ^ own)):
            slot = np.uint64(int64(slot) + 1 & size - 1)
        term = int64(slots[slot] >> np.uint64(32))
        new = term == 0
        if end - start > MAX_TERM_LENGTH or distinct + new > _MAX_DISTINCT:
            continue
        starts[np.uint64(distinct)], ends[np.uint64(distinct)], hashes[np.uint64(distinct)] = start, end, own
        distinct += new
        term |= distinct * new
        slots[slot] = term << 32 | own
        counts[np.uint64(term)] += 1
    for term in range(distinct):
        tallies[term] = min(counts[term + 1], MAX_COUNT)
    return distinct


@kernel
def _put_frequent_first(distinct: int, starts: Array, ends: Array, hashes: Array, tallies: Array) -> None:
    """A stable counting sort by falling count."""
    places = np.zeros(np.int64(tallies[:distinct].max()) + 2, np.int64)
    for term in range(distinct):
        places[tallies[term]] += 1
    for count in range(len(places) - 2, -1, -1):
        places[count] += places[count + 1]
    old_starts, old_ends = starts[:distinct].copy(), ends[:distinct].copy()
    old_hashes, old_tallies = hashes[:distinct].copy(), tallies[:distinct].copy()
    for term in range(distinct - 1, -1, -1):
        count = old_tallies[term]
        places[count] -= 1
        to = places[count]
        starts[to], ends[to], hashes[to], tallies[to] = old_starts[term], old_ends[term], old_hashes[term], count
