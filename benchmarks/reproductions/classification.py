"""McAfee's DBN classifier on Wikipedia articles: an SVM on top of RBMs, beside an SVM and naive Bayes on the words."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from torch import Tensor

from benchmarks.categories import timed
from benchmarks.reproductions.common import Corpus, Row, command_line, load, new_run, show
from dbn.recipe import Recipe
from dbn.training.net import Dense, Net, new_tower
from dbn.training.pretraining import dense_rbm, pretrain
from dbn.training.sparse import SparseMatrix
from dbn.training.vocabulary import MAX_TERMS


class Setting(NamedTuple):
    words: int = 2000
    layers: tuple[int, ...] = (256, 128)
    epochs: int = 10  # for each layer


SETTINGS = (
    Setting(),
    Setting(layers=(256,)),
    Setting(layers=(256, 128, 64)),
    Setting(epochs=1),
    Setting(epochs=30),
    Setting(words=500),
    Setting(words=5000),
)


def on_binary_words(counts: Sequence[Any], setting: Setting) -> list[Tensor]:
    """The top layer's activations for the training and test documents, from binary RBMs all the way up."""
    parts, run = [torch.from_numpy(part.sign().toarray()) for part in counts], new_run()
    for depth, layer in enumerate(new_tower(run, "binary", [counts[0].shape[1], *setting.layers])):
        dense_rbm(run, f"layer {depth}", layer, parts[0], setting.epochs, False)
        parts = _through(layer, parts)
    return parts


def on_counts(counts: Sequence[Any], setting: Setting) -> list[Tensor]:
    """The same from nearkin's pretraining, whose first RBM is a replicated softmax. Its two codes are left unused."""
    run, words = new_run(), counts[0].shape[1]
    documents = [
        SparseMatrix.from_compressed(part.indptr, part.indices, part.data, words, MAX_TERMS) for part in counts
    ]
    net = Net(run, Recipe(layers=setting.layers, dimensions=2, bits=8), words)
    pretrain(run, net, documents[0][documents[0].values.any(1)], setting.epochs)
    parts = [net.hidden(part) for part in documents]
    for layer in net.vector_tower[:-1]:
        parts = _through(layer, parts)
    return parts


def networks(corpus: Corpus, settings: Sequence[Setting]) -> Iterator[Row]:
    *counts, _ = corpus.counts(max(setting.words for setting in settings))
    for setting in settings:
        row: Row = {"Words": setting.words, "Layers": "-".join(map(str, setting.layers)), "Epochs": setting.epochs}
        for name, stack in (("Binary", on_binary_words), ("Counts", on_counts)):
            features, seconds = timed(partial(stack, [part[:, : setting.words] for part in counts], setting))
            svm = make_pipeline(StandardScaler(), LinearSVC(C=0.01, tol=0.01, random_state=0))
            row |= _scored(corpus, name, svm, [part.numpy() for part in features], seconds)
        yield row


def baselines(corpus: Corpus, sizes: Sequence[int]) -> Iterator[Row]:
    *all_counts, _ = corpus.counts(max(sizes))
    for size in sizes:
        counts = [part[:, :size] for part in all_counts]
        for features, parts in (("binary", [part.sign() for part in counts]), ("counts", counts)):
            svm = make_pipeline(TfidfTransformer(sublinear_tf=True), LinearSVC(random_state=0))
            scores = _scored(corpus, "SVM", svm, parts) | _scored(corpus, "Naive Bayes", MultinomialNB(), parts)
            yield {"Words": size, "Features": features} | scores


def _through(layer: Dense, parts: list[Tensor]) -> list[Tensor]:
    return [layer(part).sigmoid() for part in parts]


def _scored(corpus: Corpus, name: str, method: Any, features: Sequence[Any], earlier_seconds: float = 0) -> Row:
    _, seconds = timed(partial(method.fit, features[0], corpus.train_labels))
    return {name: method.score(features[1], corpus.test_labels), f"{name}, CPU s": f"{earlier_seconds + seconds:.2f}"}


def main() -> None:
    corpus = load(command_line(__doc__).parse_args().corpora / "wikispeedia")
    show("An SVM on the top layer of a DBN", networks(corpus, SETTINGS))
    show("Without a DBN", baselines(corpus, sorted({setting.words for setting in SETTINGS})))
    (_, predicted), seconds = timed(partial(corpus.classify, Recipe()))
    print(f"\nnearkin's classifier: {(predicted == corpus.test_labels).mean():.1%} in {seconds:.0f} CPU s")


if __name__ == "__main__":
    main()
