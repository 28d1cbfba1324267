"""Maaløe's DBN topic model: the classic recipe on five well-separated newsgroups, and the same stack on digits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import LatentDirichletAllocation

from benchmarks.categories import timed
from benchmarks.reproductions import digits
from benchmarks.reproductions.common import Corpus, Row, command_line, encode, load, neighbour_accuracy, show
from dbn.evaluation.projection import network_input
from dbn.evaluation.split import KS
from dbn.recipe import Recipe
from dbn.training import train

# For Issuu's business, cars, food, sport and travel. They were chosen before any result was seen.
GROUPS = ("misc.forsale", "rec.autos", "sci.med", "rec.sport.baseball", "sci.space")
CLASSIC = Recipe.named("classic")
STAGES = {"classic": CLASSIC, "classic, pretraining only": replace(CLASSIC, finetune_epochs=0)}
RECIPES = STAGES | {
    "classic, smallest codes": replace(CLASSIC, dimensions=2, bits=8),
    "classic, small codes": replace(CLASSIC, dimensions=4, bits=32),
    "classic, large codes": replace(CLASSIC, dimensions=32, bits=256),
    "classic, 1 hidden layer": replace(CLASSIC, layers=(500,), bits_layers=()),
    "classic, 2 hidden layers": replace(CLASSIC, layers=(500, 250)),
    "default": Recipe(),
}
LDA_TOPICS = (5, 10, 50)
LDA_PASSES = 20


def networks(corpus: Corpus, recipes: dict[str, Recipe]) -> Iterator[Row]:
    """Both codes of each recipe, and the input of the first."""
    for number, (name, recipe) in enumerate(recipes.items()):
        model, seconds = timed(partial(train, corpus.train, recipe, device="cpu"))
        if not number:
            inputs = network_input(model, model.lexicon.weigh(corpus.test.terms))
            yield _row(corpus, f"input of {name}", f"{inputs.shape[1]}-D", inputs, 0)
        codes = encode(model, corpus.test)
        yield _row(corpus, name, f"{model.dimensions}-D", codes.vectors, seconds)
        yield _row(corpus, name, f"{model.bits} bits", codes.signs(), seconds)


def lda(corpus: Corpus, topic_counts: Sequence[int]) -> Iterator[Row]:
    """The square root makes the dot product a Hellinger affinity."""
    learnt, tested, _ = corpus.counts(CLASSIC.vocabulary)
    for topics in topic_counts:
        method = LatentDirichletAllocation(topics, learning_method="online", max_iter=LDA_PASSES, random_state=0)
        _, seconds = timed(partial(method.fit, learnt.astype(float)))
        yield _row(corpus, "LDA", f"{topics} topics", np.sqrt(method.transform(tested.astype(float))), seconds)


def _row(corpus: Corpus, method: str, code: str, points: Any, seconds: float) -> Row:
    shares = zip(KS, neighbour_accuracy(points, corpus.test_labels, KS), strict=True)
    return {"Method": method, "Code": code, **{f"k={k}": share for k, share in shares}, "CPU s": round(seconds)}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--figure", type=Path, help="draw the digits' 2-D codes in this PNG file")
    options = parser.parse_args()
    corpus = load(options.corpora / "20news", GROUPS)
    show(f"{len(corpus.train)} training and {len(corpus.test)} test posts", networks(corpus, RECIPES))
    show("LDA", lda(corpus, LDA_TOPICS))
    show("All twenty groups", networks(load(options.corpora / "20news"), STAGES))
    planes, labels = digits.planes(CLASSIC.layers)
    show(f"{len(labels)} test digits", digits.accuracies(planes, labels))
    if options.figure:
        digits.draw(planes, labels, options.figure)


if __name__ == "__main__":
    main()
