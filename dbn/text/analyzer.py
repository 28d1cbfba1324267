"""Text in any language to a capped bag of terms."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array
from dbn.text.bags import MAX_COUNT, Bags, Terms
from dbn.text.hashing import JOINT, code_points, offsets_of
from dbn.text.noise import cleaned
from dbn.text.normalization import TABLE, normalized
from dbn.text.scan import noise_in
from dbn.text.tally import TITLE_END, Tallied, fitting, tally_texts

# Recorded in the store and in models. Any change to the terms that a text gives needs a new number.
VERSION = 2
READABLE = (1, 2)
MAX_BAG_CHARACTERS = 24_000

_BYTES_AT_ONCE = 1 << 20
_LONGEST_PIECE = 1 << 17
_MOST_COUNTED = 1 << 18  # distinct terms of a long text; later ones are left out
_UNCAPPED = 1 << 32
_TITLE_END = chr(TITLE_END)
_UP_TO_A_BREAK = re.compile(r".*[^-\s]\s|.*[^\w.,-]|.*", re.DOTALL)
_REST_OF_A_WORD = re.compile(r"[^\s\u0e00-\u109f\u2e80-\ud7ff]{0,64}")  # of a script with spaces

Titles = Sequence[str | None] | None


class _Joined(NamedTuple):
    text: str
    points: Array
    offsets: Array


_NONE = _Joined("", code_points(""), offsets_of([]))


def analyze(texts: Sequence[str], titles: Titles = None) -> Bags:
    """One bag a text. A title's terms are marked and come first; a text that starts with its title has them once."""
    data, offsets, *terms = _run(texts, titles, True)
    return Bags(data.data, offsets, Terms(*terms))


def terms_of(texts: Sequence[str], titles: Titles = None) -> Terms:
    """`analyze(texts, titles).terms`, without the work of packing."""
    return Terms(*_run(texts, titles, False)[2:])


def retitled(bag: bytes, old: str, new: str) -> bytes:
    """The bag of a document whose title has changed, without its text."""
    bags = Bags.from_blobs([*analyze([new, old]).blobs(), bag])
    added, removed, tally = (_counted(bags.take([row])) for row in range(3))
    return _capped(added + (tally - removed), len(added)).blobs()[0]


