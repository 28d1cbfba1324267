"""A bag as bytes, and back. docs/reference/storage.md has the format."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from dbn.kernels.compiled import Array, allocation_free, inlined, int64, kernel, leading_zeros, trailing_zeros
from dbn.kernels.simd import load
from dbn.text.hashing import HASH_SEED, UNDO_STEPS, exact_step, folded_step, hash_end, hash_step
from dbn.text.steps import ends_of, step

MAX_COUNT = 0xFFFF
_LETTERS_AT_ONCE = 11  # as many symbols as fit a word, beside a byte that is not yet full
READ_AT_ONCE = 16  # characters
READ_AHEAD = 8  # bytes

# Five-bit symbols after the 26 letters.
_END_ONCE, _END_FEW, _END_MANY, _SAME_BLOCK, _BASIC_PLANE, _ANY_PLANE = range(26, 32)
_PAYLOAD_BITS = np.array([0, 3, 16, 7, 16, 21], np.uint8)
_BLOCK_BITS = 21 - 7
_SPACE, _REPLACEMENT = 0x20, 0xFFFD
_FIRST_FEW = 255 * np.tri(_LETTERS_AT_ONCE + 1, _LETTERS_AT_ONCE, -1, np.uint8)
_FIRST_BITS = np.uint64(sum(1 << 63 - 5 * symbol for symbol in range(_LETTERS_AT_ONCE)))  # of each symbol in a word
# The bits that end a term, and how many they are, by its count. The last is for 10 or more, and lacks the count.
_ENDINGS = np.array([(0, 0), (_END_ONCE, 5), *((_END_FEW << 3 | n, 8) for n in range(8)), (_END_MANY << 16, 21)])


@inlined
def most_bytes(characters: int, terms: int) -> int:
    """What `pack` may touch: 26 bits a character, 21 a term and for the header, and a word past the end."""
    return (26 * characters + 21 * (terms + 1)) // 8 + 9


@allocation_free
def pack(characters: Array, spans: Array, counts: Array, terms: int, titled: int, out: Array, at: int) -> int:
    """Write at `out[at:]` a bag of the first `terms`, of which the first `titled` are its title's. Returns its end.

    `out` needs room for `most_bytes`, and `characters` for `READ_AT_ONCE` past any term.
    """
    if not terms:
        return at
    # The header is an empty term, which version 1 never has.
    at, pending, held = _end_term(out, at, 0, 0, min(titled + 1, MAX_COUNT))
    block = 0
    for term in range(np.uint64(terms)):
        i, end = ends_of(spans[term])
        while i < end:
            character = int64(characters[np.uint64(i)])
            if 97 <= character <= 122:
                code, taken = _five_bits_each(characters, i, end)
                width = 5 * taken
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
        at, pending, held = _end_term(out, at, pending, held, int64(counts[term]))
    return at + (held > 0)


@step
def _five_bits_each(characters: Array, at: int, end: int) -> tuple[int, int]:
    """The symbols of the letters from `at` on, and how many they are."""
    lanes = load(characters, at, READ_AT_ONCE)
    others = _not_letters(lanes) | np.uint64(1 << min(end - at, _LETTERS_AT_ONCE))
    taken = trailing_zeros(others)
    return _symbols(lanes) >> 5 * (_LETTERS_AT_ONCE - taken), taken


@intrinsic
def _not_letters(typing_context: Any, lanes: Any) -> Any:
    """A bit for each lane that is not from a to z, the first of them lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        each = args[0].type
        others = builder.icmp_unsigned(">=", builder.sub(args[0], each([97] * each.count)), each([26] * each.count))
        return builder.zext(builder.bitcast(others, ir.IntType(each.count)), ir.IntType(64))

    return numba.uint64(lanes), emit


