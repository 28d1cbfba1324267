"""Cutting a text into tokens, each with its spelling and the hash of that.

Most of a Latin text is short runs of ASCII letters and digits, and such a run is its own token. Those are found 64
characters at a time and hashed side by side. `apply_rules` takes whatever lies between them, and would give the same.
"""

from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, allocation_free, inlined, int64, kernel, popcount, trailing_zeros
from dbn.kernels.simd import as_word, at_least, load, store
from dbn.text.characters import CAPITALS, DIGITS, LETTERS, within
from dbn.text.hashing import HASH_SEED, JOINT, UNDO_STEPS, exact_step, hash_end, hash_step
from dbn.text.rules import LOOK_AHEAD, TOKENS_PER_CHARACTER, apply_rules
from dbn.text.steps import ends_of, span_of, step

_BLOCK, _WINDOW = 64, 2048
_USUAL_EDGES = 24  # in a block
_LONGEST_PLAIN = 16
_HASHED_AT_ONCE = 16
_JOINS, _NEEDS_RULES = 0x80, 0x81
_ANY_NOT_PLAIN = np.uint64(0x8080808080808080)
_SPACE, _DASH, _UNDERSCORE, _DOT, _COMMA, _PLUS, _SHARP, _TICK = b" -_.,+#`"
_AMPERSAND_OR_QUOTE, _LINE_ENDS = map(tuple, (b"&'", b"\n\r"))
# By a run's length: which bytes of its two words are its own.
_OWN_BYTES = (255 * np.tri(_LONGEST_PLAIN + 1, _LONGEST_PLAIN, -1, np.uint8)).view(np.uint64)
# Where `Tokens.waiting` has each run's two words, its entry of `UNDO_STEPS` and its token. The gaps suit the cache.
_LOW, _HIGH, _UNDO, _TOKEN, _WAITING_SIZE = (np.uint64(part * (_WINDOW + 136)) for part in range(5))


class Tokens(NamedTuple):
    """Room for one text and its tokens."""

    text: Array
    spelling: Array  # the text in lower case, and after it what the rules spell
    spans: Array  # of `spelling`
    hashes: Array
    narrow: Array  # a zero, then a byte a character: itself, or `_NEEDS_RULES` beyond ASCII
    marks: Array  # a byte a character: 0 between runs, else the letter or digit, `_JOINS` or `_NEEDS_RULES`
    edges: Array  # where one window's runs start and end
    spanned: Array  # the same, as spans
    waiting: Array  # its plain runs, to be hashed


@kernel
def room_for(length: int) -> Tokens:
    """For texts of up to this length. What a text does not reach costs no memory."""
    text, spelling = np.empty(length + LOOK_AHEAD, np.uint32), np.empty(2 * length + _BLOCK, np.uint32)
    most = TOKENS_PER_CHARACTER * length
    spans, hashes = np.empty(most, np.uint64), np.empty(most, np.uint32)
    narrow, marks = np.empty(length + 2 * _BLOCK + 1, np.uint8), np.empty(length + 2 * _BLOCK, np.uint8)
    edges, waiting = np.empty(_WINDOW + 2 * _BLOCK, np.uint32), np.empty(int64(_WAITING_SIZE), np.uint64)
    return Tokens(text, spelling, spans, hashes, narrow, marks, edges, edges.view(np.uint64), waiting)


@step
def read(source: Array, start: int, length: int, tokens: Tokens) -> None:
    """Make these code points the text."""
    text, spelling, narrow = tokens.text, tokens.spelling, tokens.narrow
    for i in range(length):
        character = np.uint32(source[np.uint64(start + i)])
        text[i], narrow[i + 1] = character, min(character, np.uint32(_NEEDS_RULES))
        spelling[i] = character | np.uint32(32)
    narrow[0] = 0
    for i in range(LOOK_AHEAD):
        text[np.uint64(length + i)] = 0
    for i in range(2 * _BLOCK):
        narrow[np.uint64(length + 1 + i)] = 0


