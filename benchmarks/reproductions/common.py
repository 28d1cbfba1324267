"""What the reproductions share: their command line, their data, neighbour accuracy and tables."""

import argparse
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from threadpoolctl import threadpool_limits

from benchmarks.categories import column
from benchmarks.corpora import read
from benchmarks.topics import counts_of
from dbn.evaluation.measures import label_shares, nearest
from dbn.kernels.compiled import Array
from dbn.model.classifier import Classifier
from dbn.model.lexicon import Lexicon
from dbn.model.model import Codes, Model
from dbn.recipe import Recipe
from dbn.text.analyzer import analyze
from dbn.text.bags import Bags
from dbn.training import train
from dbn.training.classifier import fit_classifier
from dbn.training.run import Run

Row = dict[str, object]


class Corpus(NamedTuple):
    """Labels are indices into `names`, which are sorted."""

    train: Bags
    test: Bags
    train_labels: Array
    test_labels: Array
    names: list[str]

    def counts(self, size: int) -> tuple[Any, Any, Array]:
        """Sparse training and test counts of the most frequent words outside a stop list, and those words."""
        lexicon = Lexicon.fit(self.train)
        usable = [word not in ENGLISH_STOP_WORDS and not word[0].isdigit() for word in lexicon.words]
        kept = np.flatnonzero(usable)[:size]
        learnt, tested = (csr_matrix(counts_of(lexicon, bags)[:, kept], dtype=np.float32) for bags in self[:2])
        for counts in (learnt, tested):  # liblinear refuses wider indices
            counts.indices, counts.indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int32)
        return learnt, tested, np.array(lexicon.words)[kept]

    def classify(self, recipe: Recipe) -> tuple[Classifier, Array]:
        """nearkin's classifier on a new model, and its label for each test document: -1 if it knows no word."""
        model = train(self.train, recipe, device="cpu")
        classifier = fit_classifier(model, self.train, [self.names[label] for label in self.train_labels], device="cpu")
        labels = np.array([*map(self.names.index, classifier.labels), -1])
        return classifier, labels[classifier.predict(model.lexicon.weigh(self.test.terms))[0]]


def command_line(description: str) -> argparse.ArgumentParser:
    """Also holds the process to one thread, since idle threads spin and would be charged as CPU time."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--corpora", type=Path, default=Path("../shared/corpora"), help="the folder of corpora")
    return parser


def load(folder: Path, only: Collection[str] = ()) -> Corpus:
    """With `only`, just the documents that have one of these labels."""
    try:
        splits = [read(folder, split) for split in ("train", "test")]
    except FileNotFoundError as error:
        raise SystemExit(
            f"{error.filename} is missing: give --corpora a folder with {folder.name}/train.jsonl.gz and test.jsonl.gz"
        ) from None
    splits = [[doc for doc in split if not only or doc["label"] in only] for split in splits]
    names = sorted({doc["label"] for split in splits for doc in split})
    bags = (analyze(column(split, "text")) for split in splits)
    return Corpus(*bags, *(np.searchsorted(names, column(split, "label")) for split in splits), names)


def new_run() -> Run:
    return Run(torch.device("cpu"), 0, "", None, None)


def encode(model: Model, bags: Bags) -> Codes:
    return model.encode_bags(bags)


def neighbour_accuracy(points: Any, labels: Array, ks: Sequence[int]) -> Array:
    """For each k, the share of a point's k nearest others, by dot product, that have its label."""
    found = nearest(points, points, max(ks) + 1)
    itself_last = np.argsort(found == np.arange(len(found))[:, None], kind="stable")
    return label_shares(labels, labels[np.take_along_axis(found, itself_last, 1)], ks).mean(0)


def show(title: str, rows: Iterable[Row]) -> None:
    """Print a Markdown table, each row as it comes. Floats are shares."""
    print(f"\n{title}\n")
    for number, row in enumerate(rows):
        if not number:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        cells = (f"{cell:.1%}" if isinstance(cell, float | np.floating) else str(cell) for cell in row.values())
        print(f"| {' | '.join(cells)} |", flush=True)