@intrinsic
def _symbols(typing_context: Any, lanes: Any) -> Any:
    """The five-bit symbols of the first `_LETTERS_AT_ONCE` lanes, the first of them highest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.VectorType(ir.IntType(64), READ_AT_ONCE)
        unused = [0] * (READ_AT_ONCE - _LETTERS_AT_ONCE)
        numbers = builder.sub(builder.zext(args[0], wide), wide([97] * READ_AT_ONCE))
        symbols = builder.and_(numbers, wide([31] * _LETTERS_AT_ONCE + unused))
        shifted = builder.shl(symbols, wide([*range(5 * _LETTERS_AT_ONCE - 5, -1, -5), *unused]))
        name, kind = f"llvm.vector.reduce.or.v{READ_AT_ONCE}i64", ir.FunctionType(ir.IntType(64), [wide])
        return builder.call(builder.module.declare_intrinsic(name, fnty=kind), [shifted])

    return numba.int64(lanes), emit


@inlined
def _end_term(out: Array, at: int, pending: int, held: int, count: int) -> tuple[int, int, int]:
    ending = np.uint64(min(count, 10))
    code, width = _ENDINGS[ending, 0] | count * (count >= 10), _ENDINGS[ending, 1]
    return _write(out, at, pending << width | code, held + width)


@inlined
def _write(out: Array, at: int, pending: int, held: int) -> tuple[int, int, int]:
    """Write the low `held` bits. It is always eight bytes, of which the whole ones count: no branch to mispredict."""
    top = pending << 64 - held
    for byte in range(8):
        out[np.uint64(at + byte)] = top >> 56 - 8 * byte
    return at + (held >> 3), pending, held & 7


@kernel
def unpack(data: Array, offsets: Array) -> tuple[Array, Array, Array, Array, Array, Array]:
    """The fields of `Terms`, and each term's place for `spell`: its first bit, and below that the block before it.

    The bytes may be any, with `READ_AHEAD` more after the last bag. A term takes five bits or more.
    """
    most = len(data) * 8 // 5
    indptr, counts, titled = np.zeros(len(offsets), np.int64), np.empty(most, np.uint16), np.empty(most, np.bool_)
    hashes, exact, found = np.empty(most, np.uint32), np.empty(most, np.uint32), 0
    places = np.empty(most, np.int64)
    for row in range(len(offsets) - 1):
        (at, in_title), end = _header(data, 8 * offsets[row]), 8 * offsets[row + 1]
        state, folded, block, place = HASH_SEED, HASH_SEED, 0, at << _BLOCK_BITS
        while at < end:
            word, letters = _letters(data, at)
            if letters:
                accented, state = folded != state, _hash_letters(state, word, letters)
                folded = _hash_letters(folded, word, letters) if accented else state
                at += 5 * letters
                if letters == _LETTERS_AT_ONCE or at >= end:
                    continue
            at, symbol, payload = _symbol(data, at)
            if at > end:
                break
            if symbol <= _END_MANY:
                own = np.uint64(found)
                hashes[own], exact[own], counts[own] = hash_end(folded), hash_end(state), _count(symbol, payload)
                places[own], place = place, at << _BLOCK_BITS | block
                state, folded, found = HASH_SEED, HASH_SEED, found + 1
            else:
                character, block = _character(symbol, payload, block)
                state, folded = exact_step(state, character), folded_step(folded, character)
        for term in range(found - indptr[row]):
            titled[np.uint64(indptr[row] + term)] = term < in_title
        indptr[row + 1] = found
    hashes, exact, places = hashes[:found].copy(), exact[:found].copy(), places[:found].copy()
    return indptr, hashes, counts[:found].copy(), exact, titled[:found].copy(), places


@kernel
def spell(data: Array, places: Array) -> Array:
    """The terms at these places from `unpack`, none of them twice, each followed by a space.

    It reads only whole terms, as `unpack` did. A symbol takes five bits or more, and gives one character.
    """
    spelling, spelt = np.empty(len(data) * 8 // 5, np.uint32), 0
    for place in places:
        at, block, character = place >> _BLOCK_BITS, place & (1 << _BLOCK_BITS) - 1, 0
        while character != _SPACE:
            word, letters = _letters(data, at)
            for i in range(letters):
                spelling[spelt + i] = (word >> 59 - 5 * i & 31) + 97
            at, spelt = at + 5 * letters, spelt + letters
            if letters < _LETTERS_AT_ONCE:
                at, symbol, payload = _symbol(data, at)
                character, block = _character(symbol, payload, block) if symbol > _END_MANY else (_SPACE, 0)
                spelling[spelt] = character
                spelt += 1
    return spelling[:spelt]


@inlined
def _peek(data: Array, bit: int) -> int:
    """The 57 or more bits from there on, at the top of a word."""
    word = 0
    for byte in range(8):
        word = word << 8 | int64(data[np.uint64((bit >> 3) + byte)])
    return word << (bit & 7)


@inlined
def _header(data: Array, at: int) -> tuple[int, int]:
    """Where the terms start, and how many are the title's."""
    if not _END_ONCE <= _peek(data, at) >> 59 & 31 <= _END_MANY:
        return at, 0
    at, symbol, payload = _symbol(data, at)
    return at, max(_count(symbol, payload) - 1, 0)


@inlined
def _letters(data: Array, at: int) -> tuple[int, int]:
    """The next symbols, and how many of them are letters before one is not."""
    word, one, two, three = np.uint64(_peek(data, at)), np.uint64(1), np.uint64(2), np.uint64(3)
    past_z = word & word << one & (word << two | word << three) & _FIRST_BITS
    return int64(word), min(leading_zeros(past_z) // 5, _LETTERS_AT_ONCE)


@inlined
def _hash_letters(state: np.uint64, word: int, letters: int) -> np.uint64:
    for i in range(_LETTERS_AT_ONCE):
        state = hash_step(state, (word >> 59 - 5 * i & 31) + 97 & _FIRST_FEW[np.uint64(letters), i])
    return state * UNDO_STEPS[np.uint64(_LETTERS_AT_ONCE - letters)]


@inlined
def _symbol(data: Array, at: int) -> tuple[int, int, int]:
    """Where a symbol that is no letter ends, the symbol, and its payload."""
    word = _peek(data, at)
    symbol = word >> 59 & 31
    width = int64(_PAYLOAD_BITS[np.uint64(symbol - _END_ONCE)])
    return at + 5 + width, symbol, word >> 59 - width & (1 << width) - 1


@inlined
def _count(symbol: int, payload: int) -> int:
    return payload + (symbol == _END_ONCE) + 2 * (symbol == _END_FEW)


@inlined
def _character(symbol: int, payload: int, block: int) -> tuple[int, int]:
    """The character and its block."""
    character = block << 7 | payload if symbol == _SAME_BLOCK else payload
    damaged = character <= _SPACE or character >> 11 == 0xD800 >> 11 or character > 0x10FFFF
    return _REPLACEMENT if damaged else character, character >> 7
