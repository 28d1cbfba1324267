"""Bags: each document's terms with their counts, packed as they are stored. docs/storage.md has the format."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dbn.kernels.compiled import Array, inlined, int64, kernel, leading_zeros, trailing_zeros

MAX_COUNT = 0xFFFF
HASH_SEED, HASH_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
LETTERS_AT_ONCE = 11  # as many symbols as fit a word, beside a byte that is not yet full
# What takes back a number of hash steps on zeros. Hashing a fixed length and undoing the excess needs no branch.
UNDO_STEPS = np.array([pow(int(HASH_PRIME), -steps, 1 << 64) for steps in range(17)], np.uint64)

# Five-bit symbols after the 26 letters.
_END_ONCE, _END_FEW, _END_MANY, _SAME_BLOCK, _BASIC_PLANE, _ANY_PLANE = range(26, 32)
_PAYLOAD_BITS = np.array([0, 3, 16, 7, 16, 21], np.uint8)
_REPLACEMENT = 0xFFFD
_FIRST_FEW = 255 * np.tri(LETTERS_AT_ONCE + 1, LETTERS_AT_ONCE, -1, np.uint8)
_FIRST_BITS = np.uint64(sum(1 << 63 - 5 * symbol for symbol in range(LETTERS_AT_ONCE)))  # of each symbol in a word
# The bits that end a term, and how many they are, by its count. The last is for 10 or more, and lacks the count.
_ENDINGS = np.array([(0, 0), (_END_ONCE, 5), *((_END_FEW << 3 | n, 8) for n in range(8)), (_END_MANY << 16, 21)])


class Terms(NamedTuple):
    """Bags as sparse rows: row `i` is the slice `indptr[i]:indptr[i + 1]` of the other two."""

    indptr: NDArray[np.int64]
    hashes: NDArray[np.uint32]
    counts: NDArray[np.uint16]


class Bags:
    """A batch of packed bags: bag `i` is `data[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, data: bytes, offsets: NDArray[np.int64], terms: Terms | None = None) -> None:
        self._data, self._offsets = data + bytes(8), offsets  # `_peek` reads past the end
        if terms is not None:
            self.terms = terms

    @classmethod
    def from_blobs(cls, blobs: Sequence[bytes]) -> Self:
        return cls(b"".join(blobs), offsets_of(blobs))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def blobs(self) -> list[bytes]:
        return [self._data[start:end] for start, end in pairwise(self._offsets.tolist())]

    def take(self, rows: Sequence[int] | Array) -> Self:
        rows = np.asarray(rows, np.int64)
        spans = zip(self._offsets[rows].tolist(), self._offsets[rows + 1].tolist(), strict=True)
        return self.from_blobs([self._data[start:end] for start, end in spans])

    @cached_property
    def terms(self) -> Terms:
        return Terms(*_unpack(np.frombuffer(self._data, np.uint8), self._offsets, np.zeros(0, np.bool_))[:3])

    @cached_property
    def digests(self) -> NDArray[np.uint64]:
        """Equal for equal bags. The order of terms counts, as it does for the network."""
        return _digests(*self.terms)

    def distinct(self) -> NDArray[np.intp]:
        """The first row of each set of equal bags. They are in order of digest, so any head is a fair sample."""
        return np.unique(self.digests, return_index=True)[1]

    def words(self, row: int) -> list[str]:
        """One bag's terms as text, in the order of `terms`."""
        bag = self.take([row])
        return bag.spell(np.ones(len(bag.terms.hashes), np.bool_))

    def spell(self, wanted: NDArray[np.bool_]) -> list[str]:
        """The text of the entries of `terms` that are marked as wanted."""
        spelling = _unpack(np.frombuffer(self._data, np.uint8), self._offsets, wanted)[3]
        return spelling.tobytes().decode("utf-32-le").split("\0")[:-1]


def offsets_of(items: Sequence[bytes] | Sequence[str]) -> NDArray[np.int64]:
    """Where each item starts once all are joined, and where the last one ends."""
    return np.fromiter(accumulate(map(len, items), initial=0), np.int64, len(items) + 1)


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def hash_words(words: Sequence[str]) -> NDArray[np.uint32]:
    """The hashes that `Bags.terms` has for these words."""
    return _hash_spans(code_points("".join(words)), offsets_of(words))


@inlined
def hash_step(state: np.uint64, character: int) -> np.uint64:
    return (state ^ np.uint64(character)) * HASH_PRIME


@inlined
def _scramble(state: np.uint64) -> np.uint64:
    return (state ^ (state >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


@inlined
def hash_end(state: np.uint64) -> np.uint32:
    return np.uint32(_scramble(state) >> np.uint64(32))


@kernel
def _hash_spans(characters: Array, offsets: Array) -> Array:
    hashes = np.empty(len(offsets) - 1, np.uint32)
    for word in range(len(hashes)):
        state = HASH_SEED
        for at in range(offsets[word], offsets[word + 1]):
            state = hash_step(state, characters[at])
        hashes[word] = hash_end(state)
    return hashes


@kernel
def _digests(indptr: Array, hashes: Array, counts: Array) -> Array:
    digests = np.zeros(len(indptr) - 1, np.uint64)
    for row in range(len(digests)):
        for at in range(indptr[row], indptr[row + 1]):
            entry = np.uint64(at - indptr[row]) << np.uint64(48) | np.uint64(hashes[at]) << np.uint64(16) | counts[at]
            digests[row] += _scramble(_scramble(entry))
    return digests


@inlined
def most_bytes(starts: Array, ends: Array, terms: int, all_ascii: bool) -> int:
    """No less than `pack` would need."""
    characters = 0
    for term in range(terms):
        characters += int64(ends[term]) - int64(starts[term])
    return (characters * (12 if all_ascii else 26) + terms * 21) // 8 + 1


@kernel
def pack(
    characters: Array, starts: Array, ends: Array, counts: Array, limit: int, out: Array, at: int
) -> tuple[int, int]:
    """Write one bag at `out[at:]`, stopping before the term that would take it past `limit` bytes.

    Returns how many terms were written and where the bag ends. `out` needs room for one term and 8 bytes past the
    limit, and `characters` for `LETTERS_AT_ONCE` past any term.
    """
    limit += at
    pending = held = block = 0
    written = 0
    for term in range(len(counts)):
        before = at, pending, held
        i, end = int64(starts[term]), int64(ends[term])
        while i < end:
            character = int64(characters[np.uint64(i)])
            if 97 <= character <= 122:
                code, others = 0, 1 << min(end - i, LETTERS_AT_ONCE)
                for ahead in range(LETTERS_AT_ONCE):
                    letter = np.uint32(characters[np.uint64(i + ahead)] - np.uint32(97))
                    code |= int64(letter & 31) << 5 * (LETTERS_AT_ONCE - 1 - ahead)
                    others |= int64(letter >= 26) << ahead
                taken = trailing_zeros(others)
                code, width = code >> 5 * (LETTERS_AT_ONCE - taken), 5 * taken
            else:
                if character >> 7 == block:
                    code, width = _SAME_BLOCK << 7 | character & 127, 12
                elif character < 0x10000:
                    code, width = _BASIC_PLANE << 16 | character, 21
                else:
                    code, width = _ANY_PLANE << 21 | character, 26
                block, taken = character >> 7, 1
            at, pending, held = _write(out, at, pending << width | code, held + width)
            i += taken
        count = int64(counts[term])
        ending = np.uint64(min(count, 10))
        code, width = _ENDINGS[ending, 0] | count * (count >= 10), _ENDINGS[ending, 1]
        at, pending, held = _write(out, at, pending << width | code, held + width)
        if at + (held > 0) > limit:
            at, pending, held = before
            break
        written += 1
    out[at] = pending << 8 - held
    return written, at + (held > 0)


@inlined
def _write(out: Array, at: int, pending: int, held: int) -> tuple[int, int, int]:
    """Write the low `held` bits. It is always eight bytes, of which the whole ones count: no branch to mispredict."""
    top = pending << 64 - held
    for byte in range(8):
        out[np.uint64(at + byte)] = top >> 56 - 8 * byte
    return at + (held >> 3), pending, held & 7


@inlined
def _peek(data: Array, bit: int) -> np.uint64:
    """The 57 or more bits from there on, at the top of a word."""
    word = 0
    for byte in range(8):
        word = word << 8 | int64(data[np.uint64((bit >> 3) + byte)])
    return np.uint64(word << (bit & 7))


@kernel
def _unpack(data: Array, offsets: Array, wanted: Array) -> tuple[Array, Array, Array, Array]:
    """Hashes and counts of all terms, and the NUL-terminated spelling of the wanted ones.

    The bytes may be any. A symbol takes five bits or more, and gives at most one term and one character.
    """
    most = len(data) * 8 // 5 + 1
    indptr = np.zeros(len(offsets), np.int64)
    hashes, counts = np.empty(most, np.uint32), np.empty(most, np.uint16)
    spelling = np.empty(most if len(wanted) else 0, np.uint32)
    found = spelt = 0
    for row in range(len(offsets) - 1):
        at, end = 8 * offsets[row], 8 * offsets[row + 1]
        state, term_start, block = HASH_SEED, spelt, 0
        while at + 5 <= end:
            word, is_wanted = _peek(data, at), found < len(wanted) and wanted[found]
            one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
            past_z = word & word << one & (word << two | word << three) & _FIRST_BITS
            letters = min(leading_zeros(past_z) // 5, LETTERS_AT_ONCE)
            if at + 5 * letters + 5 > end:
                break
            if letters:
                for i in range(LETTERS_AT_ONCE):
                    state = hash_step(state, (int64(word) >> 59 - 5 * i & 31) + 97 & _FIRST_FEW[np.uint64(letters), i])
                state *= UNDO_STEPS[np.uint64(LETTERS_AT_ONCE - letters)]
                for i in range(letters if is_wanted else 0):
                    spelling[spelt] = (int64(word) >> 59 - 5 * i & 31) + 97
                    spelt += 1
                at += 5 * letters
                if not past_z:
                    continue
                word = _peek(data, at)
            symbol = int64(word) >> 59 & 31
            width = int64(_PAYLOAD_BITS[np.uint64(symbol - _END_ONCE)])
            at += 5 + width
            if at > end:
                break
            payload = int64(word) >> 59 - width & (1 << width) - 1
            if symbol <= _END_MANY:
                hashes[np.uint64(found)], state = hash_end(state), HASH_SEED
                counts[np.uint64(found)] = payload + (symbol == _END_ONCE) + 2 * (symbol == _END_FEW)
                found += 1
                if is_wanted:
                    spelling[spelt] = 0
                    term_start = spelt = spelt + 1
            else:
                character = block << 7 | payload if symbol == _SAME_BLOCK else payload
                block = character >> 7
                if character <= 32 or character >> 11 == 0xD800 >> 11 or character > 0x10FFFF:  # only by damage
                    character = _REPLACEMENT
                state = hash_step(state, character)
                if is_wanted:
                    spelling[spelt] = character
                    spelt += 1
        spelt = term_start  # the padding of the last byte can look like a letter
        indptr[row + 1] = found
    return indptr, hashes[:found].copy(), counts[:found].copy(), spelling[:spelt]
