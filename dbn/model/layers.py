"""The arithmetic of a forward pass. A document's sums are taken in one order, whatever batch it came in."""

from typing import NamedTuple, Self

import numpy as np

from dbn.kernels.compiled import Array, arithmetic, inlined, int64, prefetch
from dbn.kernels.simd import REGISTER, add_pair_products, add_scaled, load, store

NARROWEST = 16  # `row_sums` needs a multiple of this many columns
WIDTH_STEP = 64  # a dense layer's inputs and outputs are padded to a multiple of this

_ROWS_AHEAD = 16
_WIDE_SUM = 256 if REGISTER == 16 else 64
_TILE = (4 if REGISTER == 16 else 2) * REGISTER  # outputs that stay in registers, for four documents at a time
_TILE_PAIRS = 2 * _TILE
_LEVELS = 1 << 13  # an activation is an int16: its distance from a half, in this many steps to 1


class Dense(NamedTuple):
    """A layer in 16-bit integers, which is four times as fast as float32 and within about 1/1000 of it."""

    tiles: Array  # by tile, pair of inputs, output and input
    scales: Array
    bias: Array

    @classmethod
    def of(cls, weight: Array, bias: Array) -> Self:
        weight, bias = padded(weight, 0, 1).astype(np.float64), padded(bias, 0)
        # As fine as an int16 can hold, so long as no input can take a sum past an int32.
        largest_sum = 2**32 // _LEVELS - len(weight)
        steps = np.maximum(np.abs(weight).max(0) / 32767, np.abs(weight).sum(0) / largest_sum).clip(1e-30)
        tiles = np.rint(weight / steps).astype(np.int16).reshape(len(weight) // 2, 2, -1, _TILE).transpose(2, 0, 3, 1)
        return cls(padded(tiles), (steps / _LEVELS).astype(np.float32), (bias + weight.sum(0) / 2).astype(np.float32))

    def sums(self, activations: Array) -> Array:
        """From what `activate` gave, and with as many rows."""
        return _dense_sums(activations, *self)


def padded(array: Array, *axes: int) -> Array:
    """A copy that starts on a cache line, with those axes padded by zeros to a multiple of `WIDTH_STEP`."""
    shape = [size + -size % WIDTH_STEP * (axis in axes) for axis, size in enumerate(array.shape)]
    size = int(np.prod(shape)) * array.itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    copy = memory[start : start + size].view(array.dtype).reshape(shape)
    copy[tuple(map(slice, array.shape))] = array
    return copy


@arithmetic
def word_inputs(
    indptr: Array, positions: Array, weights: Array, column_of: Array, emphasis: Array, lead: Array, length: float
) -> tuple[Array, Array, Array]:
    """What `row_sums` reads: indptr, columns and values, each row scaled to `length` unless that is zero.

    A term counts if its position has a column and an emphasis; those two are equally long. No more comes out than goes
    in. `lead` has a factor for each place in a row, and its last serves all later ones.
    """
    ends, found, words = np.zeros(len(indptr), np.int64), 0, len(emphasis)
    columns, values = np.empty(indptr[-1] - indptr[0], np.int32), np.empty(indptr[-1] - indptr[0], np.float32)
    for row in range(len(indptr) - 1 if words else 0):
        start, squares = indptr[row], 0.0
        for at in range(np.uint64(start), np.uint64(indptr[row + 1])):
            # Every term is written, and only an input moves the end on: which it is would be a toss-up for a branch.
            position = np.uint64(min(max(positions[at], 0), words - 1))
            value = weights[at] * emphasis[position] * lead[np.uint64(min(int64(at) - start, len(lead) - 1))]
            columns[np.uint64(found)], values[np.uint64(found)] = column_of[position], value
            found += (positions[at] == int64(position)) & (column_of[position] >= 0) & (value > 0)
        for at in range(np.uint64(ends[row]), np.uint64(found)):
            squares += values[at] * values[at]
        if squares > 0 and length:
            factor = np.float32(length / np.sqrt(squares))
            for at in range(np.uint64(ends[row]), np.uint64(found)):
                values[at] *= factor
        ends[row + 1] = found
    return ends, columns[:found], values[:found]


@arithmetic
def row_sums(indptr: Array, columns: Array, values: Array, rows: Array, scales: Array, bias: Array) -> Array:
    """Sparse documents times int8 rows that have a scale each, plus the bias.

    Each of `columns` is one of the rows, which are as wide as the bias: a multiple of `NARROWEST`.
    """
    width = len(bias)
    sums = np.empty((len(indptr) - 1, width), np.float32)
    for document in range(len(sums)):
        own, first = (indptr[document], indptr[document + 1], document * width), 0
        while first + _WIDE_SUM <= width:
            first += _sum_columns(own, columns, values, rows, scales, bias, sums, first, _WIDE_SUM)
        while first + 64 <= width:
            first += _sum_columns(own, columns, values, rows, scales, bias, sums, first, 64)
        while first < width:
            first += _sum_columns(own, columns, values, rows, scales, bias, sums, first, NARROWEST)
    return sums


@inlined
def _sum_columns(
    own: tuple[int, int, int],
    columns: Array,
    values: Array,
    rows: Array,
    scales: Array,
    bias: Array,
    sums: Array,
    first: int,
    count: int,
) -> int:
    totals = load(bias, first, count)
    for at in range(np.uint64(own[0]), np.uint64(own[1])):
        coming = columns[min(at + np.uint64(_ROWS_AHEAD), np.uint64(len(columns) - 1))]
        for line in range(0, count, 64):
            prefetch(rows, coming * len(bias) + first + line)
        row = np.uint32(columns[at])
        totals = add_scaled(totals, load(rows, row * len(bias) + first, count), values[at] * scales[row])
    store(sums, own[2] + first, totals)
    return count


@arithmetic
def _dense_sums(activations: Array, tiles: Array, scales: Array, bias: Array) -> Array:
    """Inputs and outputs are multiples of `WIDTH_STEP`, and the tiles have every pair."""
    (documents, inputs), width = activations.shape, len(bias)
    sums, zeros = np.empty((documents, width), np.float32), np.zeros(_TILE, np.int32)
    for first in range(0, width, _TILE):
        biases, factors = load(bias, first, _TILE), load(scales, first, _TILE)
        for document in range(0, documents - 3, 4):
            a = b = c = d = load(zeros, 0, _TILE)
            for i in range(0, inputs, 2):
                pairs, at = load(tiles, first * inputs + i * _TILE, _TILE_PAIRS), document * inputs + i
                a = add_pair_products(a, pairs, load(activations, at, 2))
                b = add_pair_products(b, pairs, load(activations, at + inputs, 2))
                c = add_pair_products(c, pairs, load(activations, at + 2 * inputs, 2))
                d = add_pair_products(d, pairs, load(activations, at + 3 * inputs, 2))
            for row, totals in enumerate((a, b, c, d), document):
                store(sums, row * width + first, add_scaled(biases, totals, factors))
        for document in range(documents - documents % 4, documents):
            a = load(zeros, 0, _TILE)
            for i in range(0, inputs, 2):
                pairs = load(tiles, first * inputs + i * _TILE, _TILE_PAIRS)
                a = add_pair_products(a, pairs, load(activations, document * inputs + i, 2))
            store(sums, document * width + first, add_scaled(biases, a, factors))
    return sums


@arithmetic
def activate(sums: Array) -> Array:
    """The sigmoid, as a dense layer reads it."""
    levels = np.empty(sums.shape, np.int16)
    source, target, one = sums.reshape(-1), levels.reshape(-1), np.float32(1)
    for i in range(len(source)):
        # exp(-x) is a short series for exp(-x / 32), squared five times: unlike libm, that vectorises.
        t = min(max(source[i], np.float32(-16)), np.float32(16)) * np.float32(-1 / 32)
        e = one + t * np.float32(1 / 5)
        e = one + t * np.float32(1 / 4) * e
        e = one + t * np.float32(1 / 3) * e
        e = one + t * np.float32(1 / 2) * e
        e = one + t * e
        for _ in range(5):
            e *= e
        target[i] = np.int32(np.float32(_LEVELS) / (one + e) + np.float32(0.5)) - _LEVELS // 2
    return levels