@allocation_free
def tokenize(length: int, title_end: int, table: Array, tokens: Tokens) -> tuple[int, int]:
    """How many tokens the text that was `read` has, and how many of them start before `title_end`.

    A window has at most an edge a character. Its plain runs end in it or a block before, and have a gap between them.
    """
    text, spelling, spans, hashes, narrow, marks, edges, spanned, waiting = tokens
    _mark(narrow, length, marks)
    count = in_title = found = done = 0
    spelt, inside = length, np.uint64(0)
    for window in range(0, length + 1, _WINDOW):
        found, inside = _find_edges(marks, window, min(window + _WINDOW, length + 1), edges, found, inside)
        plain = run = title_runs = 0
        runs = found >> 1
        while title_runs < runs and edges[2 * title_runs] < title_end:
            title_runs += 1
        while run < runs:
            start, end = ends_of(spanned[np.uint64(run)])
            # A word that is broken at a line's end takes the rules on into the next run.
            if start >= done:
                stop = title_runs if run < title_runs else runs
                taken = _add_plain_runs(marks, spanned, run, stop, waiting, plain, spans, count)
                run, plain, count = run + taken, plain + taken, count + taken
                if run == stop:
                    in_title = count if start < title_end else in_title
                    continue
                start, end = ends_of(spanned[np.uint64(run)])
            joins = _joins(marks, start, end) if start >= done else np.uint64(0)
            if joins:
                first, plain, whole = _add_parts(start, joins, spelt, count, plain, tokens)
                spans[np.uint64(first)] = span_of(spelt, whole)
                spelt, count = whole, first + 1
            else:
                first = count
                done, spelt, count = apply_rules(text, max(start, done), end, table, spelling, spelt, spans, count)
            _hash_spans(spelling, spans, hashes, first, count)
            run, in_title = run + 1, count if start < title_end else in_title
        _hash_plain(waiting, plain, hashes)
        edges[0], found = edges[max(found - 1, 0)], found & 1
    return count, in_title


