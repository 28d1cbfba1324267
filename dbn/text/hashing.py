"""A word's two hashes: of its spelling, and of what is left without its accents."""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray

from dbn.kernels.compiled import Array, inlined, int64, kernel

HASH_SEED, HASH_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
# Where a compound had a hyphen. No hash reads it, so e-mail is email, but it can be shown as it was written.
JOINT = 0x7F
# What takes back a number of hash steps on zeros. Hashing a fixed length and undoing the excess needs no branch.
UNDO_STEPS = np.array([pow(int(HASH_PRIME), -steps, 1 << 64) for steps in range(17)], np.uint64)

# Writers of these scripts use or omit the marks at will. Elsewhere a mark is part of the letter.
OPTIONAL_MARKS = ("COMBINING", "ARABIC", "HEBREW", "SYRIAC")
_ACCENTED_SCRIPTS = ("LATIN", "GREEK", "ARABIC")
_WITHOUT_DECOMPOSITION = str.maketrans(
    {"ı": "i", "ø": "o", "ł": "l", "đ": "d", "ħ": "h", "æ": "ae", "œ": "oe", "ё": "е", "ی": "ي", "ک": "ك"}
)
_ACCENTED_BLOCKS = range(0xDF, 0x900), range(0x1AB0, 0x1B00), range(0x1DC0, 0x2000)


def _plain(character: str) -> str:
    name = unicodedata.name(character, "")
    if unicodedata.category(character)[0] == "M":
        return "" if name.startswith(OPTIONAL_MARKS) else character
    if name.startswith(_ACCENTED_SCRIPTS) and character.isalpha():
        letters = unicodedata.normalize("NFD", character.casefold())
        character = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return character.translate(_WITHOUT_DECOMPOSITION)


_PLAIN = {point: plain for point in chain(*_ACCENTED_BLOCKS) if (plain := _plain(chr(point))) != chr(point)}
# Zero for a character that stays. Else one more than what it becomes: up to two characters, the first one lowest.
FOLDS = np.zeros(_ACCENTED_BLOCKS[-1].stop, np.uint32)
FOLDS[list(_PLAIN)] = [int.from_bytes(plain.encode("utf-16-le"), "little") + 1 for plain in _PLAIN.values()]


def fold(word: str) -> str:
    """A spelling without its accents."""
    return word if word.isascii() else word.translate(_PLAIN)


def offsets_of(items: Sequence[bytes] | Sequence[str]) -> NDArray[np.int64]:
    """Where each item starts once all are joined, and where the last one ends."""
    return np.fromiter(accumulate(map(len, items), initial=0), np.int64, len(items) + 1)


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def hash_words(words: Sequence[str]) -> NDArray[np.uint32]:
    """What `Terms.hashes` has for these spellings."""
    return _hash_words(code_points("".join(words)), offsets_of(words))


@kernel
def _hash_words(characters: Array, offsets: Array) -> Array:
    hashes = np.empty(len(offsets) - 1, np.uint32)
    for word in range(len(hashes)):
        hashes[word] = hash_folded(characters, offsets[word], offsets[word + 1])
    return hashes


@inlined
def hash_folded(characters: Array, start: int, end: int) -> np.uint32:
    state = HASH_SEED
    for at in range(start, end):
        state = folded_step(state, characters[np.uint64(at)])
    return hash_end(state)


@inlined
def folded_step(state: np.uint64, character: int) -> np.uint64:
    plain = int64(FOLDS[np.uint64(min(character, len(FOLDS) - 1))]) - 1
    if plain < 0:
        return exact_step(state, character)
    while plain:
        state, plain = hash_step(state, plain & 0xFFFF), plain >> 16
    return state


@inlined
def exact_step(state: np.uint64, character: int) -> np.uint64:
    return state if character == JOINT else hash_step(state, character)


@inlined
def hash_step(state: np.uint64, character: int) -> np.uint64:
    return (state ^ np.uint64(character)) * HASH_PRIME


@inlined
def scramble(state: np.uint64) -> np.uint64:
    return (state ^ (state >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


@inlined
def hash_end(state: np.uint64) -> np.uint32:
    return np.uint32(scramble(state) >> np.uint64(32))
