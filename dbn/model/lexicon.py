"""The words of a collection with their stems and document frequencies, and the term weights that follow from them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dbn.errors import ModelError
from dbn.kernels.compiled import Array, kernel
from dbn.kernels.table import get, new_table, put
from dbn.model.tensors import read, read_strings, to_json
from dbn.text import languages
from dbn.text.bags import MAX_COUNT, Bags, Terms
from dbn.text.frequencies import document_frequencies
from dbn.text.hashing import hash_words
from dbn.text.stemming import Forms

# A rarer word could give away a document that has since been deleted.
MIN_FREQUENCY = 3
MAX_WORDS = 200_000

_ASSUMED_FREQUENCY = 1.5
_SUBLINEAR = (1 + np.log(np.arange(MAX_COUNT + 1).clip(1))).astype(np.float32)


class Weighted(NamedTuple):
    """`Terms`, with each entry's position in the lexicon (-1 if absent) and its sublinear TF-IDF weight."""

    indptr: NDArray[np.int64]
    hashes: NDArray[np.uint32]
    counts: NDArray[np.uint16]
    exact: NDArray[np.uint32]
    titled: NDArray[np.bool_]
    positions: NDArray[np.int32]
    weights: NDArray[np.float32]

    def sums(self, values: Array) -> Array:
        """Each document's sum of a value that its terms have."""
        return np.diff(np.append(0, values.cumsum(dtype=np.float64))[self.indptr])


class Stems(NamedTuple):
    """For each entry of `Terms`. Entries with the same one of `Terms.hashes` have the same stem."""

    hashes: NDArray[np.uint32]
    positions: NDArray[np.int32]  # of the commonest word with this stem, or -1
    is_unknown: NDArray[np.bool_]  # the word is not in the lexicon
    unknown: list[str]  # the spelling of just those entries


class Lexicon:
    """Words, most frequent first. A word that is absent weighs as a very rare one, so new words still match.

    Thread-safe. Without `forms` and `stem_frequencies`, as in a model of analyzer 1, it estimates them when asked.
    """

    def __init__(
        self,
        words: Sequence[str],
        frequencies: Array,
        documents: int,
        forms: Forms | None = None,
        stem_frequencies: Array | None = None,
    ) -> None:
        self.words, self.frequencies, self.documents = list(words), np.asarray(frequencies, np.int32), documents
        if len(self.words) != len(self.frequencies):
            raise ModelError(f"the lexicon has {len(self.words)} words and {len(self.frequencies)} frequencies")
        self._idf = self._inverse(self.frequencies)
        self.idf = self._idf[:-1]
        self._slots = first_positions(hash_words(self.words))
        self._fitted = forms is not None and stem_frequencies is not None
        if forms is not None:
            self._forms = forms
        if stem_frequencies is not None:
            self.stem_frequencies = stem_frequencies

    @classmethod
    def fit(cls, bags: Bags) -> Self:
        """Copies of a document count once, and so do a word's spellings, of which it keeps the commonest."""
        bags = bags.take(np.sort(bags.distinct()))
        terms = bags.terms
        first_uses, frequencies = document_frequencies(terms.indptr, terms.hashes)
        common = min(MAX_WORDS, int((frequencies >= MIN_FREQUENCY).sum()))
        kept = np.lexsort((terms.hashes[first_uses], -frequencies))[:common]
        positions = _look_up(first_positions(terms.hashes[first_uses[kept]]), terms.hashes)
        words = _commonest_spellings(bags, positions, first_uses[kept])
        spoken = languages.detect(terms)
        of_entries = np.repeat(spoken.astype(np.uint8), np.diff(terms.indptr))
        names, guessed = languages.commonest_first(spoken)
        votes = {
            name: np.bincount(positions[of_entries == languages.NAMES.index(name)] + 1, minlength=common + 1)[1:]
            for name in names
        }
        forms = Forms.fit(words, votes, guessed)
        stems = cls(words, frequencies[kept], len(bags), forms).stems(bags).hashes
        first_stems, stem_frequencies = document_frequencies(terms.indptr, stems)
        own = _look_up(first_positions(stems[first_stems]), forms.stems)
        return cls(words, frequencies[kept], len(bags), forms, stem_frequencies[own])

    def __len__(self) -> int:
        return len(self.words)

    def find(self, words: Sequence[str]) -> NDArray[np.int32]:
        """Each word's position, whatever its accents, or -1."""
        return _look_up(self._slots, hash_words(words))

    def weigh(self, terms: Terms) -> Weighted:
        return Weighted(*terms, *_weigh(terms.hashes, terms.counts, self._slots, self._idf, _SUBLINEAR))

    def stems(self, bags: Bags) -> Stems:
        hashes, positions, is_unknown, unknown = _known_stems(bags.terms.hashes, self._slots, self._stems_of_words)
        if words := bags.spell(unknown) if len(unknown) else []:
            _fill_in(unknown, self._forms.of_unknown(words), self._stem_slots, hashes, positions)
        return Stems(hashes, positions, is_unknown, words)

    def find_stems(self, hashes: Array) -> NDArray[np.int32]:
        """The position of the commonest word with each of these stems, or -1."""
        return _look_up(self._stem_slots, hashes)

    @cached_property
    def stem_idf(self) -> NDArray[np.float32]:
        """By position, and last for -1."""
        return self._inverse(self.stem_frequencies)

    @cached_property
    def stem_frequencies(self) -> NDArray[np.int32]:
        """By position: how many documents have any form of the word."""
        groups = np.unique(self._forms.stems, return_inverse=True)[1]
        absent = np.bincount(groups, np.log1p(-(self.frequencies / (self.documents + 1)).clip(0, 0.999999)))
        estimate = np.rint(-np.expm1(absent) * (self.documents + 1))[groups]  # as if its forms were independent
        return estimate.clip(1, max(self.documents, 1)).astype(np.int32)

    def tensors(self) -> dict[str, Array]:
        tensors: dict[str, Array] = {
            "words": np.frombuffer("\n".join(self.words).encode(), np.uint8),
            "frequencies": self.frequencies,
            "documents": np.array([self.documents], np.int64),
        }
        if self._fitted:
            tensors |= {"languages": to_json(self._forms.languages), "word_languages": self._forms.word_languages}
            tensors |= {"stems": self._forms.stems, "stem_frequencies": self.stem_frequencies}
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> Self:
        words = read(tensors, "words", np.uint8, None).tobytes().decode(errors="replace").split("\n")
        documents = int(read(tensors, "documents", np.int64, 1)[0])

        def counted(name: str) -> Array:
            frequencies = read(tensors, name, np.int32, len(words))
            if not 0 < frequencies.min() <= frequencies.max() <= documents < 1 << 31:
                raise ModelError(f"the tensor {name} has counts that {documents} documents cannot give")
            return frequencies

        if "stems" not in tensors:
            return cls(words, counted("frequencies"), documents)
        names = read_strings(tensors, "languages", 1)
        if unknown := [name for name in names if name not in languages.LANGUAGES]:
            raise ModelError(f"the model is for {unknown[0]!r:.40}, which this release cannot stem")
        spoken, stems = (
            read(tensors, "word_languages", np.uint8, len(words)),
            read(tensors, "stems", np.uint32, len(words)),
        )
        return cls(words, counted("frequencies"), documents, Forms(names, spoken, stems), counted("stem_frequencies"))

    @cached_property
    def _forms(self) -> Forms:
        """With no documents to go by, all words are in the language whose markers are commonest."""
        counts = np.append(self.frequencies, 0)
        marked = {name: counts[self.find(each.markers.split())].sum() for name, each in languages.LANGUAGES.items()}
        name = max(marked, key=marked.__getitem__)
        return Forms.fit(self.words, {name: self.frequencies}, [name])

    @cached_property
    def _stem_slots(self) -> Array:
        return first_positions(self._forms.stems)

    @cached_property
    def _stems_of_words(self) -> Array:
        """Each word's stem beside that stem's position, so that one read finds both. The last row serves -1."""
        pairs = np.zeros((len(self) + 1, 2), np.uint32)
        pairs[:-1, 0], pairs[:-1, 1] = self._forms.stems, self.find_stems(self._forms.stems)
        return pairs

    def _inverse(self, frequencies: Array) -> Array:
        """The last entry serves position -1."""
        return np.log((self.documents + 2) / np.append(frequencies, _ASSUMED_FREQUENCY)).astype(np.float32)


