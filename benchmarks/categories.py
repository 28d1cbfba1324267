"""Accuracy, calibration and cost of nearkin's classifier beside a linear SVM.

    python -m benchmarks.categories FOLDER [CORPUS...] [--seeds N] [--labelled N]

Each corpus in FOLDER has train.jsonl.gz and test.jsonl.gz. Both methods learn from the first and are scored on the
second. The DBN is trained once; with several seeds, the classifier's figures are means.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.corpora import Doc, read
from dbn.kernels.compiled import Array
from dbn.recipe import Recipe
from dbn.text.analyzer import analyze
from dbn.training import train
from dbn.training.classifier import fit_classifier

CORPORA = ["reuters46", "livedoor", "wikispeedia", "20news"]
COLUMNS = "Corpus | SVM on text | SVM on bags | nearkin | Range | Held-out | ECE | DBN s | Fit s | Predict µs | MB"

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def column(documents: list[Doc], name: str) -> list[str]:
    return [document[name] for document in documents]


def calibration_error(confidences: Array, right: Array) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, in ten bins of equal width."""
    return float(np.abs(np.bincount((confidences * 10).astype(int).clip(0, 9), confidences - right)).sum() / len(right))


def svm_accuracy(labelled: list[Doc], tested: list[Doc], **terms: object) -> float:
    svm = make_pipeline(TfidfVectorizer(sublinear_tf=True, min_df=2, **terms), LinearSVC(random_state=0))
    svm.fit(column(labelled, "text"), column(labelled, "label"))
    return svm.score(column(tested, "text"), column(tested, "label"))


def our_terms(text: str) -> list[str]:
    bag = analyze([text])
    return list(Counter(dict(zip(bag.words(0), bag.terms.counts.tolist(), strict=True))).elements())


def compare(corpus: Path, seeds: int, most_labelled: int | None) -> None:
    documents, tested = read(corpus, "train"), read(corpus, "test")
    labelled = documents[:most_labelled]
    bags = analyze(column(documents, "text"))
    model, dbn_seconds = timed(lambda: train(bags, Recipe(), device="cpu"))
    weighted = model.lexicon.weigh(analyze(column(tested, "text")).terms)
    fit = partial(fit_classifier, model, bags.take(range(len(labelled))), column(labelled, "label"), device="cpu")
    runs = []
    for seed in range(seeds):
        classifier, seconds = timed(partial(fit, seed=seed))
        predicted, confidences = classifier.predict(weighted)
        right = np.array([*classifier.labels, None])[predicted] == column(tested, "label")
        micros = timed(partial(classifier.predict, weighted))[1] / len(tested) * 1e6
        size = sum(tensor.nbytes for tensor in classifier.tensors().values()) / 1e6
        runs.append([right.mean(), classifier.accuracy, calibration_error(confidences, right), seconds, micros, size])
    accuracies = [run[0] for run in runs]
    accuracy, held_out, error, seconds, micros, size = np.mean(runs, axis=0)
    terms = {"analyzer": "char", "ngram_range": (2, 2)} if corpus.name == "livedoor" else {"stop_words": "english"}
    on_text, on_bags = svm_accuracy(labelled, tested, **terms), svm_accuracy(labelled, tested, analyzer=our_terms)
    print(
        f"| {corpus.name} | {on_text:.1%} | {on_bags:.1%} | {accuracy:.1%} "
        f"| {min(accuracies):.1%} to {max(accuracies):.1%} | {held_out:.1%} | {error:.3f} "
        f"| {dbn_seconds:.1f} | {seconds:.1f} | {micros:.1f} | {size:.1f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("corpora", nargs="*", default=CORPORA)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--labelled", type=int, help="only this many training documents keep their labels")
    options = parser.parse_args()
    print(f"| {COLUMNS} |")
    for name in options.corpora:
        compare(options.folder / name, options.seeds, options.labelled)


if __name__ == "__main__":
    main()
