"""The top ten per CPU-second: by id over one keep-alive HTTP connection, and by id and by a title in process."""

import json
import random
from collections.abc import Callable
from urllib.parse import urlencode

import numpy as np

from benchmarks import corpora, opensearch
from benchmarks.bench import RUNS, Bench, compare, cpu_seconds, load, rates, settle, show, spread, timed_requests
from benchmarks.opensearch import OpenSearch
from benchmarks.peers import Tantivy
from indexer.index.writer import MIN_GRAPH_ROWS
from indexer.replica.follower import Follower
from indexer.search.searcher import Searcher
from nearkin.schema.queries import Query
from tests.support import Role

FILTERS = ["lot<900", "lot<500", "lot<100", "lot<20", "lot=7", "lot!=7"]
Request = Callable[[str], tuple[str, bytes | None]]


def by_id(**more: str) -> Request:
    return lambda id: ("/related?" + urlencode({"id": id, "k": 10, **more}), None)


def like(tuned: bool) -> Request:
    return lambda id: (opensearch.SEARCH_PATH, json.dumps(opensearch.more_like_this({"_id": id}, tuned=tuned)).encode())


def measure(url: str, pid: int, ids: list[str], request: Request, count: int = 2000) -> tuple[np.ndarray, np.ndarray]:
    """Queries per CPU-second in each run and every query's milliseconds, after two runs to warm up."""
    chance, found, times = random.Random(0), [], []
    timed_requests(url, map(request, chance.choices(ids, k=2 * count)))
    settle(pid)
    for _ in range(RUNS):
        before = cpu_seconds(pid)
        times.append(timed_requests(url, map(request, chance.choices(ids, k=count))))
        found.append(count / (cpu_seconds(pid) - before).sum())
    return np.array(found), np.concatenate(times)


def run(bench: Bench) -> None:
    documents = [doc | {"meta": {"lot": number % 1000}} for number, doc in enumerate(bench.abstracts)]
    ids = [doc["id"] for doc in documents]
    with bench.collection() as (settings, store, _), Role("serve", settings) as replica:
        load(store, documents)
        settle(replica.wait_ready().process.pid)
        ours, times = measure(replica.url, replica.process.pid, ids, by_id(), 4000)
        for where in FILTERS:
            found, _ = measure(replica.url, replica.process.pid, ids, by_id(where=where), 1000)
            show(f"where {where} (of 1,000 lots)", f"{np.median(ours) / np.median(found):.2f}x the time of none")
        _in_process(bench, Follower.load(store, bench.model).searcher())
    with bench.opensearch() as peer:
        peer.load(documents)
        beside_opensearch(peer, ids, ours, times)
    _recall(bench)


def _in_process(bench: Bench, searcher: Searcher) -> None:
    """The titles are those of abstracts that are not in the index."""
    peer, chance = Tantivy(list(map(corpora.whole_text, bench.abstracts))), random.Random(0)
    rows, titles = chance.sample(range(len(bench.abstracts)), 2000), [d["title"] for d in bench.corpus("arxiv", "test")]
    ids, titles = [bench.abstracts[row]["id"] for row in rows], titles[:2000]
    by_ids = {
        "nearkin": (len(ids), lambda: [searcher.related([Query(id=id)]) for id in ids]),
        "tantivy more_like_this, default": (500, lambda: [peer.related(row, 10) for row in rows[:500]]),
        "tantivy more_like_this, tuned": (500, lambda: [peer.related(row, 10, True) for row in rows[:500]]),
    }
    compare("per CPU-second, by id in process", rates(by_ids))
    by_titles = {
        "nearkin": (len(titles), lambda: [searcher.related([Query(text=title)]) for title in titles]),
        "tantivy BM25": (len(titles), lambda: [peer.search(title, 10) for title in titles]),
    }
    compare("per CPU-second, by a title in process", rates(by_titles))


def beside_opensearch(peer: OpenSearch, ids: list[str], ours: np.ndarray, times: np.ndarray, count: int = 1000) -> None:
    found = {f"nearkin, {spread(times)}": ours}
    for name, tuned in (("default", False), ("tuned", True)):
        theirs, times = measure(peer.url, peer.pid, ids, like(tuned), count)
        found[f"OpenSearch, {name}, {spread(times)}"] = theirs
    compare("per CPU-second, by id over HTTP", found)


def _recall(bench: Bench) -> None:
    """On the fewest documents that get a graph."""
    documents = corpora.recombined(bench.abstracts, 4 * MIN_GRAPH_ROWS)
    with bench.collection() as (settings, store, _), Role("serve", settings) as replica:
        replica.wait_ready()
        load(store, (doc | {"id": str(number % MIN_GRAPH_ROWS)} for number, doc in enumerate(documents)))
        settle(replica.process.pid)
        exact, asked = (
            Follower.load(store, bench.model).searcher(),
            [Query(id=id, by="vector") for id in range(1000)],
        )
        found = 0
        for query, answer in zip(asked, exact.related(asked), strict=True):
            served = replica.http.get("/related", params={"id": query.id, "by": "vector"}).json()["related"]
            found += len({hit["id"] for hit in served} & {hit.id for hit in answer.related})
        show("HNSW recall@10, all replaced three times", f"{found / 10 / len(asked):.4f}")
