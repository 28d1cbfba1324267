"""The rules that cut a text into tokens. docs/understand/model.md has them by example.

A token is a span of `spelling`, so the parts of a compound and its whole share their characters. A character of the
text adds at most one to `spelling`, and a text has at most `TOKENS_PER_CHARACTER` tokens for each. The text ends in
`LOOK_AHEAD` zeros, and no rule reads further past a character that is not zero.
"""

import numpy as np

from dbn.kernels.compiled import Array, allocation_free, int64
from dbn.text.characters import (
    ACCENT,
    AMPERSAND,
    APOSTROPHE,
    DIGIT,
    EMOJI,
    FLAG_LETTER,
    HYPHEN,
    IDEOGRAPH,
    IGNORED,
    LOWER,
    MARK,
    POINT,
    RAISED,
    SIGN,
    SOFT_HYPHEN,
    SYLLABLE,
    UNSPACED,
    UPPER,
)
from dbn.text.hashing import FOLDS, JOINT
from dbn.text.normalization import KIND_SHIFT
from dbn.text.steps import ends_of, span_of, step

TOKENS_PER_CHARACTER = 2
LOOK_AHEAD = 4

_SHORTEST_HUMP = 2
_MOST_ACCENTS = 3  # on one letter; more are decoration
_LONGEST_PREFIX = 2
_LONGEST_UNIT = 2  # m² is one word, and melatonin² has a footnote
_LONGEST_INFLECTED_SYLLABLE = 3
_ELIDED, _VOWELS = (sum(1 << ord(letter) - 97 for letter in letters) for letters in ("cdjlmnst", "aehiouy"))
_SPACE, _TAB, _LINE_FEED, _RETURN, _DOT, _DASH, _PLUS, _UNDERSCORE, _S, _Q, _U = b" \t\n\r.-+_squ"
_CLITICS = np.array([int.from_bytes(each, "big") for each in (b"s\0", b"d\0", b"m\0", b"ll", b"re", b"ve")])


@allocation_free
def apply_rules(
    text: Array, at: int, end: int, table: Array, spelling: Array, spelt: int, spans: Array, count: int
) -> tuple[int, int, int]:
    """Add the tokens that start in `text[at:end]`. Returns where they end, the new `spelt` and the new `count`."""
    while at < end:
        kind = _kind(text, at, table)
        if kind <= DIGIT or (kind == POINT and _leads_a_name(text, at, table)):
            at, spelt, count = _compound(text, at, table, spelling, spelt, spans, count)
        elif kind >= UNSPACED:
            at, spelt, count = _pairs(text, at, table, spelling, spelt, spans, count)
        elif kind >= EMOJI:
            size = 1 + (kind == FLAG_LETTER and _kind(text, at + 1, table) == FLAG_LETTER)
            for i in range(size):
                spelling[spelt + i] = text[at + i]
            at, spelt, count = at + size, spelt + size, _add(spans, count, spelt, spelt + size)
        else:
            at += 1
    return at, spelt, count


@step
def is_single(spelling: Array, span: np.uint64, table: Array) -> bool:
    """Whether a token is one character of a script without spaces, with its marks."""
    start, end = ends_of(span)
    if _kind(spelling, start, table) < UNSPACED:
        return False
    while end > start + 1 and _kind(spelling, end - 1, table) == MARK:
        end -= 1
    return end == start + 1