@step
def _mark(narrow: Array, length: int, marks: Array) -> None:
    """Whatever a rule might treat otherwise than as a plain letter, a plain hyphen or a separator needs the rules."""
    for i in range((length // _BLOCK + 1) * _BLOCK):
        before, own, after = narrow[i], narrow[i + 1], narrow[i + 2]
        after_a_word, before_a_word = _may_be_in_a_word(before), _may_be_in_a_word(after)
        hyphen = ((own == _DASH) | (own == _UNDERSCORE)) & after_a_word
        odd_hyphen = hyphen & (within(after, _LINE_ENDS) | (within(before, DIGITS) & within(after, DIGITS)))
        joiner = (
            ((own == _UNDERSCORE) | (own == _TICK) | within(own, _AMPERSAND_OR_QUOTE)) & after_a_word & before_a_word
        )
        decimal = ((own == _DOT) | (own == _COMMA)) & _may_be_a_digit(before) & _may_be_a_digit(after)
        dotted = (own == _DOT) & (before <= _SPACE) & before_a_word
        sign = ((own == _PLUS) | (own == _SHARP)) & after_a_word
        hump = within(own, CAPITALS) & after_a_word & (within(before, LETTERS) | within(after, LETTERS))
        special = odd_hyphen | joiner | decimal | dotted | sign | hump | (own >= _JOINS)
        mark = np.uint8(_JOINS) if hyphen & before_a_word else np.uint8((own | 32) * _may_be_in_a_word(own))
        marks[i] = np.uint8(_NEEDS_RULES) if special else mark


@inlined
def _may_be_a_digit(byte: int) -> bool:
    return within(byte, DIGITS) | (byte >= _JOINS)


@inlined
def _may_be_in_a_word(byte: int) -> bool:
    return within(byte | 32, LETTERS) | _may_be_a_digit(byte)


@step
def _find_edges(
    marks: Array, start: int, end: int, edges: Array, found: int, inside: np.uint64
) -> tuple[int, np.uint64]:
    for block in range(start, end, _BLOCK):
        in_runs = at_least(load(marks, block, _BLOCK), 1)
        changes, inside = in_runs ^ (in_runs << np.uint64(1) | inside), in_runs >> np.uint64(63)
        to, found = found, found + popcount(changes)
        while to < found:  # more than are needed, but no branch to mispredict
            for i in range(_USUAL_EDGES):
                edges[np.uint64(to + i)] = block + trailing_zeros(changes)
                changes &= changes - np.uint64(1)
            to += _USUAL_EDGES
    return found, inside


@allocation_free
def _add_plain_runs(
    marks: Array, spanned: Array, first: int, stop: int, waiting: Array, plain: int, spans: Array, count: int
) -> int:
    """Up to the first that is not plain. Returns how many they are."""
    for i in range(stop - first):
        span = spans[np.uint64(count + i)] = spanned[np.uint64(first + i)]
        start, end = ends_of(span)
        if end - start > _LONGEST_PLAIN or not _add_plain(marks, start, end, waiting, plain + i, count + i):
            return i
    return stop - first


@step
def _add_plain(marks: Array, start: int, end: int, waiting: Array, plain: int, token: int) -> bool:
    """Put a short run in its place in `waiting`, and say whether it is plain."""
    size, at = np.uint64(end - start), np.uint64(plain)
    low = as_word(load(marks, start, 8)) & _OWN_BYTES[size, 0]
    high = as_word(load(marks, start + 8, 8)) & _OWN_BYTES[size, 1]
    waiting[_LOW + at], waiting[_HIGH + at] = low, high
    waiting[_UNDO + at], waiting[_TOKEN + at] = UNDO_STEPS[np.uint64(_LONGEST_PLAIN) - size], token
    return not (low | high) & _ANY_NOT_PLAIN


@step
def _joins(marks: Array, start: int, end: int) -> np.uint64:
    """If a hyphen joins two plain runs here, a bit at the end of each. Else zero."""
    if end - start >= _BLOCK:
        return np.uint64(0)
    lanes, last = load(marks, start, _BLOCK), np.uint64(1) << np.uint64(end - start)
    within_run = last - np.uint64(1)
    joins = at_least(lanes, _JOINS) & within_run
    too_long = within_run & ~joins
    for shift in (1, 2, 4, 8, 1):
        too_long &= too_long >> np.uint64(shift)
    needs_rules = too_long | at_least(lanes, _NEEDS_RULES) & within_run | joins & joins - np.uint64(1)
    return np.uint64(0) if needs_rules else joins | last


@step
def _add_parts(
    start: int, joins: np.uint64, spelt: int, count: int, plain: int, tokens: Tokens
) -> tuple[int, int, int]:
    """Each part is a plain run, and is also copied to `spelt` to make the whole."""
    part = start
    while joins:
        end, joins = start + trailing_zeros(joins), joins & joins - np.uint64(1)
        _add_plain(tokens.marks, part, end, tokens.waiting, plain, count)
        tokens.spans[np.uint64(count)] = span_of(part, end)
        store(tokens.spelling, spelt, load(tokens.spelling, part, _LONGEST_PLAIN))
        part, spelt, count, plain = end + 1, spelt + end - part, count + 1, plain + 1
        tokens.spelling[np.uint64(spelt)] = JOINT
        spelt += joins != 0 and tokens.text[np.uint64(end)] == _DASH
    return count, plain, spelt


@step
def _hash_spans(spelling: Array, spans: Array, hashes: Array, first: int, last: int) -> None:
    for token in range(np.uint64(first), np.uint64(last)):
        state, (start, end) = HASH_SEED, ends_of(spans[token])
        for at in range(start, end):
            state = exact_step(state, spelling[np.uint64(at)])
        hashes[token] = hash_end(state)


@step
def _hash_plain(waiting: Array, runs: int, hashes: Array) -> None:
    """Whole vectors of runs, since a remainder would be hashed one by one."""
    for i in range(np.uint64(runs + -runs % _HASHED_AT_ONCE)):
        state = HASH_SEED
        for byte in range(8):
            state = hash_step(state, waiting[_LOW + i] >> np.uint64(8 * byte) & np.uint64(255))
        for byte in range(8):
            state = hash_step(state, waiting[_HIGH + i] >> np.uint64(8 * byte) & np.uint64(255))
        waiting[_UNDO + i] = hash_end(state * waiting[_UNDO + i])
    for i in range(np.uint64(runs)):
        hashes[waiting[_TOKEN + i]] = waiting[_UNDO + i]
