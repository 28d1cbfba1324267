"""BM25, and scikit-learn's TF-IDF, LSA and LDA, set up as their users would: with a stop list and without numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.decomposition import LatentDirichletAllocation, TruncatedSVD
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer
from sklearn.preprocessing import normalize

from dbn.kernels.compiled import Array
from dbn.model.lexicon import Lexicon
from dbn.text.bags import Bags

BM25_K1, BM25_B = 1.2, 0.75  # as in Lucene
LSA_WORDS = 20_000
LDA_WORDS = 10_000
LDA_TOPICS = 50
LDA_PASSES = 10
LDA_READS = 60_000  # documents times passes: LDA would otherwise take longer than everything else together

_MIN_WORDS = 3


class Baselines:
    """Each method is fitted on the rows in `training`, and gives every bag a vector as a query and as a document."""

    def __init__(self, bags: Bags, training: Array, seed: int) -> None:
        self._bags, self._counts = bags, _counts(bags, bags.terms.hashes)
        self._training, self._seed = training, seed % 2**32
        frequencies = self._counts[training].getnnz(axis=0)
        shared = np.flatnonzero((frequencies > 1) & (frequencies <= len(training) / 2))
        self._words = shared[np.argsort(-frequencies[shared], kind="stable")]

    def methods(self) -> dict[str, Callable[[], Any]]:
        """Those that these documents have enough words for."""
        methods: dict[str, Callable[[], Any]] = {}
        if self._counts.nnz:
            methods |= {"BM25": self._bm25, "TF-IDF": lambda: _both(self.tfidf())}
        if len(self._words) >= _MIN_WORDS:
            methods |= {"LSA-128": lambda: _both(self._lsa(128)), "LSA-10": lambda: _both(self._lsa(10))}
            methods[f"LDA-{LDA_TOPICS}"] = lambda: _both(self._lda())
        return methods

    def tfidf(self) -> Any:
        """A word that is in no training document still matches, as a very rare one."""
        return self._weighted(self._counts)

    def _bm25(self) -> tuple[Any, Any]:
        """Over stems, asked with the whole query."""
        counts = _counts(self._bags, Lexicon.fit(self._bags.take(self._training)).stems(self._bags).hashes)
        frequencies, lengths = counts[self._training].getnnz(axis=0), np.asarray(counts.sum(axis=1))[:, 0]
        idf = np.log(1 + (len(self._training) - frequencies + 0.5) / (frequencies + 0.5))
        saturation = BM25_K1 * (1 - BM25_B + BM25_B * lengths / max(1, lengths[self._training].mean()))
        documents = counts.copy()
        documents.data *= idf[counts.indices] / (counts.data + np.repeat(saturation, np.diff(counts.indptr)))
        return counts, documents

    def _weighted(self, counts: Any) -> Any:
        return TfidfTransformer(sublinear_tf=True).fit(counts[self._training]).transform(counts)

    def _lsa(self, size: int) -> Any:
        weighted = self._weighted(self._counts[:, self._words[:LSA_WORDS]])
        fitted = weighted[self._training]
        return normalize(
            TruncatedSVD(min(size, *fitted.shape), random_state=self._seed).fit(fitted).transform(weighted)
        )

    def _lda(self) -> Any:
        """The square root makes the dot product a Hellinger affinity."""
        counts = self._counts[:, self._words[:LDA_WORDS]]
        passes = min(LDA_PASSES, max(1, LDA_READS // len(self._training)))
        lda = LatentDirichletAllocation(LDA_TOPICS, learning_method="online", max_iter=passes, random_state=self._seed)
        return np.sqrt(lda.fit(counts[self._training]).transform(counts))


def _both(vectors: Any) -> tuple[Any, Any]:
    return vectors, vectors


def _counts(bags: Bags, hashes: Array) -> Any:
    """With a column for each distinct one of `hashes`, which has one for each term."""
    indptr, counts = bags.terms.indptr.copy(), bags.terms.counts
    distinct, first_uses = np.unique(hashes, return_index=True)
    wanted = np.zeros(len(hashes), np.bool_)
    wanted[first_uses] = True
    usable = [len(word) > 1 and not word[0].isdigit() and word not in ENGLISH_STOP_WORDS for word in bags.spell(wanted)]
    matrix = csr_matrix((counts.astype(np.float32), distinct.searchsorted(hashes), indptr), (len(bags), len(distinct)))
    matrix.sum_duplicates()
    return matrix[:, first_uses.argsort()[usable]]
