"""Tang et al.'s limiting factors of LDA, on synthetic documents and Wikipedia's, with nearkin over the same grid."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, vstack
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.preprocessing import normalize

from benchmarks.reproductions.common import Corpus, Row, command_line, encode, load, neighbour_accuracy, show
from dbn.errors import TrainingError
from dbn.kernels.compiled import Array
from dbn.recipe import Recipe
from dbn.text.analyzer import analyze
from dbn.training import train

TRUE_TOPICS, WORDS, TOPIC_PRIOR = 3, 5000, 0.3
TESTED, NEIGHBOURS, TOP_WORDS, LDA_PASSES = 600, 7, 10, 30


class Setting(NamedTuple):
    documents: int = 1000
    length: int = 100
    word_prior: float = 0.01
    excess: int = 1  # fitted topics for each true topic, or for each category of a real corpus


SETTINGS = (
    Setting(),
    Setting(documents=200),
    Setting(documents=3000),
    Setting(length=2),
    Setting(length=2, documents=3000),
    Setting(length=10),
    Setting(length=500),
    Setting(word_prior=1),
    Setting(excess=2),
    Setting(excess=4),
)


class Source(NamedTuple):
    """Documents as distributions over words, from which any length can be drawn. The first ones are the test."""

    chances: Array
    labels: Array
    topics: int
    judge: Callable[[Array], Row]  # of the topics that LDA finds


def matching_distance(found: Array, true: Array) -> float:
    """The farthest that a topic of either set is from its nearest in the other."""
    distances = cdist(found, true)
    return max(distances.min(0).max(), distances.min(1).max())


def pmi(topics: Array, reference: Any) -> float:
    """The mean over pairs of a topic's top words. One is added to the documents found together, and those expected."""
    scores = []
    for top in np.argsort(-topics)[:, :TOP_WORDS]:
        present = reference[:, top].sign()
        together = (present.T @ present).toarray()
        expected = np.outer(together.diagonal(), together.diagonal()) / reference.shape[0]
        scores.append(np.log((together + 1) / (expected + 1))[np.triu_indices(len(top), 1)])
    return float(np.mean(scores))


def synthetic(setting: Setting) -> Source:
    """LDA's own generative process. A document's label is its largest topic."""
    random = np.random.default_rng(0)
    true = random.dirichlet(np.full(WORDS, setting.word_prior), TRUE_TOPICS)
    mixtures = random.dirichlet(np.full(TRUE_TOPICS, TOPIC_PRIOR), TESTED + setting.documents)

    def judge(found: Array) -> Row:
        distance = matching_distance(found, true)
        return {"Distance": f"{distance:.4f}", "Of the gap": distance / pdist(true).min()}

    return Source(mixtures @ true, mixtures.argmax(1), TRUE_TOPICS, judge)


def real(corpus: Corpus) -> Source:
    """PMI is counted on all the uncut documents."""
    learnt, tested, _ = corpus.counts(WORDS)
    counts, labels = vstack([tested, learnt]), np.append(corpus.test_labels, corpus.train_labels)
    worded = counts.getnnz(axis=1) > 0
    chances = normalize(counts[worded].astype(float), "l1").toarray()
    return Source(chances, labels[worded], len(corpus.names), lambda found: {"PMI": f"{pmi(found, counts):.3f}"})


def compare(source_of: Callable[[Setting], Source], settings: Sequence[Setting], recipe: Recipe) -> Iterator[Row]:
    """Both methods read the same draws. nearkin's vector gets a dimension for each of LDA's topics."""
    for setting in settings:
        source, random = source_of(setting), np.random.default_rng(1)
        words, topics = source.chances.shape[1], source.topics * setting.excess
        draws = np.array(
            [random.choice(words, setting.length, p=row) for row in source.chances[: TESTED + setting.documents]]
        )
        counts = csr_matrix(
            (np.ones(draws.size), (np.arange(draws.size) // setting.length, draws.ravel())), (len(draws), words)
        )
        lda = LatentDirichletAllocation(
            topics,
            doc_topic_prior=TOPIC_PRIOR,
            topic_word_prior=setting.word_prior,
            max_iter=LDA_PASSES,
            random_state=0,
        ).fit(counts[TESTED:])
        vectors = _vectors(draws, replace(recipe, dimensions=topics))
        by_lda, by_nearkin = (
            "refused" if points is None else neighbour_accuracy(points, source.labels[:TESTED], [NEIGHBOURS])[0]
            for points in (np.sqrt(lda.transform(counts[:TESTED])), vectors)
        )
        yield {
            "Documents": len(draws) - TESTED,
            "Length": setting.length,
            "Word prior": str(setting.word_prior),
            "Topics": topics,
            **source.judge(normalize(lda.components_, "l1")),
            "LDA's neighbours": by_lda,
            "nearkin's": by_nearkin,
        }


def _vectors(draws: Array, recipe: Recipe) -> Array | None:
    """Of the test documents, or None if nearkin will not train on the others."""
    spellings = np.array(["".join(letters) for letters in islice(product(ascii_lowercase, repeat=3), WORDS)])
    texts = [" ".join(words) for words in spellings[draws]]
    try:
        return encode(train(analyze(texts[TESTED:]), recipe, device="cpu"), analyze(texts[:TESTED])).vectors
    except TrainingError as error:
        print(f"nearkin refused: {error}", file=sys.stderr)
        return None


def main() -> None:
    articles = real(load(command_line(__doc__).parse_args().corpora / "wikispeedia"))
    show("Synthetic documents", compare(synthetic, SETTINGS, Recipe()))
    show("Words drawn from Wikipedia articles", compare(lambda _: articles, SETTINGS, Recipe()))


if __name__ == "__main__":
    main()
