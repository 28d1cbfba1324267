"""Topics: regions of code space, each with its words. A document's share of each follows from its codes alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dbn.errors import ModelError
from dbn.kernels.compiled import Array
from dbn.model.network import Codes
from dbn.model.tensors import read, read_strings, to_json

_VECTOR_SHARE = 1 / 3  # of a cosine between two places; the rest is the bits'
_LEAST_TEMPERATURE = 1e-6
_NAME_WORDS = 3
_GROUP = 4096  # documents at a time, so that their unpacked bits stay in the cache


def places(codes: Codes) -> NDArray[np.float32]:
    """Both codes of each document side by side, as one unit vector."""
    signs = np.unpackbits(codes.bits, axis=1).astype(np.float32) - 0.5
    return np.hstack([codes.vectors * _VECTOR_SHARE**0.5, signs * (4 * (1 - _VECTOR_SHARE) / signs.shape[1]) ** 0.5])


@dataclass(frozen=True, eq=False)
class Topics:
    """The largest topic first. Immutable, and safe to share between threads. Codes must be of the same model."""

    centres: NDArray[np.float32]  # unit vectors among `places`, the centres of one topic next to each other
    starts: NDArray[np.int64]  # each topic's first centre
    temperature: float  # a centre whose cosine is lower by this much gets 1/e of the share
    words: list[list[str]]  # for each topic, the most telling first

    def __len__(self) -> int:
        return len(self.words)

    def name(self, topic: int) -> str:
        return " ".join(self.words[topic][:_NAME_WORDS])

    def distribution(self, codes: Codes) -> NDArray[np.float32]:
        """A row a document and a column a topic. Rows sum to 1, and are zero for a document that is not known."""
        shares = self._cosines(codes)
        shares -= shares.max(axis=1, keepdims=True)
        shares /= self.temperature
        np.exp(shares, out=shares)
        shares *= codes.known[:, None] / shares.sum(axis=1, keepdims=True)
        return shares

    def typicality(self, codes: Codes) -> NDArray[np.float32]:
        """How near each document is to the heart of its main topic, up to 1. Zero for one that is not known."""
        return self.nearest(codes)[1]

    def nearest(self, codes: Codes) -> tuple[Array, Array]:
        """Each document's main topic, or -1 if it is not known, and its typicality."""
        cosines = self._cosines(codes)
        return np.where(codes.known, cosines.argmax(axis=1), -1), cosines.max(axis=1).clip(0, 1) * codes.known

    def _cosines(self, codes: Codes) -> Array:
        """Of each document to the nearest centre of each topic."""
        width = codes.vectors.shape[1] + 8 * codes.bits.shape[1]
        if width != self.centres.shape[1]:
            raise ModelError(f"the topics are for codes of {self.centres.shape[1]} values, and these have {width}")
        cosines = np.empty((len(codes.known), len(self)), np.float32)
        for start in range(0, len(cosines), _GROUP):
            group = slice(start, start + _GROUP)
            to_centres = self.centres @ places(Codes(codes.vectors[group], codes.bits[group], codes.known[group])).T
            cosines[group] = np.maximum.reduceat(to_centres, self.starts).T
        return cosines

    def tensors(self) -> dict[str, Array]:
        return {
            "centres": self.centres,
            "starts": self.starts,
            "temperature": np.array([self.temperature]),
            "words": to_json(self.words),
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> Self:
        """Raises ModelError unless the tensors are a whole set of topics."""
        centres, starts = read(tensors, "centres", np.float32, None, None), read(tensors, "starts", np.int64, None)
        temperature = float(read(tensors, "temperature", np.float64, 1)[0])
        if starts[0] or starts.min() < 0 or np.diff(starts, append=len(centres)).min() < 1:
            raise ModelError(f"the {len(starts)} topics do not share out their {len(centres)} centres")
        if np.abs(centres).max() > 1.001:
            raise ModelError("the topics' centres are not unit vectors")
        if temperature < _LEAST_TEMPERATURE:
            raise ModelError(f"the topics' temperature is {temperature}, and must be above zero")
        return cls(centres, starts, temperature, read_strings(tensors, "words", 2, len(starts)))
