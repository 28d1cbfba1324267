"""The runs behind the thresholds of `nearkin check`: a labelled corpus is spoilt in one way at a time.

    python -m benchmarks.checkup FILE [count length copies boilerplate vocabulary noise sweep]

FILE has 2,500 or more labelled records, and 4,500 for `count` to reach its largest size. Each row shows what the check
measures, and the share of a held-out document's 15 nearest neighbours that have its label.
"""

import math
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbn.evaluation import measures, sweep
from dbn.evaluation.baselines import Baselines
from dbn.kernels.compiled import Array
from dbn.quality.checkup import profile
from dbn.recipe import Recipe
from dbn.text.analyzer import analyze
from dbn.training import train
from indexer.search.standalone import search
from nearkin import readers
from nearkin.readers.mapping import Mapping
from nearkin.schema.events import Event

QUERIES, SEARCHED, K = 500, 2000, 15


class Run(NamedTuple):
    """`texts` has the queries, then the searched documents. The model learns from `count` after the queries."""

    name: str
    texts: list[str]
    count: int = SEARCHED
    recipe: Recipe = Recipe()


def count(texts: list[str]) -> Iterator[Run]:
    return (Run(f"{size} documents", texts, size) for size in (125, 250, 500, 1000, 2000, 4000))


def length(texts: list[str]) -> Iterator[Run]:
    for words, size in ((5, 2000), (10, 2000), (10, 4000), (20, 2000), (40, 2000), (80, 2000)):
        yield Run(f"{size} cut to {words} words", [" ".join(text.split()[:words]) for text in texts], size)


def copies(texts: list[str]) -> Iterator[Run]:
    """Near-copies, since training drops exact ones. The searched documents stay as they are."""
    for extra in (100, 500, 2000):
        made = [f"{texts[QUERIES + number % 50]} copy{number}" for number in range(extra)]
        yield Run(f"{extra} near-copies of 50", texts[: QUERIES + SEARCHED] + made, SEARCHED + extra)


def boilerplate(texts: list[str]) -> Iterator[Run]:
    """Each document gets one of four footers, made of the words of documents that are not otherwise used."""
    for words in (10, 20, 40, 80):
        rng, spare = random.Random(0), " ".join(texts[-300:]).split()
        footers = [" ".join(rng.sample(spare, words)) for _ in range(4)]
        yield Run(f"footers of {words} words", [f"{text}\n{rng.choice(footers)}" for text in texts])


def vocabulary(texts: list[str]) -> Iterator[Run]:
    return (Run(f"vocabulary {size}", texts, recipe=replace(Recipe(), vocabulary=size)) for size in (200, 800, 3000))


def noise(texts: list[str]) -> Iterator[Run]:
    for share in (0.2, 0.5, 0.8):
        rng = random.Random(0)
        garbled = [
            " ".join(f"x{rng.getrandbits(32):x}" if rng.random() < share else word for word in text.split())
            for text in texts
        ]
        yield Run(f"{share:.0%} of words garbled", garbled)


SPOILERS: list[Callable[[list[str]], Iterator[Run]]] = [count, length, copies, boilerplate, vocabulary, noise]


def label_share(labels: Array, neighbours: Array) -> str:
    found = measures.of_neighbours(labels[QUERIES:], neighbours)
    return f"{measures.label_shares(labels[:QUERIES], found, [K]).mean():.3f}"


def measure(run: Run, labels: Array) -> list[str]:
    bags = analyze(run.texts[: QUERIES + max(run.count, SEARCHED)])
    queries, searched, training = np.arange(QUERIES), QUERIES + np.arange(SEARCHED), QUERIES + np.arange(run.count)
    model, seen = train(bags.take(training), run.recipe), profile(bags.take(training), run.recipe.vocabulary)
    found = search(model, bags.take(queries), bags.take(searched), K, ["ranked", "vector"])
    tfidf = Baselines(bags, searched, 0).tfidf()
    found["TF-IDF"] = measures.nearest(tfidf[queries], tfidf[searched], K)
    figures = (f"{seen.length / math.log(seen.distinct):.1f}", f"{seen.boilerplate:.3f}", f"{seen.covered:.2f}")
    return [run.name, *figures, *(label_share(labels, neighbours) for neighbours in found.values())]


def compare_sweep(texts: list[str], labels: Array) -> None:
    """The sweep's label-free scores, beside the label share of quick models of the same sizes."""
    bags = analyze(texts[: QUERIES + SEARCHED])
    queries, searched = bags.take(np.arange(QUERIES)), bags.take(QUERIES + np.arange(SEARCHED))
    print("dimensions | label-free | bits | label-free | labels by vector | labels by bits")
    points = sweep.sweep(analyze(texts[: sweep.MAX_HELD_OUT + sweep.MAX_TRAINING]), "auto", 0, lambda *_: None)
    for point, model in zip(points, sweep.quick_models(searched, "auto", 0), strict=True):
        found = search(model, queries, searched, K, ["vector", "bits"])
        print(*point, *(label_share(labels, neighbours) for neighbours in found.values()), sep=" | ", flush=True)


def main(path: str, *chosen: str) -> None:
    events = [item for item in readers.read([path], Mapping()) if isinstance(item, Event) and item.label]
    texts = [event.indexed_text for event in events]
    labels = np.unique([str(event.label) for event in events], return_inverse=True)[1]
    print("run | length / ln count | boilerplate | coverage | ranked | vector | TF-IDF")
    for spoil in SPOILERS:
        if spoil.__name__ in chosen or not chosen:
            for run in spoil(texts):
                if QUERIES + run.count <= len(run.texts):
                    print(*measure(run, labels), sep=" | ", flush=True)
    if "sweep" in chosen or not chosen:
        compare_sweep(texts, labels)


if __name__ == "__main__":
    main(*sys.argv[1:])
