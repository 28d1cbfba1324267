"""The information bottleneck on reuters46: a narrow layer in a supervised network, and nearkin's narrow codes."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from benchmarks.categories import timed
from benchmarks.reproductions.common import Corpus, Row, command_line, encode, load, show
from dbn.evaluation.measures import nearest, votes
from dbn.kernels.compiled import Array
from dbn.recipe import Recipe
from dbn.training import train

WORDS, EPOCHS, BATCH, SEEDS = 10_000, 20, 512, 3
# A model has both codes, so each one tries a size of each.
SIZES = ((2, 8), (4, 16), (10, 32), (32, 64), (128, 128))
VOTERS = 7


def supervised(corpus: Corpus, widths: Sequence[int], epochs: int = EPOCHS) -> Iterator[Row]:
    """ReLU networks on binary word features, with each of `widths` as the second hidden layer."""
    learnt, tested = (counts.sign() for counts in corpus.counts(WORDS)[:2])
    for width in widths:
        row: Row = {"Network": f"64-{width}-{len(corpus.names)}"}
        for seed in range(SEEDS):
            network = MLPClassifier((64, width), batch_size=min(BATCH, len(corpus.train)), max_iter=epochs)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the epochs are fixed
                network.set_params(random_state=seed).fit(learnt, corpus.train_labels)
            row[f"Seed {seed}"] = network.score(tested, corpus.test_labels)
        yield row


def from_codes(corpus: Corpus, recipe: Recipe, sizes: Sequence[tuple[int, int]]) -> Iterator[Row]:
    """The codes are learnt without labels. A test document takes the commonest label of its nearest training ones."""

    def accuracy(learnt: Array, tested: Array) -> float:
        return (votes(corpus.train_labels[nearest(tested, learnt, VOTERS)]) == corpus.test_labels).mean()

    for dimensions, bits in sizes:
        sized = replace(recipe, dimensions=dimensions, bits=bits)
        model, seconds = timed(partial(train, corpus.train, sized, device="cpu"))
        learnt, tested = encode(model, corpus.train), encode(model, corpus.test)
        yield {
            "Dimensions": dimensions,
            "From the vector": accuracy(learnt.vectors, tested.vectors),
            "Bits": bits,
            "From the bits": accuracy(learnt.signs(), tested.signs()),
            "CPU s": round(seconds),
        }


def main() -> None:
    corpus = load(command_line(__doc__).parse_args().corpora / "reuters46")
    print(f"The largest category: {np.bincount(corpus.test_labels).max() / len(corpus.test):.1%}")
    show("Supervised networks", supervised(corpus, (64, 2)))
    show("nearkin's codes", from_codes(corpus, Recipe(), SIZES))


if __name__ == "__main__":
    main()
