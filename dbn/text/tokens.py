"""Cutting a text into tokens, each with its spelling and the hash of that.

Most of a Latin text is short runs of ASCII letters and digits, and such a run is its own token. Those are found 64
characters at a time and hashed side by side. `apply_rules` takes whatever lies between them.
"""

from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, inlined, int64, kernel, popcount, trailing_zeros
from dbn.kernels.simd import as_word, at_least, load
from dbn.text.characters import CAPITALS, DIGITS, LETTERS, within
from dbn.text.hashing import HASH_SEED, UNDO_STEPS, hash_end, hash_step
from dbn.text.packing import LETTERS_AT_ONCE
from dbn.text.rules import LOOK_AHEAD, TOKENS_PER_CHARACTER, apply_rules

_BLOCK, _WINDOW = 64, 2048
_USUAL_EDGES = 24  # in a block
_LONGEST_PLAIN = 16
_NEEDS_RULES = 0x80
_ANY_NEEDS_RULES = np.uint64(0x8080808080808080)
_SPACE, _DASH, _DOT, _COMMA, _PLUS, _SHARP = b" -.,+#"
_UNDERSCORE_OR_TICK, _AMPERSAND_OR_QUOTE, _LINE_ENDS = map(tuple, (b"_`", b"&'", b"\n\r"))
# By a run's length: which bytes of its two words are its own.
_OWN_BYTES = (255 * np.tri(_LONGEST_PLAIN + 1, _LONGEST_PLAIN, -1, np.uint8)).view(np.uint64)


class Tokens(NamedTuple):
    """Room for one text and its tokens. Token `i` is spelt `spelling[spans[i, 0]:spans[i, 1]]`."""

    text: Array
    spelling: Array  # the text in lower case, and after it what the rules spell
    spans: Array
    hashes: Array
    narrow: Array  # a zero, then a byte a character: itself, or `_NEEDS_RULES` beyond ASCII
    marks: Array  # a byte a character: 0 between runs, else the letter or digit, or `_NEEDS_RULES`
    edges: Array  # where one window's runs start and end
    words: Array  # its plain runs' two words and their entry of `UNDO_STEPS`


@kernel
def room_for(length: int) -> Tokens:
    """For texts of up to this length. What a text does not reach costs no memory."""
    text, spelling = np.empty(length + LOOK_AHEAD, np.uint32), np.empty(2 * length + LETTERS_AT_ONCE + 1, np.uint32)
    most = TOKENS_PER_CHARACTER * length
    spans, hashes = np.empty((most, 2), np.uint32), np.empty(most, np.uint32)
    narrow, marks = np.empty(length + 2 * _BLOCK + 1, np.uint8), np.empty(length + 2 * _BLOCK, np.uint8)
    edges, words = np.empty(_WINDOW + 2 * _BLOCK, np.uint32), np.empty((3, _WINDOW), np.uint64)
    return Tokens(text, spelling, spans, hashes, narrow, marks, edges, words)


@kernel
def read(source: Array, tokens: Tokens) -> None:
    """Make these code points the text."""
    text, spelling, narrow, length = tokens.text, tokens.spelling, tokens.narrow, len(source)
    for i in range(length):
        character = np.uint32(source[i])
        text[i], narrow[i + 1] = character, min(character, np.uint32(_NEEDS_RULES))
        spelling[i] = character | np.uint32(32)
    text[length : length + LOOK_AHEAD] = narrow[0] = 0
    for i in range(2 * _BLOCK):
        narrow[np.uint64(length + 1 + i)] = 0


@kernel
def tokenize(length: int, title_end: int, table: Array, tokens: Tokens) -> tuple[int, int]:
    """How many tokens the text that was `read` has, and how many of them start before `title_end`.

    A window has at most an edge a character, and half as many runs.
    """
    text, spelling, spans, hashes, narrow, marks, edges, words = tokens
    _mark(narrow, length, marks)
    count = in_title = hashed = found = done = 0
    spelt, inside = length, np.uint64(0)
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
            # A word that is broken at a line's end takes the rules on into the next run.
            if start >= done and end - start <= _LONGEST_PLAIN and not (low | high) & _ANY_NEEDS_RULES:
                own, waiting = np.uint64(count), np.uint64(count - hashed)
                spans[own, 0], spans[own, 1] = start, end
                words[0, waiting], words[1, waiting] = low, high
                words[2, waiting] = UNDO_STEPS[np.uint64(_LONGEST_PLAIN) - size]
                count += 1
            else:
                _hash_plain(words, hashes, hashed, count)
                done, spelt, hashed = apply_rules(text, max(start, done), end, table, spelling, spelt, spans, count)
                _hash_spans(spelling, spans, hashes, count, hashed)
                count = hashed
            in_title = count if start < title_end else in_title
        _hash_plain(words, hashes, hashed, count)
        hashed, edges[0], found = count, edges[max(found - 1, 0)], found & 1
    return count, in_title


@kernel
def _mark(narrow: Array, length: int, marks: Array) -> None:
    """Whatever a rule might treat otherwise than as a plain letter or a separator needs the rules."""
    for i in range((length // _BLOCK + 1) * _BLOCK):
        before, own, after = narrow[i], narrow[i + 1], narrow[i + 2]
        after_a_word, before_a_word = _may_be_in_a_word(before), _may_be_in_a_word(after)
        joiner = (own == _DASH) | within(own, _UNDERSCORE_OR_TICK) | within(own, _AMPERSAND_OR_QUOTE)
        joins = joiner & after_a_word & (before_a_word | within(after, _LINE_ENDS))
        decimal = ((own == _DOT) | (own == _COMMA)) & after_a_word & _may_be_a_digit(after)
        dotted = (own == _DOT) & (before <= _SPACE) & before_a_word
        sign = ((own == _PLUS) | (own == _SHARP)) & after_a_word
        hump = within(own, CAPITALS) & after_a_word & (within(before, LETTERS) | within(after, LETTERS))
        special = joins | decimal | dotted | sign | hump | (own == _NEEDS_RULES)
        marks[i] = np.uint8(_NEEDS_RULES) if special else np.uint8((own | 32) * _may_be_in_a_word(own))


@inlined
def _may_be_a_digit(byte: int) -> bool:
    return within(byte, DIGITS) | (byte == _NEEDS_RULES)


@inlined
def _may_be_in_a_word(byte: int) -> bool:
    return within(byte | 32, LETTERS) | _may_be_a_digit(byte)


@inlined
def _hash_spans(spelling: Array, spans: Array, hashes: Array, first: int, end: int) -> None:
    for token in range(np.uint64(first), np.uint64(end)):
        state = HASH_SEED
        for at in range(spans[token, 0], spans[token, 1]):
            state = hash_step(state, spelling[np.uint64(at)])
        hashes[token] = hash_end(state)


@kernel
def _hash_plain(words: Array, hashes: Array, first: int, end: int) -> None:
    for i in range(end - first):
        state = HASH_SEED
        for half in range(2):
            for byte in range(8):
                state = hash_step(state, words[half, i] >> np.uint64(8 * byte) & np.uint64(255))
        hashes[np.uint64(first + i)] = hash_end(state * words[2, i])
