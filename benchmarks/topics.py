"""Coherence and diversity of nearkin's topics beside LDA's.

    python -m benchmarks.topics FOLDER [CORPUS...] [--show]

Each corpus in FOLDER has train.jsonl.gz and test.jsonl.gz. Both methods learn from the training split. Coherence is the
mean NPMI over the pairs of a topic's top ten words, and diversity the share of distinct words among all the top tens.
"""

import argparse
import re
import time
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from benchmarks.corpora import read
from dbn.model.lexicon import Lexicon
from dbn.recipe import Recipe
from dbn.text.analyzer import analyze
from dbn.text.bags import Bags
from dbn.training import train
from dbn.training.topics import fit_topics

CORPORA = ["20news", "reuters", "wikispeedia", "livedoor", "arxiv"]
COUNT, TOP = 20, 10
LDA_WORDS, LDA_DOCUMENTS, LDA_PASSES = 10_000, 20_000, 25
RELEVANCE = 0.6  # the weight of a word's probability against its lift, as LDAvis ranks words

# Numbers, single letters, and hiragana alone, which is how Japanese writes its function words.
_NOT_A_WORD = re.compile(r"[\d.,]+|[a-z]|[ぁ-ゟ]+")


def counts_of(lexicon: Lexicon, bags: Bags) -> sparse.csc_array:
    weighted = lexicon.weigh(bags.terms)
    shape = len(bags), len(lexicon) + 1
    return sparse.csr_array((weighted.counts, weighted.positions + 1, weighted.indptr), shape, float).tocsc()[:, 1:]


def lda_topics(bags: Bags) -> tuple[list[list[str]], list[list[str]], float]:
    """Top words by probability, the same by relevance, and the CPU seconds that fitting took."""
    bags = bags.take(range(min(len(bags), LDA_DOCUMENTS)))
    lexicon = Lexicon.fit(bags)
    kept = [
        position
        for position, word in enumerate(lexicon.words)
        if lexicon.frequencies[position] <= lexicon.documents / 2
        and word not in ENGLISH_STOP_WORDS
        and not _NOT_A_WORD.fullmatch(word)
    ][:LDA_WORDS]
    counts, words = counts_of(lexicon, bags)[:, kept].tocsr(), np.array(lexicon.words)[kept]
    started = time.process_time()
    weights = LatentDirichletAllocation(COUNT, max_iter=LDA_PASSES, random_state=0).fit(counts).components_
    seconds = time.process_time() - started
    chances = np.log(weights / weights.sum(1, keepdims=True))
    relevance = chances - (1 - RELEVANCE) * np.log(counts.sum(0))
    likely, relevant = (words[np.argsort(-scores)[:, :TOP]].tolist() for scores in (chances, relevance))
    return likely, relevant, seconds


def coherence(topics: list[list[str]], bags: Bags) -> float:
    """A pair of words that no document has together scores -1."""
    words = sorted({word for topic in topics for word in topic})
    present = counts_of(Lexicon(words, np.ones(len(words)), 1), bags).sign()
    together = (present.T @ present).toarray() / len(bags)
    with np.errstate(all="ignore"):
        npmi = np.log(together / np.outer(together.diagonal(), together.diagonal())) / -np.log(together)
    npmi[together == 0] = -1
    return float(np.mean([npmi[pair] for topic in topics for pair in combinations(map(words.index, topic), 2)]))


def compare(corpus: Path, show: bool) -> None:
    learnt, unseen = (analyze([doc["text"] for doc in read(corpus, split)]) for split in ("train", "test"))
    whole = Bags.from_blobs(learnt.blobs() + unseen.blobs())
    model = train(learnt, Recipe(), device="cpu")
    started = time.process_time()
    ours = [words[:TOP] for words in fit_topics(model, learnt, COUNT).words]
    our_seconds = time.process_time() - started
    likely, relevant, lda_seconds = lda_topics(learnt)
    rows = ("nearkin", ours, our_seconds), ("LDA", likely, lda_seconds), ("LDA by relevance", relevant, lda_seconds)
    for method, topics, seconds in rows:
        diversity = len({word for topic in topics for word in topic}) / (COUNT * TOP)
        figures = f"{coherence(topics, whole):.3f} | {coherence(topics, unseen):.3f} | {diversity:.3f} | {seconds:.1f}"
        print(f"| {corpus.name} | {method} | {figures} |", flush=True)
        if show:
            print(*(f"    {' '.join(topic)}" for topic in topics), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("corpora", nargs="*", default=CORPORA)
    parser.add_argument("--show", action="store_true", help="print the topics' words")
    options = parser.parse_args()
    print("| Corpus | Method | NPMI, whole corpus | NPMI, test split | Diversity | CPU s |")
    for name in options.corpora:
        compare(options.folder / name, options.show)


if __name__ == "__main__":
    main()
