"""Same topic (p@10, p@100) and same subject (half@10, links@10), on five labelled corpora."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer, HashingVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from benchmarks import opensearch
from benchmarks.bench import Bench, show
from benchmarks.corpora import Doc
from dbn.evaluation.halves import halve_text
from tests.support import as_lines, nearkin

CORPORA = ["20news", "reuters", "wikispeedia", "livedoor", "arxiv"]
QUERIES, HALVES, SHORTEST_HALVED = 2000, 1000, 360
_JAPANESE = "\u3040-\u30ff\u4e00-\u9fff"


class System(Protocol):
    ways: tuple[str, ...]

    def fit(self, documents: list[Doc]) -> None: ...
    def add(self, documents: list[Doc]) -> None: ...
    def ask(self, texts: list[str], k: int, way: str) -> list[list[str]]: ...


class Nearkin:
    """Through the command line, on an embedded store."""

    ways = ("ranked", "vector", "bits")

    def __init__(self, folder: Path, recipe: str) -> None:
        self._file, self._settings = folder / "records.jsonl", {"home": folder / "home", "recipe": recipe, "layers": ""}

    def fit(self, documents: list[Doc]) -> None:
        self.add(documents)
        nearkin("train", **self._settings)

    def add(self, documents: list[Doc]) -> None:
        self._file.write_text(as_lines({"id": doc["id"], "text": doc["text"]} for doc in documents))
        nearkin("add", "--no-train", self._file, **self._settings)

    def ask(self, texts: list[str], k: int, way: str) -> list[list[str]]:
        self._file.write_text(as_lines({"text": text} for text in texts))
        lines = nearkin("related", "--queries", self._file, "-k", k, "--by", way, "--json", **self._settings).stdout
        return [[hit["id"] for hit in json.loads(line)["related"]] for line in lines.split("\n") if line]


class Cosine:
    """Exact search by sublinear TF-IDF, or by LSA of it."""

    ways = ("",)

    def __init__(self, dimensions: int | None = None) -> None:
        weighting = TfidfTransformer(sublinear_tf=True)
        if dimensions:
            counts = CountVectorizer(analyzer=_terms, min_df=2, max_df=0.5, max_features=20_000, dtype=np.float32)
            self._steps = make_pipeline(counts, weighting, TruncatedSVD(dimensions, random_state=0), Normalizer())
        else:
            counts = HashingVectorizer(analyzer=_terms, n_features=2**22, alternate_sign=False, norm=None)
            self._steps = make_pipeline(counts, weighting)

    def fit(self, documents: list[Doc]) -> None:
        self._ids = [doc["id"] for doc in documents]
        self._stored = self._steps.fit_transform([doc["text"] for doc in documents])

    def add(self, documents: list[Doc]) -> None:
        self._ids += [doc["id"] for doc in documents]
        stack = sparse.vstack if sparse.issparse(self._stored) else np.vstack
        self._stored = stack([self._stored, self._steps.transform([doc["text"] for doc in documents])])

    def ask(self, texts: list[str], k: int, way: str) -> list[list[str]]:
        scores = self._steps.transform(texts) @ self._stored.T
        nearest = np.argpartition(-(scores.toarray() if sparse.issparse(scores) else scores), k)[:, :k]
        return [[self._ids[number] for number in row] for row in nearest]


class MoreLikeThis:
    ways = ("default", "tuned")

    def __init__(self, server: opensearch.OpenSearch) -> None:
        self._server = server

    def fit(self, documents: list[Doc]) -> None:
        self._server.create_index()
        self.add(documents)

    def add(self, documents: list[Doc]) -> None:
        self._server.load({"id": doc["id"], "text": doc["text"]} for doc in documents)

    def ask(self, texts: list[str], k: int, way: str) -> list[list[str]]:
        return [self._server.related(text, k, tuned=way == "tuned") for text in texts]


def run(bench: Bench) -> None:
    for name in CORPORA:
        print(f" {name}")
        train, test = bench.corpus(name), bench.corpus(name, "test")[:QUERIES]
        with _systems() as systems:
            for title, system in systems.items():
                for way, figures in _measure(system, train, test).items():
                    show(f"{title} {way}", "  ".join(f"{measure} {value:.3f}" for measure, value in figures.items()))


@contextmanager
def _systems() -> Iterator[dict[str, System]]:
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as two, opensearch.OpenSearch() as server:
        yield {
            "nearkin": Nearkin(Path(one), "default"),
            "nearkin, classic recipe": Nearkin(Path(two), "classic"),
            "TF-IDF": Cosine(),
            "LSA, 128-D": Cosine(128),
            "LSA, 10-D": Cosine(10),
            "OpenSearch": MoreLikeThis(server),
        }


def _measure(system: System, train: list[Doc], test: list[Doc]) -> dict[str, dict[str, float]]:
    known, figures = {doc["id"]: doc for doc in train}, {way: {} for way in system.ways}
    system.fit(train)
    for way in system.ways:
        for k in (10, 100):
            answers = system.ask([doc["text"] for doc in test], k, way)
            pairs = [(query, known[id]) for query, ids in zip(test, answers, strict=True) for id in ids]
            figures[way][f"p@{k}"] = sum(bool(_labels(a) & _labels(b)) for a, b in pairs) / k / len(test)
            if k == 10 and "links" in test[0]:
                linked = sum(a["id"] in b["links"] or b["id"] in a["links"] for a, b in pairs)
                figures[way]["links@10"] = linked / k / len(test)
    cut = [halve_text(doc["text"]) for doc in test if len(doc["text"]) >= SHORTEST_HALVED][:HALVES]
    system.add([{"id": f"second-{number}", "text": second} for number, (_, second) in enumerate(cut)])
    for way in system.ways:
        answers = system.ask([first for first, _ in cut], 10, way)
        figures[way]["half@10"] = np.mean([f"second-{number}" in ids for number, ids in enumerate(answers)])
    return figures


def _labels(doc: Doc) -> set[str]:
    return set(doc.get("labels") or [doc["label"]])


def _terms(text: str) -> list[str]:
    words = re.findall(rf"[^\W\d_{_JAPANESE}]{{2,}}", text.lower())
    return [word for word in words if word not in ENGLISH_STOP_WORDS] + re.findall(rf"(?=([{_JAPANESE}]{{2}}))", text)
