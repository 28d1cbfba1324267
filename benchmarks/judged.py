"""What people said is related (nDCG@10), beside BM25, MiniLM and their hybrid; and what each signal adds."""

import re
from collections import defaultdict
from dataclasses import replace

import bm25s
import numpy as np
import Stemmer
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from transformers import AutoModel, AutoTokenizer

from benchmarks import corpora
from benchmarks.bench import Bench, show
from benchmarks.corpora import Doc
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
Answers = list[list[int]]  # each query's best rows


def run(bench: Bench) -> None:
    table: dict[str, dict[str, float]] = defaultdict(dict)
    for name, language in SETS.items():
        folder = bench.folder.parent / "judged" / name
        documents, queries = corpora.read(folder, "docs"), corpora.read(folder, "queries")
        rows = {document["id"]: row for row, document in enumerate(documents)}
        for system, answers in (_nearkin(documents, queries, rows) | _peers(documents, queries, language)).items():
            cells = defaultdict(list)
            for query, answer in zip(queries, answers, strict=True):
                others = [row for row in answer if row != rows.get(query.get("id"))]
                cells["text" if "text" in query else "id"].append(_ndcg(others, {*map(rows.get, query["relevant"])}))
            table[system] |= {f"{name} by {kind}": float(np.mean(cell)) for kind, cell in cells.items()}
    show("", ", ".join([*table["nearkin"], "mean"]))
    for system, cells in table.items():
        show(system, " ".join(f"{cell:.3f}" for cell in [*cells.values(), np.mean([*cells.values()])]))


def _ndcg(answer: list[int], relevant: set[int | None]) -> float:
    gains = 1 / np.log2(np.arange(K) + 2)
    return float(gains[: len(answer)] @ np.isin(answer[:K], list(relevant)) / gains[: len(relevant)].sum())


def _nearkin(documents: list[Doc], queries: list[Doc], rows: dict[str, int]) -> dict[str, Answers]:
    bags = analyze([doc["text"] for doc in documents], [doc.get("title") for doc in documents])
    model = train(bags, Recipe(), teacher="auto")
    models, ranking = {"nearkin": model, "  without the teacher": train(bags, Recipe())}, model.ranking
    for signal, weights in WITHOUT.items():
        fusion = Fusion(ranking.fusion.short._replace(**weights), ranking.fusion.long._replace(**weights))
        models[f"  without {signal}"] = Model(model.lexicon, model.network, {}, ranking=replace(ranking, fusion=fusion))

    def answers(model: Model) -> Answers:
        snapshot = index_of(model, bags)
        asked = [{"text": query["text"]} if "text" in query else {"id": rows[query["id"]]} for query in queries]
        found = Searcher(None, lambda: snapshot).related([Query(**each, k=K + 1, collapse=False) for each in asked])
        return [[int(hit.id) for hit in answer.related] for answer in found]

    return {system: answers(each) for system, each in models.items()}


def _peers(documents: list[Doc], queries: list[Doc], language: str) -> dict[str, Answers]:
    texts = {doc["id"]: f"{doc.get('title', '')}\n\n{doc['text']}".strip() for doc in documents}
    asked = [query.get("text") or texts[query["id"]] for query in queries]
    scores = {"BM25": _bm25([*texts.values()], asked, language), "MiniLM": _minilm([*texts.values()], asked, language)}
    ranks = [(-each).argsort(kind="stable").argsort() for each in scores.values()]
    scores["their hybrid"] = sum(1 / (61 + each) for each in ranks)
    return {peer: (-each).argsort(kind="stable")[:, : K + 1].tolist() for peer, each in scores.items()}


def _bm25(texts: list[str], asked: list[str], language: str) -> np.ndarray:
    def stems(text: str) -> list[str]:
        words = [word for word in re.findall(r"\w\w+", text.lower()) if word not in ENGLISH_STOP_WORDS]
        return stemmer.stemWords(words) or ["?"]

    stemmer, index = Stemmer.Stemmer(language), bm25s.BM25()
    index.index(list(map(stems, texts)), show_progress=False)
    return np.array([index.get_scores(stems(text)) for text in asked])


@torch.inference_mode()
def _minilm(texts: list[str], asked: list[str], language: str) -> np.ndarray:
    """Each model reads as many tokens as it does by default."""
    name, most = ("all-MiniLM-L6-v2", 256) if language == "english" else ("paraphrase-multilingual-MiniLM-L12-v2", 128)
    tokenizer = AutoTokenizer.from_pretrained(f"sentence-transformers/{name}")
    model = AutoModel.from_pretrained(f"sentence-transformers/{name}", dtype=torch.bfloat16)
    distinct, vectors = sorted({*texts, *asked}, key=len), {}
    for start in range(0, len(distinct), 16):
        batch = distinct[start : start + 16]
        heads = [text[: 12 * most] for text in batch]
        tokens = tokenizer(heads, padding=True, truncation=True, max_length=most, return_tensors="pt")
        sums = (model(**tokens).last_hidden_state.float() * tokens["attention_mask"][..., None]).sum(1)
        vectors |= zip(batch, torch.nn.functional.normalize(sums).numpy(), strict=True)
    return np.array([vectors[text] for text in asked]) @ np.array([vectors[text] for text in texts]).T
