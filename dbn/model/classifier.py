"""Predicts a document's category, says how sure that is, and names the words behind it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dbn.errors import ModelError
from dbn.kernels.compiled import Array, arithmetic
from dbn.model.layers import NARROWEST, row_sums, word_inputs
from dbn.model.lexicon import MAX_WORDS, Lexicon, Weighted
from dbn.model.tensors import read, read_strings, to_json

# A bag lists its terms in order of first use, and a title and opening say most about the category.
_LEAD = (1 + 1.2 * np.exp(-np.arange(256) / 25)).astype(np.float32)
_REPEATS = np.sqrt(1 + np.log(np.arange(256).clip(1))).astype(np.float32)  # by a term's count
_OWN_COLUMNS = np.arange(MAX_WORDS, dtype=np.int32)
_GROUP = 128  # documents scored together, so that their inputs stay in the cache


def inputs(weighted: Weighted, emphasis: Array) -> tuple[Array, Array, Array]:
    """Sparse rows of unit length: indptr, positions in the lexicon, and values."""
    own = slice(weighted.indptr[0], weighted.indptr[-1])
    indptr, repeats = weighted.indptr - own.start, _REPEATS.take(weighted.counts[own], mode="clip")
    emphasis = emphasis[:MAX_WORDS]
    return word_inputs(indptr, weighted.positions[own], repeats, _OWN_COLUMNS[: len(emphasis)], emphasis, _LEAD, 1.0)


def padded(width: int) -> int:
    return width + -width % NARROWEST


class Scorer(NamedTuple):
    """A row a word, for the start of the lexicon: its weights into the hidden units, then straight into the scores."""

    emphasis: NDArray[np.float32]  # how well a word tells categories apart, in place of IDF; zero if it is not known
    rows: NDArray[np.int8]  # to be multiplied by `scales`; padded with zeros, as `bias` is
    scales: NDArray[np.float32]
    bias: NDArray[np.float32]
    top: NDArray[np.float32]  # hidden units by categories

    def rank(self, weighted: Weighted) -> tuple[Array, Array]:
        """Each document's best category, or -1, and the evidence for it: its score and its lead over the next."""
        count = len(weighted.indptr) - 1
        best, evidence = np.empty(count, np.int32), np.empty((count, 2), np.float32)
        for start in range(0, count, _GROUP):
            documents = inputs(weighted._replace(indptr=weighted.indptr[start : start + _GROUP + 1]), self.emphasis)
            group = slice(start, start + _GROUP)
            _rank(*self._forward(documents), self.top, best[group], evidence[group])
            best[group][np.diff(documents[0]) == 0] = -1
        return best, evidence

    def strongest(self, weighted: Weighted, category: int, count: int) -> Array:
        """The positions of the words that most lift a category above the average one: input times gradient."""
        indptr, positions, values = documents = inputs(weighted, self.emphasis)
        hidden, _ = self._forward(documents)
        of_scores = (np.arange(self.top.shape[1]) == category) - np.float32(1 / self.top.shape[1])
        of_hidden = np.repeat((1 - hidden**2) * (self.top @ of_scores), np.diff(indptr), axis=0)
        to_hidden, to_scores = self._split(self.rows[positions])
        gradient = (np.einsum("ij,ij->i", to_hidden, of_hidden) + to_scores @ of_scores) * self.scales[positions]
        words, uses = np.unique(positions, return_inverse=True)
        pulls = np.bincount(uses, values * gradient)
        order = np.argsort(-pulls, kind="stable")[:count]
        return words[order[pulls[order] > 0]]

    def _forward(self, documents: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        """The hidden units, and the direct path's part of the scores."""
        to_hidden, direct = self._split(row_sums(*documents, self.rows, self.scales, self.bias))
        return np.tanh(to_hidden), direct.copy()

    def _split(self, rows: Array) -> tuple[Array, Array]:
        units, categories = self.top.shape
        return rows[:, :units], rows[:, units : units + categories]


def confidence(evidence: Array, calibration: Array) -> Array:
    """A logistic curve over the evidence of `Scorer.rank`."""
    return 0.5 + 0.5 * np.tanh(((evidence * calibration[:2]).sum(1) + calibration[2]) / 2)


@dataclass(frozen=True, eq=False)
class Classifier:
    """Immutable, and safe to share between threads. Whatever it is given must be weighted by its `lexicon`."""

    lexicon: Lexicon
    scorer: Scorer
    calibration: NDArray[np.float32]
    labels: list[str]
    words: list[list[str]]  # for each label, the most telling first
    accuracy: float  # on labelled documents that were held out

    def predict(self, weighted: Weighted) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Indices into `labels`, and the chance that each is right. -1 and 0 for a document with no known word."""
        best, evidence = self.scorer.rank(weighted)
        return best, confidence(evidence, self.calibration) * (best >= 0)

    def reasons(self, weighted: Weighted, row: int, count: int) -> list[str]:
        """Up to `count` words of one document that drove its prediction, the strongest first."""
        document = weighted._replace(indptr=weighted.indptr[[row, row + 1]])
        category = self.scorer.rank(document)[0][0]
        return [self.lexicon.words[position] for position in self.scorer.strongest(document, category, count)]

    def tensors(self) -> dict[str, Array]:
        return self.scorer._asdict() | {
            "calibration": self.calibration,
            "labels": to_json(self.labels),
            "words": to_json(self.words),
            "accuracy": np.array([self.accuracy]),
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array], lexicon: Lexicon) -> Self:
        """Raises ModelError unless the tensors are a whole classifier that fits the lexicon."""
        labels = read_strings(tensors, "labels", 1)
        top = read(tensors, "top", np.float32, None, len(labels))
        rows = read(tensors, "rows", np.int8, None, padded(sum(top.shape)))
        if len(labels) < 2:
            raise ModelError("the classifier has one category, and needs two or more")
        if len(rows) > len(lexicon):
            raise ModelError(f"the classifier reads {len(rows)} words, and the model has {len(lexicon)}")
        emphasis, scales = (read(tensors, name, np.float32, len(rows)) for name in ("emphasis", "scales"))
        return cls(
            lexicon,
            Scorer(emphasis, rows, scales, read(tensors, "bias", np.float32, rows.shape[1]), top),
            read(tensors, "calibration", np.float32, 3),
            labels,
            read_strings(tensors, "words", 2, len(labels)),
            float(read(tensors, "accuracy", np.float64, 1)[0]),
        )


@arithmetic
def _rank(hidden: Array, direct: Array, top: Array, best: Array, evidence: Array) -> None:
    """All but `top` have a row for each document. `top` is hidden units by the columns of `direct`, two or more."""
    for row in range(len(best)):
        scores = direct[row]
        for unit in range(len(top)):
            value = hidden[row, unit]
            for j in range(len(scores)):
                scores[j] += value * top[unit, j]
        best[row] = scores.argmax()
        highest, scores[best[row]] = scores[best[row]], -np.inf
        evidence[row, 0], evidence[row, 1] = highest, highest - scores.max()
