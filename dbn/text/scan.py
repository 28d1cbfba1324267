"""A quick look at which texts have noise, since the patterns that take it out are slow."""

from typing import Any

import numpy as np

from dbn.kernels.compiled import Array, inlined, int64, kernel, trailing_zeros
from dbn.kernels.simd import at_least, load
from dbn.text.characters import CAPITALS, DIGITS, LETTERS, within
from dbn.text.steps import step

BASE64, MARKUP, ESCAPES = 1, 2, 4
LONGEST_JUDGED = 2000

_BLOCK, _WINDOW = 64, 4096
_SHORTEST_BASE64 = 60
_LONGEST_ENTITY = 34
_LONGEST_UNCLOSED_NAME = 3
_LESS, _MORE, _AND, _EQUALS, _SEMICOLON, _SLASH, _BANG, _QUERY = b"<>&=;/!?"
_ESCAPE, _BRACKET, _M, _A, _FOUR, _PLUS, _COMMA, _DASH, _UNDERSCORE = b"\x1b[mA4+,-_"


@kernel
def noise_in(characters: Array, offsets: Array) -> Array:
    """The kinds of noise in each text of these code points. No step reads outside its own text."""
    kinds, signs = np.zeros(len(offsets) - 1, np.uint8), np.empty(_WINDOW + _BLOCK, np.uint8)
    row = judged = 0
    for window in range(0, len(characters), _WINDOW):
        part = characters[window : window + _WINDOW]
        for i in range(len(part)):
            own = np.uint8(min(np.uint32(part[i]), np.uint32(128)))
            opens = (own == _LESS) | (own == _AND) | (own == _BRACKET) | (own == _ESCAPE)
            signs[i] = np.uint8(2) if opens else np.uint8(_is_base64(own))
        signs[len(part) : len(part) + _BLOCK] = 0
        for block in range(0, len(part), _BLOCK):
            lanes = load(signs, block, _BLOCK)
            openings, runs = at_least(lanes, 2), at_least(lanes, 1)
            for shift in (1, 2, 4, 8, 14):  # a long run has half of its least length within one block
                runs &= runs >> np.uint64(shift)
            places = openings | runs
            while places:
                at, places = window + block + trailing_zeros(places), places & places - np.uint64(1)
                while at >= offsets[row + 1]:
                    row += 1
                if not _is_base64(_byte(characters, at, offsets[row + 1])):
                    kinds[row] |= _opened(characters, at, offsets[row + 1])
                elif at >= judged:
                    judged, encoded = _judge_run(characters, offsets[row], at, offsets[row + 1])
                    kinds[row] |= BASE64 * encoded
    return kinds


@kernel
def looks_random(run: Array) -> bool:
    """Base64 changes between capitals, small letters and digits at 4 places in 10, and a name or a path at 1."""
    end, changes, small, capital = min(len(run), LONGEST_JUDGED), 0, False, False
    for at in range(end):
        own, after = _byte(run, at, end), _byte(run, at + 1, end)
        changes += within(own, LETTERS) & within(after, CAPITALS) | (within(own, DIGITS) != within(after, DIGITS))
        changes += (own == _A) & (after == _A)  # zeros
        small, capital = small | within(own, LETTERS), capital | within(own, CAPITALS)
    return small and capital and 4 * changes >= end


@kernel
def _judge_run(characters: Array, first: int, at: int, end: int) -> tuple[int, bool]:
    """Where the run around `at` ends, and whether it is base64."""
    start = at
    while start > first and _is_base64(_byte(characters, start - 1, end)):
        start -= 1
    while _is_base64(_byte(characters, at, end)):
        at += 1
    announced = start - first > 1 and characters[start - 2] == _FOUR and characters[start - 1] == _COMMA
    return at, at - start >= _SHORTEST_BASE64 and (announced or looks_random(characters[start:at]))


@step
def _opened(characters: Array, at: int, end: int) -> int:
    """The noise that may start here. The search for a tag's end stops at the next tag, which keeps it linear."""
    own, after, name_end = _byte(characters, at, end), _byte(characters, at + 1, end), at + 2
    if own == _ESCAPE:
        return ESCAPES
    while name_end < at + _LONGEST_ENTITY and _is_alphanumeric(_byte(characters, name_end, end)):
        name_end += 1
    if own == _BRACKET:  # a colour's reset
        return ESCAPES * (within(after, DIGITS) and name_end > at + 2 and _M in _two(characters, at + 2, end))
    if own == _AND:
        return MARKUP * (_byte(characters, name_end, end) == _SEMICOLON)
    if not within(after | 32, LETTERS):
        return MARKUP * (after in (_SLASH, _BANG, _QUERY))
    if name_end - at - 1 <= _LONGEST_UNCLOSED_NAME and _byte(characters, name_end, end) == _MORE:
        return MARKUP
    while name_end < end and characters[name_end] != _LESS and characters[name_end] != _MORE:
        if characters[name_end] == _EQUALS or _two(characters, name_end, end) == (_SLASH, _MORE):
            return MARKUP
        name_end += 1
    return 0


@step
def _byte(characters: Array, at: int, end: int) -> int:
    return min(int64(characters[np.uint64(at)]), 128) if at < end else 0


@step
def _two(characters: Array, at: int, end: int) -> tuple[int, int]:
    return _byte(characters, at, end), _byte(characters, at + 1, end)


@inlined
def _is_alphanumeric(byte: int) -> bool:
    return within(byte | 32, LETTERS) | within(byte, DIGITS)


@inlined
def _is_base64(byte: Any) -> bool:
    return _is_alphanumeric(byte) | (byte == _SLASH) | (byte == _PLUS) | (byte == _DASH) | (byte == _UNDERSCORE)