def _run(texts: Sequence[str], titles: Titles, stored: bool) -> Tallied:
    """In portions that stay in the cache, so that memory does not grow with the batch."""
    has_title = np.zeros(len(texts), np.bool_)
    if titles is not None:
        has_title = np.frombuffer(bytearray(map(bool, titles)), np.bool_)
        texts = [
            (_parted(text, len(title)) if text.startswith(title) else f"{title}{_TITLE_END}{text}") if title else text
            for text, title in zip(texts, titles, strict=True)
        ]
    if len(texts) <= 1 and sum(map(len, texts)) <= _LONGEST_PIECE:
        return _portion(texts, has_title, stored)
    lengths, is_ascii = np.fromiter(map(len, texts), np.int64), np.frombuffer(bytes(map(str.isascii, texts)), np.bool_)
    is_long, ends = lengths > _LONGEST_PIECE, np.where(is_ascii, lengths, 4 * lengths).cumsum()
    cuts = (np.flatnonzero(np.diff(ends // _BYTES_AT_ONCE) | is_long[:-1] | is_long[1:]) + 1).tolist()
    portions = [
        _long(texts[first], has_title[first])
        if is_long[first]
        else _portion(texts[first:end], has_title[first:end], stored)
        for first, end in pairwise([0, *cuts, len(texts)])
    ]
    if len(portions) == 1:
        return portions[0]
    data, bag_offsets, indptrs, *columns = zip(*portions, strict=True)
    hashes, counts, exact, titled = map(np.concatenate, columns)
    return np.concatenate(data), _chained(bag_offsets), _chained(indptrs), hashes, counts, exact, titled


def _chained(offsets: Sequence[Array]) -> Array:
    return np.concatenate([[0], *(each[1:] - each[:-1] for each in offsets)]).cumsum()


def _parted(text: str, title_length: int) -> str:
    end = rest.end() if (rest := _REST_OF_A_WORD.match(text, title_length)) else title_length
    return f"{text[:end]}{_TITLE_END}{text[end:]}"


def _portion(texts: Sequence[str], has_title: Array, stored: bool) -> Tallied:
    is_ascii, narrow, wide = _split(texts)
    changed: dict[int, str] = {}
    for joined in (narrow, wide):
        if joined.text and np.count_nonzero(kinds := noise_in(joined.points, joined.offsets)):
            rows = np.flatnonzero(is_ascii == (joined is narrow))[kinds > 0]
            for row, noise in zip(rows.tolist(), kinds[kinds > 0].tolist(), strict=True):
                if (new := _cleaned(texts[row], has_title[row], noise)) != texts[row]:
                    changed[row] = new
    if changed:
        is_ascii, narrow, wide = _split([changed.get(row, text) for row, text in enumerate(texts)])
    return _tallied(is_ascii, narrow, wide, has_title, MAX_BAG_CHARACTERS, stored)


def _split(texts: Sequence[str]) -> tuple[Array, _Joined, _Joined]:
    """ASCII is kept a byte a character, since widening it would take a tenth of the time."""
    flags = bytes(map(str.isascii, texts))
    is_ascii, wide = np.frombuffer(flags, np.bool_), _NONE
    if 0 in flags:
        others, texts = [texts[row] for row in np.flatnonzero(~is_ascii).tolist()], list(compress(texts, flags))
        wide = _Joined(joined := "".join(others), code_points(joined), offsets_of(others))
    joined = "".join(texts)
    return is_ascii, _Joined(joined, np.frombuffer(joined.encode(), np.uint8), offsets_of(texts)), wide


def _tallied(is_ascii: Array, narrow: _Joined, wide: _Joined, has_title: Array, cap: int, stored: bool) -> Tallied:
    points, offsets = normalized(*wide) if wide.text else wide[1:]
    return tally_texts(is_ascii, has_title, narrow.points, narrow.offsets, points, offsets, TABLE, cap, stored)


def _cleaned(text: str, has_title: bool, noise: int) -> str:
    if not has_title:
        return cleaned(text, noise)
    title, _, text = text.partition(_TITLE_END)
    return f"{cleaned(title, noise)}{_TITLE_END}{cleaned(text, noise)}"


def _long(text: str, has_title: bool) -> Tallied:
    """A piece at a time, so that memory does not grow with the text, however much NFKC expands it."""
    tally: Counter[str] = Counter()
    in_title = 0
    noise = int(noise_in(np.frombuffer(text.encode("ascii", "replace"), np.uint8), offsets_of([text]))[0])
    for piece in _pieces(_cleaned(text, has_title, noise) if noise else text):
        data, offsets, *terms = _tallied(*_split([piece]), np.array([has_title]), _UNCAPPED, True)
        bag, room = Bags(data.data, offsets, Terms(*terms)), len(tally) < _MOST_COUNTED
        tally.update({word: count for word, count in _counted(bag).items() if room or word in tally})
        in_title, has_title = in_title + int(bag.terms.titled.sum()), False
    bag = _capped(tally, in_title)
    return np.frombuffer(blob := bag.blobs()[0], np.uint8), offsets_of([blob]), *bag.terms


def _pieces(text: str) -> Iterator[str]:
    at = 0
    while len(text) - at > _LONGEST_PIECE and (piece := _UP_TO_A_BREAK.match(text, at, at + _LONGEST_PIECE)):
        yield piece[0]
        at = piece.end()
    yield text[at:]


def _counted(bag: Bags) -> Counter[str]:
    counts = bag.terms.counts
    return Counter(dict(zip(bag.spell(np.ones(len(counts), np.bool_), chr(JOINT)), counts.tolist(), strict=True)))


def _capped(spellings: Counter[str], in_title: int) -> Bags:
    tally, first, joint = dict[str, int](), dict[str, str](), chr(JOINT)
    for word, count in spellings.items():
        kept = first.setdefault(word.replace(joint, ""), word)
        tally[kept] = tally.get(kept, 0) + count
    counts = np.fromiter(tally.values(), np.int64).clip(max=MAX_COUNT).astype(np.uint32)
    fits = fitting(np.fromiter(map(len, tally), np.int64), counts, in_title, MAX_BAG_CHARACTERS)
    titled = np.arange(len(tally)) < in_title
    return Bags.from_words(list(compress(tally, fits)), counts[fits], titled[fits], np.array([0, fits.sum()]))
