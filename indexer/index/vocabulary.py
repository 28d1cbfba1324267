"""The spelling of a collection's words, to find those that are near a word or begin with it.

It also has words of deleted and hidden documents: ask the postings before showing one.
"""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, Self

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import extract_iter

from dbn.kernels.compiled import Array, brief, int64, popcount
from dbn.text.hashing import FOLDS, HASH_SEED, code_points, fold, hash_end, hash_step
from indexer.index.columns import Column, Packed

_REMEMBERED_WORDS = 1 << 17  # a word that comes again after about this many others is listed twice, which does no harm
_HEAD = 4
_READ_AT_ONCE = 100


class Vocabulary:
    """One thread adds while others ask. Beside each word it keeps enough to rule out nearly all others at once."""

    def __init__(self) -> None:
        self._words, self._lately = Packed(), np.zeros(_REMEMBERED_WORDS, np.uint32)
        self._heads, self._letters, self._lengths = Column(np.uint32), Column(np.uint32), Column(np.uint8)

    def add(self, words: Sequence[str]) -> None:
        """The commonest words come first."""
        lines = _lines(words)
        is_new = _not_met_lately(lines, len(words), self._lately)
        self._words.extend(list(map(str.encode, compress(words, is_new.tobytes()))))
        self._extend_outlines([each[is_new] for each in _outline_lines(lines, len(words))])

    def parts(self) -> list[Any]:
        """For `from_parts`, to make a copy. Call it in the thread that adds."""
        return [
            self._words.parts(),
            self._lately.copy(),
            self._heads.values,
            self._letters.values,
            self._lengths.values,
        ]

    @classmethod
    def from_parts(cls, parts: list[Any]) -> Self:
        vocabulary, (words, lately, *outlines) = cls(), parts
        vocabulary._words, vocabulary._lately = Packed(*words), lately
        vocabulary._extend_outlines(outlines)
        return vocabulary

    def starting_with(self, prefix: str) -> Iterator[str]:
        (head,), _, (length,) = _outlines([prefix])
        lengths, known = self._lengths.values, np.uint32((1 << 8 * min(int(length), _HEAD)) - 1)
        likely = (self._heads.values[: len(lengths)] & known == head) & (lengths >= length)
        return (word for word in self._flagged(likely) if fold(word).startswith(fold(prefix)))

    def near(self, word: str, edits: int) -> Iterator[tuple[int, str]]:
        """With each one's distance. An edit adds, drops or changes a letter, or swaps two."""
        _, (letters,), (length,) = _outlines([word])
        likely = _may_be_near(self._letters.values, self._lengths.values, letters, length, edits)
        found = extract_iter(word, self._flagged(likely), scorer=OSA.distance, processor=fold, score_cutoff=edits)
        return ((int(distance), other) for other, distance, _ in found)

    def _extend_outlines(self, outlines: Sequence[Array]) -> None:
        for column, values in zip((self._heads, self._letters, self._lengths), outlines, strict=True):
            column.extend(values)

    def _flagged(self, flags: Array) -> Iterator[str]:
        numbers = np.flatnonzero(flags)
        for start in range(0, len(numbers), _READ_AT_ONCE):
            yield from map(bytearray.decode, self._words.take(numbers[start : start + _READ_AT_ONCE].tolist()))


def _lines(words: Sequence[str]) -> Array:
    return code_points("\n".join([*words, ""]))


def _outlines(words: Sequence[str]) -> tuple[Array, Array, Array]:
    return _outline_lines(_lines(words), len(words))


@brief
def _not_met_lately(characters: Array, count: int, lately: Array) -> Array:
    """A flag for each of the first `count` lines, whose hashes then go in the `_REMEMBERED_WORDS` of `lately`."""
    is_new, state, word = np.zeros(count, np.bool_), HASH_SEED, 0
    for character in characters:
        if character != ord("\n"):
            state = hash_step(state, character)
        elif word < count:
            own = hash_end(state)
            is_new[word], lately[own % _REMEMBERED_WORDS] = lately[own % _REMEMBERED_WORDS] != own, own
            state, word = HASH_SEED, word + 1
    return is_new


@brief
def _may_be_near(letters: Array, lengths: Array, own_letters: int, own_length: int, edits: int) -> Array:
    """An edit brings at most one new letter and takes at most one away, and only one of these if it changes the length.

    `letters` is no shorter than `lengths`.
    """
    likely, own, most = np.empty(len(lengths), np.bool_), np.uint32(own_letters), np.int32(edits)
    for at in range(len(lengths)):
        longer = np.int32(np.int32(lengths[at]) - np.int32(own_length))
        brought = np.int32(popcount(np.uint32(letters[at] & ~own)) - min(longer, np.int32(0)))
        taken = np.int32(popcount(np.uint32(own & ~letters[at])) + max(longer, np.int32(0)))
        likely[at] = max(brought, taken) <= most
    return likely


@brief
def _outline_lines(characters: Array, count: int) -> tuple[Array, Array, Array]:
    """Of the first `count` lines, folded: a byte of each first character, a bit for each character, and the length."""
    heads, letters, lengths = np.zeros(count, np.uint32), np.zeros(count, np.uint32), np.zeros(count, np.uint8)
    word = 0
    for character in characters:
        if character == ord("\n"):
            word += 1
        elif word < count:
            folded = int64(FOLDS[min(character, len(FOLDS) - 1)])
            plain = folded - 1 if folded else character & 255 | 256  # only its last byte counts
            while plain:
                if lengths[word] < _HEAD:
                    heads[word] |= (plain & 255) << 8 * lengths[word]
                letters[word] |= 1 << (plain & 31)
                lengths[word] += lengths[word] < 255
                plain >>= 16
    return heads, letters, lengths
