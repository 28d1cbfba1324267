"""From the texts of 20news to a fitted model, with every core allowed."""

import os
import time
from collections.abc import Callable

from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.bench import Bench, show
from dbn.recipe import Recipe
from dbn.text.analyzer import analyze
from dbn.training import train


def run(bench: Bench) -> None:
    texts = [doc["text"] for doc in bench.corpus("20news")]

    def lda(jobs: int | None) -> None:
        counts = CountVectorizer(stop_words="english", min_df=2, max_df=0.5, max_features=10_000).fit_transform(texts)
        LatentDirichletAllocation(50, learning_method="online", random_state=0, n_jobs=jobs).fit(counts)

    ours = _seconds(lambda: train(analyze(texts), Recipe(), device="cpu"))
    theirs = min(_seconds(lambda: lda(None)), _seconds(lambda: lda(os.cpu_count())))
    show("nearkin", f"{ours:.1f} s")
    show("scikit-learn's online LDA, 50 topics", f"{theirs:.1f} s (nearkin: {theirs / ours:.1f}x)")


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
