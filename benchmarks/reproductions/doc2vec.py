"""Doc2Vec as the average of word embeddings, on livedoor, beside nearkin's classifier."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.metrics import confusion_matrix
from sklearn.preprocessing import normalize
from torch import Tensor, nn

from benchmarks.categories import timed
from benchmarks.reproductions.common import Corpus, Row, command_line, load, show
from dbn.kernels.compiled import Array
from dbn.recipe import Recipe

VOCABULARY, DIMENSIONS = 20_000, 50
EPOCHS, BATCH, RATE = 10, 128, 0.01
SHOWN_WORDS = 6


class Outcome(NamedTuple):
    predicted: Array
    words: list[list[str]]  # for each category


def averaged_embeddings(corpus: Corpus, epochs: int = EPOCHS) -> Outcome:
    """A softmax over the mean of a document's word vectors, which are learnt with it from the labels."""
    *counts, words = corpus.counts(VOCABULARY)
    learnt, tested = (normalize(part, "l1") for part in counts)
    torch.manual_seed(0)
    embeddings = nn.EmbeddingBag(len(words), DIMENSIONS, mode="sum", include_last_offset=True)
    nn.init.uniform_(embeddings.weight, -0.05, 0.05)
    top = nn.Linear(DIMENSIONS, len(corpus.names))
    adam = torch.optim.Adam([embeddings.weight, *top.parameters()], RATE)

    def scores(shares: Any) -> Tensor:
        return top(embeddings(*map(torch.from_numpy, (shares.indices, shares.indptr, shares.data))))

    labels = torch.from_numpy(corpus.train_labels)
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(BATCH):
            adam.zero_grad()
            nn.functional.cross_entropy(scores(learnt[batch.numpy()]), labels[batch]).backward()
            adam.step()

    # Scores are linear in the words' shares, so their gradient at the input is the same for every document.
    gradients = ((top.weight - top.weight.mean(0)) @ embeddings.weight.T).detach().numpy()
    pulls = gradients * (np.eye(len(corpus.names))[corpus.train_labels].T @ learnt)
    return Outcome(scores(tested).argmax(1).numpy(), words[np.argsort(-pulls)].tolist())


def nearkin(corpus: Corpus, recipe: Recipe) -> Outcome:
    classifier, predicted = corpus.classify(recipe)
    words = dict(zip(classifier.labels, classifier.words, strict=True))
    return Outcome(predicted, [words.get(name, []) for name in corpus.names])


def confusion(corpus: Corpus, outcome: Outcome) -> Iterator[Row]:
    """A row for each true category: how often each category was predicted, and its gradient words."""
    matrix = confusion_matrix(corpus.test_labels, outcome.predicted, labels=range(len(corpus.names)))
    for number, (name, counts, words) in enumerate(zip(corpus.names, matrix, outcome.words, strict=True), 1):
        predictions = {str(guess): count for guess, count in enumerate(counts, 1)}
        yield {"True category": f"{number} {name}", **predictions, "Gradient words": " ".join(words[:SHOWN_WORDS])}


def main() -> None:
    corpus = load(command_line(__doc__).parse_args().corpora / "livedoor")
    for method, learn in (
        ("Averaged embeddings", lambda: averaged_embeddings(corpus)),
        ("nearkin", lambda: nearkin(corpus, Recipe())),
    ):
        outcome, seconds = timed(learn)
        accuracy = (outcome.predicted == corpus.test_labels).mean()
        show(f"{method}: {accuracy:.1%} in {seconds:.0f} CPU s", confusion(corpus, outcome))


if __name__ == "__main__":
    main()
