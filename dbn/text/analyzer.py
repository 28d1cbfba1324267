"""Text in any language to a capped bag of terms, in one compiled pass over a batch."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise

import numpy as np

from dbn.kernels.compiled import Array, inlined, kernel
from dbn.kernels.table import new_table, set_at, slot_of, value_at
from dbn.text import characters
from dbn.text.bags import LETTERS_AT_ONCE, MAX_COUNT, Bags, Terms, code_points, most_bytes, offsets_of, pack
from dbn.text.tokens import room_for, tokenize

# Recorded in the store. Any change to the terms that a text gives needs a new number and a migration.
VERSION = 1
MAX_BAG_BYTES = 4096
MAX_TERM_LENGTH = 48

_MAX_DISTINCT = 1 << 18
_LONGEST_PACKED_TERM = 4 * MAX_TERM_LENGTH + 16
_CHARACTERS_AT_ONCE = 1 << 18
_LONGEST_PIECE = 1 << 17
_UP_TO_A_BREAK = re.compile(r".*\s|.*[^\w.,-]|.*", re.DOTALL)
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
    offsets = offsets_of(texts)
    is_long = np.diff(offsets) > _LONGEST_PIECE
    cuts = (np.flatnonzero(np.diff(offsets[:-1] // _CHARACTERS_AT_ONCE) | is_long[:-1] | is_long[1:]) + 1).tolist()
    portions = [
        _long(texts[start], max_bytes) if is_long[start:end].any() else _portion(texts[start:end], max_bytes, stored)
        for start, end in pairwise([0, *cuts, len(texts)])
    ]
    data, sizes, distinct, hashes, counts = map(np.concatenate, zip(*portions, strict=True))
    return data, np.append(0, sizes.cumsum()), np.append(0, distinct.cumsum()), hashes, counts


def _long(text: str, max_bytes: int) -> _Analyzed:
    """A piece at a time, so that memory does not grow with the text, however much NFKC expands it."""
    tally: Counter[str] = Counter()
    for piece in _pieces(text):
        bag = analyze([piece], 1 << 40)
        room = len(tally) < _MAX_DISTINCT
        for word, count in zip(bag.words(0), bag.terms.counts.tolist(), strict=True):
            if room or word in tally:
                tally[word] += count
    for entries in (list(tally.items()), tally.most_common()):
        words, counts = [word for word, _ in entries], np.array([min(n, MAX_COUNT) for _, n in entries], np.uint16)
        spelling, offsets = code_points("".join(words) + " " * LETTERS_AT_ONCE), offsets_of(words)
        out = np.empty(min(max_bytes, len(words) * _LONGEST_PACKED_TERM) + _LONGEST_PACKED_TERM, np.uint8)
        kept, size = pack(spelling, offsets[:-1], offsets[1:], counts, max_bytes, out, 0)
        if kept == len(words):
            break
    _, hashes, counts = Bags.from_blobs([out[:size].tobytes()]).terms
    return out[:size], np.array([size]), np.array([kept]), hashes, counts


def _pieces(text: str) -> Iterator[str]:
    at = 0
    while len(text) - at > _LONGEST_PIECE and (piece := _UP_TO_A_BREAK.match(text, at, at + _LONGEST_PIECE)):
        yield piece[0]
        at = piece.end()
    yield text[at:]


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
    """The packed bags, each one's size and number of terms, and the terms' hashes and counts.

    A text has no more tokens than characters. How far they pack is known only once they are cut, so `data` grows.
    """
    documents, total, longest = len(is_ascii), len(narrow) + len(wide), 0
    for offsets in (narrow_offsets, wide_offsets):
        for i in range(len(offsets) - 1):
            longest = max(longest, offsets[i + 1] - offsets[i])
    tokens, tallies = room_for(longest), np.empty(min(longest, _MAX_DISTINCT), np.uint16)
    spelling, starts, ends, token_hashes = tokens.characters, tokens.starts, tokens.ends, tokens.hashes
    data = np.empty(total, np.uint8)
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
        needed = packed + min(distinct * _LONGEST_PACKED_TERM, max_bytes) + _LONGEST_PACKED_TERM
        if needed > len(data):
            data = np.concatenate((data[:packed], np.empty(needed, np.uint8), np.empty(needed, np.uint8)))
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
    # Terms are numbered from 1. Whether a token is new is a toss-up, so no branch asks.
    numbers = new_table(min(4 * tokens, 2 * _MAX_DISTINCT))
    counts, distinct = np.zeros(min(tokens, _MAX_DISTINCT) + 2, np.uint32), 0
    for token in range(tokens):
        own, start, end = hashes[token], starts[token], ends[token]
        slot = slot_of(numbers, own)
        term = value_at(numbers, slot) + 1
        new = term == 0
        if end - start > MAX_TERM_LENGTH or distinct + new > _MAX_DISTINCT:
            continue
        starts[np.uint64(distinct)], ends[np.uint64(distinct)], hashes[np.uint64(distinct)] = start, end, own
        distinct += new
        term |= distinct * new
        set_at(numbers, slot, own, term - 1)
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
