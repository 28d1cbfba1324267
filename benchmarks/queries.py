"""The top ten by id over one keep-alive HTTP connection, per CPU-second of the server."""

import json
import random
from collections.abc import Callable
from urllib.parse import urlencode

import numpy as np

from benchmarks import corpora, opensearch
from benchmarks.bench import Bench, cpu_seconds, load, settle, show, spread, timed_requests
from benchmarks.opensearch import OpenSearch
from indexer.index.writer import MIN_GRAPH_ROWS
from indexer.replica.follower import Follower
from nearkin.schema.queries import Query
from tests.support import Role

FILTERS = ["lot<900", "lot<500", "lot<100", "lot<20", "lot=7", "lot!=7"]
Request = Callable[[str], tuple[str, bytes | None]]


def by_id(**more: str) -> Request:
    return lambda id: ("/related?" + urlencode({"id": id, "k": 10, **more}), None)


def measure(url: str, pid: int, ids: list[str], request: Request, count: int = 4000) -> tuple[float, np.ndarray]:
    """Queries per CPU-second and each one's milliseconds, after as many to warm up."""
    chance = random.Random(0)
    timed_requests(url, map(request, chance.choices(ids, k=count)))
    settle(pid)
    before = cpu_seconds(pid)
    times = timed_requests(url, map(request, chance.choices(ids, k=count)))
    return count / (cpu_seconds(pid) - before).sum(), times


def run(bench: Bench) -> None:
    documents = [doc | {"meta": {"lot": number % 1000}} for number, doc in enumerate(bench.abstracts)]
    ids = [doc["id"] for doc in documents]
    with bench.collection() as (settings, store, _), Role("serve", settings) as replica:
        replica.wait_ready()
        load(store, documents)
        settle(replica.process.pid)
        ours, times = measure(replica.url, replica.process.pid, ids, by_id())
        show("nearkin", f"{ours:,.0f} per CPU-second, {spread(times)}")
        for where in FILTERS:
            rate, _ = measure(replica.url, replica.process.pid, ids, by_id(where=where), 2000)
            show(f"nearkin, where {where} (of 1,000 lots)", f"{ours / rate:.2f}x the time of none")

    _recall(bench)
    with bench.opensearch() as peer:
        peer.load((doc["id"], doc["text"]) for doc in documents)
        beside_opensearch(peer, ids, ours, times)


def beside_opensearch(peer: OpenSearch, ids: list[str], ours: float, times: np.ndarray, count: int = 4000) -> None:
    for name, tuned in (("default", False), ("tuned", True)):

        def request(id: str, tuned: bool = tuned) -> tuple[str, bytes]:
            return opensearch.SEARCH_PATH, json.dumps(opensearch.more_like_this({"_id": id}, tuned=tuned)).encode()

        rate, theirs = measure(peer.url, peer.pid, ids, request, count)
        ratios = f"nearkin: {ours / rate:.1f}x, p99 1/{np.percentile(theirs, 99) / np.percentile(times, 99):.1f}"
        show(f"OpenSearch more_like_this, {name}", f"{rate:,.0f} per CPU-second, {spread(theirs)} ({ratios})")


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
