"""What can be told of a collection before training on it. Measurements only: `workers.evaluation` judges them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.lexicon import Lexicon
from dbn.text.bags import Bags

BOILERPLATE_SAMPLE = 4000
MIN_PASSAGE_SHARE = 0.02
MIN_PASSAGE_DOCUMENTS = 10

_MAX_CANDIDATES = 10_000
_MIN_PASSAGE_WORDS = 5
_TOGETHER = 0.8
_ALWAYS = 0.95


class Passage(NamedTuple):
    """Words that many documents repeat as a block, in the order of one such document."""

    words: list[str]
    share: float  # of the documents


class Profile(NamedTuple):
    """Copies count once. A *telling* word is one that at most half of the documents have: training reads no other."""

    distinct: int
    length: float  # occurrences of telling words in the median document
    shared: float  # the share of those occurrences whose word is in enough documents to be learnt
    covered: float  # the share whose word also fits in the vocabulary, if the most frequent words fill it
    learnable_words: int
    unreadable: float  # the share of documents without a covered word, which get no codes
    boilerplate: float  # the mean share of a document's squared term weights that is in passages
    passages: list[Passage]


def profile(bags: Bags, vocabulary: int) -> Profile:
    """There must be at least one bag."""
    bags = bags.take(bags.distinct())
    lexicon = Lexicon.fit(bags)
    weighted = lexicon.weigh(bags.terms)
    commonplace = int((lexicon.frequencies > len(bags) / 2).sum())
    shared = weighted.positions >= commonplace
    covered = shared & (weighted.positions < commonplace + vocabulary)
    lengths = weighted.sums(weighted.counts * (shared | (weighted.positions < 0)))
    occurrences = max(lengths.sum(), 1)
    boilerplate, passages = _boilerplate(bags.take(np.arange(min(len(bags), BOILERPLATE_SAMPLE))), lexicon, commonplace)
    return Profile(
        distinct=len(bags),
        length=float(np.median(lengths)),
        shared=float(weighted.counts[shared].sum() / occurrences),
        covered=float(weighted.counts[covered].sum() / occurrences),
        learnable_words=len(lexicon) - commonplace,
        unreadable=float((weighted.sums(covered) == 0).mean()),
        boilerplate=boilerplate,
        passages=passages,
    )


def _boilerplate(bags: Bags, lexicon: Lexicon, commonplace: int) -> tuple[float, list[Passage]]:
    """A bag has no phrases, but a repeated passage shows all the same: its rarer words are in the same documents."""
    weighted = lexicon.weigh(bags.terms)
    least = max(MIN_PASSAGE_DOCUMENTS, MIN_PASSAGE_SHARE * lexicon.documents)
    candidates = min(_MAX_CANDIDATES, max(0, int((lexicon.frequencies >= least).sum()) - commonplace))
    rows, words = np.repeat(np.arange(len(bags)), np.diff(weighted.indptr)), weighted.positions - commonplace
    entries = np.flatnonzero((words >= 0) & (words < candidates))
    has = np.zeros((candidates, len(bags)), np.bool_)
    has[words[entries], rows[entries]] = True

    repeated, passages = np.zeros_like(has), []
    for core in _inseparable(has):
        carriers = has[core].mean(axis=0) >= _TOGETHER
        if not carriers.any() or repeated[np.ix_(core, carriers)].mean() > 0.5:
            continue
        block = np.flatnonzero(has[:, carriers].mean(axis=1) >= _ALWAYS)
        if len(block) < _MIN_PASSAGE_WORDS:
            continue
        repeated[np.ix_(block, carriers)] = True
        own = words[rows == carriers.argmax()]
        spelt = [lexicon.words[word + commonplace] for word in own[np.isin(own, block)]]
        passages.append(Passage(spelt, float(carriers.mean())))

    in_passage = np.zeros(len(words), np.bool_)
    in_passage[entries] = repeated[words[entries], rows[entries]]
    squares = weighted.weights**2
    shares = weighted.sums(squares * in_passage) / weighted.sums(squares).clip(1e-9)
    return float(shares.mean()), sorted(passages, key=lambda passage: -passage.share * len(passage.words))


def _inseparable(has: Array) -> Iterator[Array]:
    """Groups of words whose sets of documents are nearly the same."""
    frequencies = has.sum(axis=1)
    order = np.argsort(frequencies, kind="stable")
    packed, frequencies = np.packbits(has, axis=1)[order], frequencies[order]
    free = frequencies > 0
    for word, end in enumerate(np.searchsorted(frequencies, frequencies / _TOGETHER, side="right")):
        if free[word]:
            both = np.bitwise_count(packed[word:end] & packed[word]).sum(axis=1)
            either = frequencies[word:end] + frequencies[word] - both
            group = word + np.flatnonzero(free[word:end] & (both >= _TOGETHER * either))
            if len(group) >= _MIN_PASSAGE_WORDS:
                free[group] = False
                yield order[group]