@step
def _compound(
    text: Array, at: int, table: Array, spelling: Array, spelt: int, spans: Array, count: int
) -> tuple[int, int, int]:
    """Words that hyphens or their like join: each word, and then all as one."""
    dotted = text[np.uint64(at)] == _DOT
    spelling[np.uint64(spelt)] = _DOT
    at, spelt = at + dotted, spelt + dotted
    whole, parts, joints, pair_end, after_apostrophe = spelt, 0, 0, 0, False
    while True:
        start = spelt
        at, spelt, count, last = _word(text, at, table, spelling, spelt, spans, count)
        joiner, size = _kind(text, at, table), spelt - start
        signs = _signs(text, at, table, size) if joiner == SIGN and not 48 <= spelling[start] <= 57 else 0
        following = _next_word(text, at, table, joiner, last, size) if HYPHEN <= joiner <= APOSTROPHE else 0
        apostrophe = following > 0 and joiner == APOSTROPHE
        clitic = _clitic(text, following, table) if apostrophe else 0
        if clitic:
            at, following, apostrophe = following + clitic, 0, False
        elif apostrophe and _is_elision(spelling, start, spelt, _spelt(text, following, table)):
            following = 0
        if size > 1 or not (signs or apostrophe or after_apostrophe):
            count = _add(spans, count, start, spelt)
        if dotted:
            count, dotted = _add(spans, count, start - 1, spelt), False
        parts += 1
        if parts == 2 and (start - whole - joints <= _LONGEST_PREFIX or last == DIGIT):
            pair_end = spelt
        if not following:
            break
        spelt_out = joiner == AMPERSAND or text[np.uint64(at)] == _UNDERSCORE
        if spelt_out or (last == DIGIT and _kind(text, following, table) == DIGIT):
            spelling[spelt] = text[at] if spelt_out else _DASH
            spelt += 1
        elif joiner == HYPHEN and following == at + 1:  # one at a line's end may only have broken a word
            spelling[spelt] = JOINT
            spelt, joints = spelt + 1, joints + 1
        at, after_apostrophe = following, apostrophe
    if parts > 2 and pair_end:  # Wi-Fi-enabled, COVID-19-related
        count = _add(spans, count, whole, pair_end)
    if parts > 1:
        count = _add(spans, count, whole, spelt)
    if signs:
        for i in range(signs):
            spelling[spelt + i] = text[at + i]
        count = _add(spans, count, start, spelt + signs)
    return at + signs, spelt + signs, count


@step
def _word(
    text: Array, at: int, table: Array, spelling: Array, spelt: int, spans: Array, count: int
) -> tuple[int, int, int, int]:
    """Spell a word, and add its humps if it is in camel case. Also returns the kind of its last letter or digit."""
    start = hump = spelt
    last, accents = -1, 0
    while True:
        entry = int64(table[text[np.uint64(at)]])
        kind = entry >> KIND_SHIFT
        if kind <= DIGIT:
            if kind == UPPER and last >= 0 and _starts_a_hump(text, at, table, last):
                count, hump = _add(spans, count, hump, spelt) if spelt - hump >= _SHORTEST_HUMP else count, spelt
            last, accents, kept = kind, 0, True
        elif kind <= ACCENT:
            accents += kind == ACCENT
            kept = kind == MARK or accents <= _MOST_ACCENTS
        elif kind == POINT and last == DIGIT and _kind(text, at + 1, table) == DIGIT:
            kept = True
        elif kind == SOFT_HYPHEN:
            at, kept = _next_line(text, at + 1) - 1, False
        elif kind == IGNORED or (kind == APOSTROPHE and _is_a_letter(text, at, table, spelling[spelt - 1])):
            kept = False
        else:
            break
        spelling[np.uint64(spelt)] = entry & (1 << KIND_SHIFT) - 1
        at, spelt = at + 1, spelt + kept
    if hump > start and spelt - hump >= _SHORTEST_HUMP:
        count = _add(spans, count, hump, spelt)
    return at, spelt, count, last


@step
def _pairs(
    text: Array, at: int, table: Array, spelling: Array, spelt: int, spans: Array, count: int
) -> tuple[int, int, int]:
    """Overlapping pairs of characters, each with its marks, and the single ones that can be a word."""
    first, previous, kind = spelt, spelt, _kind(text, at, table)
    korean = kind == SYLLABLE
    while kind >= UNSPACED:
        start, own = spelt, kind
        while spelt == start or MARK <= kind <= SOFT_HYPHEN:
            spelling[np.uint64(spelt)] = text[np.uint64(at)]
            at, spelt = at + 1, spelt + (spelt == start or kind == MARK)
            kind = _kind(text, at, table)
        if start > first:
            count = _add(spans, count, previous, spelt)
        if own == IDEOGRAPH or spelt - start > 1 or (start == first and kind < UNSPACED):
            count = _add(spans, count, start, spelt)
        previous = start
    if korean and previous > first and spelt - first <= _LONGEST_INFLECTED_SYLLABLE:  # a noun and its particle
        count = _add(spans, count, first, first + 1)
    return at, spelt, count


