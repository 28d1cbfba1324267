"""Cutting a text into tokens, each with its folded spelling and its hash.

Most of a Latin text is short runs of ASCII letters and digits, and such a run is its own token. Those are found 64
characters at a time and hashed side by side. `_apply_rules` takes whatever lies between them.
"""

from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, int64, kernel, popcount, trailing_zeros
from dbn.kernels.simd import as_word, at_least, load
from dbn.text.bags import HASH_SEED, LETTERS_AT_ONCE, UNDO_STEPS, hash_end, hash_step
from dbn.text.characters import (
    CODE_POINT_BITS,
    DECIMAL_POINT,
    DIGIT,
    HYPHEN,
    IGNORED,
    KIND_SHIFT,
    LETTER,
    MARK,
    SEPARATOR,
    UNSPACED,
)

_CODE_POINT = (1 << CODE_POINT_BITS) - 1
_BLOCK, _WINDOW = 64, 2048
_USUAL_EDGES = 24  # in a block
_LONGEST_PLAIN = 16
_NEEDS_RULES = 0x80
_ANY_NEEDS_RULES = np.uint64(0x8080808080808080)
# By a run's length: which bytes of its two words are its own.
_OWN_BYTES = (255 * np.tri(_LONGEST_PLAIN + 1, _LONGEST_PLAIN, -1, np.uint8)).view(np.uint64)


class Tokens(NamedTuple):
    """Room for one text's tokens. Token `i` is spelt `characters[starts[i]:ends[i]]`."""

    characters: Array
    starts: Array
    ends: Array
    hashes: Array
    marks: Array  # a byte a character: 0 between runs, else the letter or digit, or `_NEEDS_RULES`
    edges: Array  # where one window's runs start and end
    words: Array  # its plain runs' two words and their entry of `UNDO_STEPS`


@kernel
def room_for(length: int) -> Tokens:
    """For texts of up to this length. What a text does not reach costs no memory."""
    starts, ends, hashes = np.empty(length, np.uint32), np.empty(length, np.uint32), np.empty(length, np.uint32)
    characters, marks = np.empty(3 * length + LETTERS_AT_ONCE + 1, np.uint32), np.empty(length + 2 * _BLOCK, np.uint8)
    edges, words = np.empty(_WINDOW + 2 * _BLOCK, np.uint32), np.empty((3, _WINDOW), np.uint64)
    return Tokens(characters, starts, ends, hashes, marks, edges, words)


@kernel
def tokenize(length: int, table: Array, tokens: Tokens) -> int:
    """The text is the first `length` of `tokens.characters`. Returns how many tokens it has."""
    characters, starts, ends, hashes, marks, edges, words = tokens
    _mark(characters, length, marks)
    count = hashed = found = 0
    spelt, inside = length + 1, np.uint64(0)
    for window in range(0, length + 1, _WINDOW):
        for block in range(window, min(window + _WINDOW, length + 1), _BLOCK):
            in_runs = at_least(load(marks, block, _BLOCK), 1)
            changes, inside = in_runs ^ (in_runs << np.uint64(1) | inside), in_runs >> np.uint64(63)
            to, found = found, found + popcount(changes)
            while to < found:  # more than are needed, but no branch to mispredict
                for i in range(_USUAL_EDGES):
                    edges[np.uint64(to + i)] = block + trailing_zeros(changes)
                    changes &= changes - np.uint64(1)
                to += _USUAL_EDGES
        for run in range(found >> 1):
            start, end = int64(edges[2 * run]), int64(edges[2 * run + 1])
            size = np.uint64(min(end - start, _LONGEST_PLAIN))
            low = as_word(load(marks, start, 8)) & _OWN_BYTES[size, 0]
            high = as_word(load(marks, start + 8, 8)) & _OWN_BYTES[size, 1]
            if end - start <= _LONGEST_PLAIN and not (low | high) & _ANY_NEEDS_RULES:
                own, waiting = np.uint64(count), np.uint64(count - hashed)
                starts[own], ends[own] = start, end
                words[0, waiting], words[1, waiting], words[2, waiting] = (
                    low,
                    high,
                    UNDO_STEPS[np.uint64(_LONGEST_PLAIN) - size],
                )
                count += 1
            else:
                _hash_plain(words, hashes, hashed, count)
                count, spelt = _apply_rules(characters, start, end, table, spelt, starts, ends, hashes, count)
                hashed = count
        _hash_plain(words, hashes, hashed, count)
        hashed, edges[0], found = count, edges[max(found - 1, 0)], found & 1
    return count


