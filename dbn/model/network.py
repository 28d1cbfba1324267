"""The trained network and its forward pass. Training has the same pass in torch; a test ties the two."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbn.kernels.compiled import Array, arithmetic
from dbn.model.layers import Dense, activate, padded, row_sums, word_inputs
from dbn.model.lexicon import Weighted

# The length that a document's weighted terms are scaled to: enough to move a sigmoid off its middle.
INPUT_LENGTH = 8.0
# A bag lists its terms in order of first use, and a title or an opening says most about the topic.
_LEAD = (1 + np.exp(-np.arange(256) / 25)).astype(np.float32)

_GROUP = 256  # documents that go through the layers together, so that memory does not grow with the batch


class Codes(NamedTuple):
    """A row a document. One with no word of the vocabulary is not `known`, and its codes are zero."""

    vectors: NDArray[np.float32]  # of unit length
    bits: NDArray[np.uint8]  # packed, most significant bit first
    known: NDArray[np.bool_]

    def signs(self) -> Array:
        """The bits as -1 and 1, whose dot product ranks as Hamming distance does. Zeros where not `known`."""
        return (np.unpackbits(self.bits, axis=1).astype(np.float32) * 2 - 1) * self.known[:, None]


class Layer(NamedTuple):
    weight: NDArray[np.float32]  # inputs by outputs
    bias: NDArray[np.float32]


class Vocabulary(NamedTuple):
    """How the words of a lexicon enter the network. Both arrays go by position in the lexicon."""

    columns: NDArray[np.int32]  # the word's input, or -1
    emphasis: NDArray[np.float32]  # multiplies the word's TF-IDF weight
    raw_counts: bool  # the input is the counts themselves, as in the published recipe

    def inputs(self, weighted: Weighted) -> tuple[Array, Array, Array]:
        """The network's input as sparse rows: indptr, columns and values."""
        indptr, positions = weighted.indptr, weighted.positions
        if self.raw_counts:
            counts, ones = weighted.counts.astype(np.float32), np.ones_like(self.emphasis)
            return word_inputs(indptr, positions, counts, self.columns, ones, np.ones(1, np.float32), 0.0)
        return word_inputs(indptr, positions, weighted.weights, self.columns, self.emphasis, _LEAD, INPUT_LENGTH)


@dataclass(frozen=True, eq=False)
class Network:
    """One hidden layer over the words, and two towers on it. All layers are sigmoid but each tower's last."""

    vocabulary: Vocabulary
    rows: NDArray[np.int8]  # the first layer, a row an input, to be multiplied by `scales`
    scales: NDArray[np.float32]
    bias: NDArray[np.float32]
    vector_tower: tuple[Layer, ...]
    bits_tower: tuple[Layer, ...]

    @property
    def dimensions(self) -> int:
        return len(self.vector_tower[-1].bias)

    @property
    def bits(self) -> int:
        return len(self.bits_tower[-1].bias)

    def encode(self, weighted: Weighted) -> Codes:
        indptr, columns, values = self.vocabulary.inputs(weighted)
        if len(indptr) <= _GROUP + 1:
            return self._encode_group(indptr, columns, values)
        starts = range(0, len(indptr) - 1, _GROUP)
        groups = [self._encode_group(indptr[start : start + _GROUP + 1], columns, values) for start in starts]
        return Codes(*map(np.concatenate, zip(*groups, strict=True)))

    def _encode_group(self, indptr: Array, columns: Array, values: Array) -> Codes:
        hidden, (vector_tower, bits_tower) = (
            activate(row_sums(indptr, columns, values, *self._padded_first)),
            self._towers,
        )
        tops = _climb(hidden, vector_tower), _climb(hidden, bits_tower)
        return Codes(*_finish(*tops, indptr, self.dimensions, self.bits))

    @cached_property
    def _padded_first(self) -> tuple[Array, Array, Array]:
        return padded(self.rows, 1), self.scales, padded(self.bias, 0)

    @cached_property
    def _towers(self) -> list[list[Dense]]:
        return [[Dense.of(*layer) for layer in tower] for tower in (self.vector_tower, self.bits_tower)]


def quantize(weight: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Rows of bytes with a scale each: a quarter of the memory that encoding has to read."""
    scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / np.float32(127)
    return np.rint(weight / scales[:, None]).astype(np.int8), scales


def _climb(activations: Array, tower: list[Dense]) -> Array:
    for layer in tower[:-1]:
        activations = activate(layer.sums(activations))
    return tower[-1].sums(activations)


@arithmetic
def _finish(
    vector_tops: Array, bit_tops: Array, indptr: Array, dimensions: int, width: int
) -> tuple[Array, Array, Array]:
    """The fields of `Codes`. The tops have the rows of `indptr`, and are at least `dimensions` and `width` wide."""
    known = indptr[1:] > indptr[:-1]
    vectors, bits = np.zeros((len(known), dimensions), np.float32), np.zeros((len(known), width // 8), np.uint8)
    for row in range(len(known)):
        if not known[row]:
            continue
        squares = 1e-30
        for j in range(vectors.shape[1]):
            squares += np.float64(vector_tops[row, j]) ** 2
        for j in range(vectors.shape[1]):
            vectors[row, j] = vector_tops[row, j] / np.sqrt(squares)
        for j in range(bits.shape[1]):
            byte = 0
            for bit in range(8):
                byte = byte << 1 | (bit_tops[row, 8 * j + bit] > 0)
            bits[row, j] = byte
    return vectors, bits, known
