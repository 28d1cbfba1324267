"""What each stage of training adds: `python -m benchmarks.ablation CORPUS...`."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix

from benchmarks.corpora import read
from dbn.evaluation.measures import nearest
from dbn.kernels.compiled import Array
from dbn.model.lexicon import Lexicon
from dbn.model.model import Model
from dbn.recipe import Recipe
from dbn.text.analyzer import analyze
from dbn.training import train

QUERIES = 2000
DEFAULT, CLASSIC = Recipe.named("default"), Recipe.named("classic")
VARIANTS = {
    "default": DEFAULT,
    "no-pretraining": replace(DEFAULT, pretrain_epochs=0),
    "no-pretraining-longer": replace(DEFAULT, pretrain_epochs=0, finetune_epochs=3 * DEFAULT.finetune_epochs),
    "pretraining-only": replace(DEFAULT, finetune_epochs=0),
    "classic": CLASSIC,
    "classic-pretraining-only": replace(CLASSIC, finetune_epochs=0),
}


class Labelled:
    """Test documents query the training documents, and a hit shares a label."""

    def __init__(self, corpus: Path, documents: int | None = None, words: int | None = None) -> None:
        splits = read(corpus, "train")[:documents], read(corpus, "test")[:QUERIES]
        texts = [[" ".join(doc["text"].split()[:words]) if words else doc["text"] for doc in split] for split in splits]
        self.bags, self.queries = map(analyze, texts)
        self.labels, self._query_labels = ([set(d.get("labels") or [d["label"]]) for d in split] for split in splits)

    def by_codes(self, model: Model, k: int = 100) -> tuple[float, float]:
        """Precision at k by vector and by bits. A query that the model cannot read has no hits."""
        stored, asked = (model.encode_bags(bags) for bags in (self.bags, self.queries))
        by_vector, by_bits = nearest(asked.vectors, stored.vectors, k), nearest(asked.signs(), stored.signs(), k)
        return self._hits(by_vector)[asked.known].sum() / len(asked.known), self._hits(by_bits)[
            asked.known
        ].sum() / len(asked.known)

    def by_terms(self, k: int) -> float:
        lexicon = Lexicon.fit(self.bags)
        stored, asked = (
            csr_matrix((w.weights, w.hashes >> 8, w.indptr), shape=(len(w.indptr) - 1, 1 << 24))
            for w in (lexicon.weigh(self.bags.terms), lexicon.weigh(self.queries.terms))
        )
        lengths = np.sqrt(stored.power(2).sum(axis=1).A).clip(1e-9)
        return self._hits(nearest(asked, stored.multiply(1 / lengths).tocsc(), k)).mean()

    def _hits(self, neighbours: Array) -> Array:
        pairs = zip(self._query_labels, neighbours.tolist(), strict=True)
        return np.array([[not own.isdisjoint(self.labels[row]) for row in rows] for own, rows in pairs]).mean(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path, help="folders with train.jsonl.gz and test.jsonl.gz")
    parser.add_argument("--variants", nargs="+", choices=["terms", *VARIANTS], default=["terms", *VARIANTS])
    parser.add_argument("--documents", type=int, help="use only the first so many training documents")
    parser.add_argument("--words", type=int, help="cut every text to so many words")
    parser.add_argument("-k", type=int, default=100)
    args = parser.parse_args()
    print(f"| Corpus | Variant | vector p@{args.k} | bits p@{args.k} | CPU s |\n|---|---|---|---|---|")
    for corpus in args.corpora:
        labelled = Labelled(corpus, args.documents, args.words)
        for variant in args.variants:
            if variant == "terms":
                print(f"| {corpus.name} | TF-IDF cosine | {labelled.by_terms(args.k):.3f} | | |", flush=True)
                continue
            started = time.process_time()
            model = train(labelled.bags, VARIANTS[variant])
            seconds = time.process_time() - started
            vector, bits = labelled.by_codes(model, args.k)
            print(f"| {corpus.name} | {variant} | {vector:.3f} | {bits:.3f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