@step
def _kind(text: Array, at: int, table: Array) -> int:
    return int64(table[text[np.uint64(at)]]) >> KIND_SHIFT


@step
def _spelt(text: Array, at: int, table: Array) -> int:
    return int64(table[text[np.uint64(at)]]) & (1 << KIND_SHIFT) - 1


@step
def _add(spans: Array, count: int, start: int, end: int) -> int:
    spans[np.uint64(count)] = span_of(start, end)
    return count + 1


@step
def _leads_a_name(text: Array, at: int, table: Array) -> bool:
    """.NET, .bashrc"""
    return text[at] == _DOT and (at == 0 or text[at - 1] <= _SPACE) and _kind(text, at + 1, table) <= UPPER


@step
def _starts_a_hump(text: Array, at: int, table: Array, last: int) -> bool:
    """At a capital: parseDate, HTTPServer and utf8Decode, but not URLs."""
    if last == LOWER:
        return True
    return _kind(text, at + 1, table) == LOWER and (text[at + 1] != _S or _kind(text, at + 2, table) == LOWER)


@step
def _next_word(text: Array, at: int, table: Array, joiner: int, last: int, size: int) -> int:
    """Where the word starts that this joiner joins on, or 0."""
    following = _next_line(text, at + 1) if joiner == HYPHEN and last != DIGIT else at + 1
    kind = _kind(text, following, table)
    if joiner == AMPERSAND:
        joins = last == UPPER == kind
    elif joiner == APOSTROPHE:
        joins = last <= UPPER and kind <= UPPER
    else:
        joins = kind <= DIGIT and (joiner != RAISED or size <= _LONGEST_UNIT)
    return following * joins


@step
def _next_line(text: Array, at: int) -> int:
    """Past a line break and the indent after it, if one is here."""
    end = at + (text[np.uint64(at)] == _RETURN)
    if text[np.uint64(end)] != _LINE_FEED:
        return at
    end += 1
    while text[end] == _SPACE or text[end] == _TAB:
        end += 1
    return end


@step
def _signs(text: Array, at: int, table: Array, size: int) -> int:
    """How many signs end a name: C#, C++17 and Na+, but not a+b or issue#1."""
    signs = 1 + (text[at] == _PLUS == text[at + 1])
    after = _kind(text, at + signs, table)
    takes_a_version = signs == 2 or (size == 1 and text[at] != _PLUS)
    return signs * (after > UPPER and after != SIGN and (after != DIGIT or takes_a_version))


@step
def _is_a_letter(text: Array, at: int, table: Array, before: int) -> bool:
    """Whether an apostrophe is within a word of a script that elides nothing, such as Cyrillic or Hebrew."""
    after = _spelt(text, at + 1, table)
    return _kind(text, at + 1, table) <= UPPER and min(before, after) >= 0x400 and max(before, after) < 0x1D00


@step
def _clitic(text: Array, at: int, table: Array) -> int:
    """The length of an English 's or 'll, which is no term."""
    size = 1 + (_kind(text, at + 1, table) <= ACCENT)
    letters = _spelt(text, at, table) << 8 | min(_spelt(text, at + 1, table), 255) * (size - 1)
    found = False
    for clitic in _CLITICS:
        found |= letters == clitic
    return size * (found and _kind(text, at + size, table) > ACCENT)


@step
def _is_elision(spelling: Array, start: int, end: int, after: int) -> bool:
    """l'eau, dell'anno and qu'il are two words, and O'Hara and don't are one."""
    que = end - start > 1 and spelling[end - 2] == _Q and spelling[end - 1] == _U
    return (que or _is_among(_ELIDED, int64(spelling[end - 1]))) and _is_among(_VOWELS, after)


@step
def _is_among(letters: int, character: int) -> bool:
    plain = int64(FOLDS[min(character, len(FOLDS) - 1)]) - 1
    letter = (character if plain < 0 else plain & 0xFFFF) - 97
    return 0 <= letter < 26 and letters >> letter & 1 == 1