def _commonest_spellings(bags: Bags, positions: Array, first_uses: Array) -> list[str]:
    """Of each word, given every entry's position. A word whose spellings all collide with others keeps its first."""
    spellings, frequencies = document_frequencies(bags.terms.indptr, bags.terms.exact)
    ranked = np.append(spellings[np.argsort(-frequencies, kind="stable")], first_uses)
    found, first = np.unique(positions[ranked], return_index=True)
    entries, wanted = ranked[first[found >= 0]], np.zeros(len(positions), np.bool_)
    wanted[entries] = True
    words = bags.spell(wanted)
    return [words[i] for i in entries.argsort().argsort()]


@kernel
def first_positions(hashes: Array) -> Array:
    """A table from each hash to where it first stands. The earliest, which are the commonest, are found at once."""
    slots = new_table(2 * len(hashes))
    for position in range(len(hashes)):
        if get(slots, hashes[position]) < 0:
            put(slots, hashes[position], position)
    return slots


@kernel
def _look_up(slots: Array, hashes: Array) -> Array:
    positions = np.empty(len(hashes), np.int32)
    for at in range(len(hashes)):
        positions[at] = get(slots, hashes[at])
    return positions


@kernel
def _known_stems(words: Array, slots: Array, stems_of_words: Array) -> tuple[Array, Array, Array, Array]:
    """The arrays of `Stems`, and the entries that are still to be filled in, which are no more than all.

    `stems_of_words` has a row for each position in `slots`, and one more.
    """
    hashes, positions = np.empty(len(words), np.uint32), _look_up(slots, words)
    is_unknown, unknown, found = np.empty(len(words), np.bool_), np.empty(len(words), np.int64), 0
    for at in range(len(words)):
        word = positions[at]
        hashes[at], positions[at] = stems_of_words[word, 0], stems_of_words[word, 1]
        is_unknown[at], unknown[np.uint64(found)] = word < 0, at
        found += word < 0
    return hashes, positions, is_unknown, unknown[:found]


@kernel
def _fill_in(entries: Array, stems: Array, stem_slots: Array, hashes: Array, positions: Array) -> None:
    """There is a stem for each of these entries of `hashes` and `positions`."""
    for at, entry in enumerate(entries):
        hashes[entry], positions[entry] = stems[at], get(stem_slots, stems[at])


@kernel
def _weigh(hashes: Array, counts: Array, slots: Array, idf: Array, sublinear: Array) -> tuple[Array, Array]:
    """`idf` has an entry for each position and one more, and `sublinear` for each uint16."""
    positions, weights = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.float32)
    for at in range(len(hashes)):
        positions[at] = get(slots, hashes[at])
        weights[at] = sublinear[counts[at]] * idf[positions[at]]
    return positions, weights