@kernel
def _mark(characters: Array, length: int, marks: Array) -> None:
    """Also lower-cases ASCII."""
    characters[length] = 0
    for i in range(length):
        marks[i] = min(characters[i], np.uint32(_NEEDS_RULES))
        characters[i] |= np.uint32(32 * (np.uint32(characters[i] - np.uint32(65)) < np.uint32(26)))
    for i in range(2 * _BLOCK):
        marks[np.uint64(length + i)] = 0
    for i in range(length + -length % _BLOCK):
        own, after = marks[i], marks[i + 1]
        lower = np.uint8(own | 32)
        plain = (np.uint8(lower - 97) < 26) | (np.uint8(own - 48) < 10)
        may_join = (np.uint8(own - 44) < 3) & ((np.uint8(after - 48) < 10) | (after == _NEEDS_RULES))  # , - .
        marks[i] = np.uint8(lower * plain | _NEEDS_RULES * (may_join | (own == _NEEDS_RULES)))


@kernel
def _hash_plain(words: Array, hashes: Array, first: int, end: int) -> None:
    for i in range(end - first):
        state = HASH_SEED
        for half in range(2):
            for byte in range(8):
                state = hash_step(state, words[half, i] >> np.uint64(8 * byte) & np.uint64(255))
        hashes[np.uint64(first + i)] = hash_end(state * words[2, i])


@kernel
def _apply_rules(
    characters: Array,
    at: int,
    end: int,
    table: Array,
    spelt: int,
    starts: Array,
    ends: Array,
    hashes: Array,
    count: int,
) -> tuple[int, int]:
    """Add the tokens of `characters[at:end]`, which a separator follows, and spell them from `spelt` on.

    Returns the new count and the new `spelt`.
    """
    while at < end:
        entry = table[characters[np.uint64(at)]]
        kind = entry >> KIND_SHIFT
        start, state = spelt, HASH_SEED
        if LETTER <= kind <= DIGIT:
            while True:
                if LETTER <= kind <= MARK:
                    characters[np.uint64(spelt)] = entry & _CODE_POINT
                    state = hash_step(state, entry & _CODE_POINT)
                    spelt += 1
                    second = entry >> CODE_POINT_BITS & _CODE_POINT
                    if second:
                        characters[spelt] = second
                        state = hash_step(state, second)
                        spelt += 1
                elif kind <= SEPARATOR or kind == UNSPACED:
                    break
                elif kind != IGNORED:
                    after_digit = 48 <= characters[spelt - 1] <= 57
                    if table[characters[at + 1]] >> KIND_SHIFT != DIGIT or after_digit != (kind == DECIMAL_POINT):
                        break
                    if kind == HYPHEN:  # COVID-19 gives covid, and covid19 as COVID19 does
                        starts[count], ends[count], hashes[count] = start, spelt, hash_end(state)
                        count += 1
                    else:
                        characters[spelt] = entry & _CODE_POINT
                        state = hash_step(state, entry & _CODE_POINT)
                        spelt += 1
                at += 1
                entry = table[characters[np.uint64(at)]]
                kind = entry >> KIND_SHIFT
            starts[count], ends[count], hashes[count] = start, spelt, hash_end(state)
            count += 1
        elif kind == UNSPACED:
            # Overlapping pairs of characters, each with its marks. A character that stands alone is a token too.
            latest = start
            while True:
                if kind != IGNORED and kind != MARK:
                    if latest > start or (kind != UNSPACED and spelt > start):
                        state = HASH_SEED
                        for i in range(start, spelt):
                            state = hash_step(state, characters[i])
                        starts[count], ends[count], hashes[count] = start, spelt, hash_end(state)
                        count += 1
                    if kind != UNSPACED:
                        break
                    start, latest = latest, spelt
                if kind != IGNORED:
                    characters[spelt] = entry & _CODE_POINT
                    spelt += 1
                at += 1
                entry = table[characters[np.uint64(at)]]
                kind = entry >> KIND_SHIFT
        else:
            at += 1
    return count, spelt
