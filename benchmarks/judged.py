"""What people said is related (nDCG@10), beside each peer; and what each signal adds."""

import functools
from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks import corpora
from benchmarks.bench import Bench, show
from benchmarks.corpora import Doc, whole_text
from benchmarks.opensearch import OpenSearch
from benchmarks.peers import MiniLm, Tantivy, bm25_scores
from dbn.model.fusion import Fusion
from dbn.model.model import Model
from dbn.recipe import Recipe
from dbn.text.analyzer import analyze
from dbn.training import train
from indexer.search.searcher import Searcher
from indexer.search.standalone import index_of
from nearkin.schema.queries import Query

SETS = {"man-en": "english", "man-de": "german", "man-ru": "russian"} | dict.fromkeys(
    ("hadoop", "forum", "cranfield"), "english"
)
WITHOUT = {
    "BM25": {"cosine": 1.0},
    "the cosine": {"cosine": 0.0},
    "naming of titles": {"named": 0.0, "names": 0.0, "title": 0.0},
    "the bonus for having all words": {"cover": 0.0},
    "meaning": {"meaning": 0.0, "terms_meaning": 0.0},
    "the DBN's codes": {"codes": 0.0, "terms_codes": 0.0},
}
K = 10
NO_TEACHER, HYBRID, TANTIVY, OPENSEARCH = "nearkin, no teacher", "BM25 and MiniLM", "tantivy", "OpenSearch"
Asked = list[str | int]  # a text, or a document's row
Answers = list[list[int]]  # each query's best rows


def run(bench: Bench) -> None:
    show("", ", ".join([*table(bench)["nearkin"], "mean"]))
    for system, cells in table(bench).items():
        show(system, " ".join(f"{cell:.3f}" for cell in [*cells.values(), np.mean([*cells.values()])]))


@functools.cache
def table(bench: Bench) -> dict[str, dict[str, float]]:
    """Each system's score on each set, by id and by text."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for name, language in SETS.items():
        folder = bench.folder.parent / "judged" / name
        documents, queries = corpora.read(folder, "docs"), corpora.read(folder, "queries")
        rows = {document["id"]: row for row, document in enumerate(documents)}
        asked = [query["text"] if "text" in query else rows[query["id"]] for query in queries]
        texts = list(map(whole_text, documents))
        systems = _nearkin(documents, asked) | _exact(texts, asked, language) | _engines(texts, asked, language)
        for system, answers in systems.items():
            cells = defaultdict(list)
            for query, answer in zip(queries, answers, strict=True):
                others = [row for row in answer if row != rows.get(query.get("id"))]
                cells["text" if "text" in query else "id"].append(_ndcg(others, {*map(rows.get, query["relevant"])}))
            found[system] |= {f"{name} by {kind}": float(np.mean(cell)) for kind, cell in cells.items()}
    return found


def _ndcg(answer: list[int], relevant: set[int | None]) -> float:
    gains = 1 / np.log2(np.arange(K) + 2)
    return float(gains[: len(answer[:K])] @ np.isin(answer[:K], list(relevant)) / gains[: len(relevant)].sum())


def _nearkin(documents: list[Doc], asked: Asked) -> dict[str, Answers]:
    bags = analyze([doc["text"] for doc in documents], [doc.get("title") for doc in documents])
    model = train(bags, Recipe(), teacher="auto")
    models, ranking = {"nearkin": model, NO_TEACHER: train(bags, Recipe())}, model.ranking
    for signal, weights in WITHOUT.items():
        fusion = Fusion(ranking.fusion.short._replace(**weights), ranking.fusion.long._replace(**weights))
        models[f"  without {signal}"] = Model(model.lexicon, model.network, {}, ranking=replace(ranking, fusion=fusion))

    def answers(model: Model) -> Answers:
        snapshot = index_of(model, bags)
        subjects = [{"text" if isinstance(each, str) else "id": each} for each in asked]
        found = Searcher(None, lambda: snapshot).related([Query(**each, k=K + 1, collapse=False) for each in subjects])
        return [[int(hit.id) for hit in answer.related] for answer in found]

    return {system: answers(each) for system, each in models.items()}


def _exact(texts: list[str], asked: Asked, language: str) -> dict[str, Answers]:
    questions = [each if isinstance(each, str) else texts[each] for each in asked]
    vectors = MiniLm(language).encode(texts + questions)
    scores = {
        "BM25": bm25_scores(texts, questions, language),
        "MiniLM": vectors[len(texts) :] @ vectors[: len(texts)].T,
    }
    scores[HYBRID] = sum(1 / (61 + (-each).argsort(kind="stable").argsort()) for each in scores.values())
    return {peer: (-each).argsort(kind="stable")[:, : K + 1].tolist() for peer, each in scores.items()}


def _engines(texts: list[str], asked: Asked, language: str) -> dict[str, Answers]:
    """A text is asked by BM25, and a document by `more_like_this`."""
    tantivy, found = Tantivy(texts, language), {}
    with OpenSearch() as server:
        server.create_index(language=language)
        server.load({"id": str(row), "text": text} for row, text in enumerate(texts))
        for tuned, suffix in ((True, ""), (False, ", defaults")):
            found[TANTIVY + suffix] = [
                tantivy.search(each, K + 1) if isinstance(each, str) else tantivy.related(each, K + 1, tuned)
                for each in asked
            ]
            ids = (
                server.search(each, K + 1) if isinstance(each, str) else server.related({"_id": str(each)}, tuned=tuned)
                for each in asked
            )
            found[OPENSEARCH + suffix] = [list(map(int, each)) for each in ids]
    return found
