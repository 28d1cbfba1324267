"""Costs at 10,000, 100,000 and 1,000,000 abstracts (past the real ones, recombined), and with books."""

import tempfile
import time
from itertools import islice

import numpy as np
import psutil
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from benchmarks import corpora
from benchmarks.bench import RUNS, Bench, event_of, figure, load, show, spread
from benchmarks.corpora import Doc
from benchmarks.ingest import breakdown, bulk_load, drain
from benchmarks.queries import beside_opensearch, by_id, measure
from dbn.evaluation.halves import halve_text
from indexer.store.store import Store
from nearkin.settings import Settings
from tests.support import Role, make_live, nearkin

SIZES = (10_000, 100_000, 1_000_000)
HALVES, BOOKS, ABSTRACTS_A_BOOK = 1000, 500, 300


def run(bench: Bench) -> None:
    cut = [halve_text(doc["text"]) for doc in bench.corpus("arxiv", "test")[:HALVES]]
    for size in SIZES:
        print(f" {size:,} abstracts")
        _through_kafka(bench, lambda size=size: corpora.recombined(bench.abstracts, size), size, cut)
    print(f" {BOOKS} books of {ABSTRACTS_A_BOOK} abstracts each")
    texts = [doc["text"] for doc in corpora.recombined(bench.abstracts, BOOKS * ABSTRACTS_A_BOOK)]
    books = [{"id": f"book{n}", "text": "\n".join(texts[n::BOOKS])} for n in range(BOOKS)]
    _through_kafka(bench, lambda: iter(books), BOOKS, [])
    _commands(bench)


def _through_kafka(bench: Bench, documents, size: int, cut: list[tuple[str, str]]) -> None:
    with bench.collection(through_kafka=True) as (settings, store, redis), Role("ingest", settings) as worker:
        with Role("serve", settings) as replica:
            served, client = psutil.Process(replica.wait_ready().process.pid), redis.client()
            empty = served.memory_info().rss, client.info()["used_memory"]
            spent = drain(settings, worker.wait_ready(), replica, redis, map(event_of, documents()))
            show("ingest, microseconds a document", f"{spent.sum() / size * 1e6:.1f}: {breakdown(spent / size)}")
            in_redis, in_replica = client.info()["used_memory"] - empty[1], served.memory_info().rss - empty[0]
            show("bytes a document", f"Redis {in_redis / size:,.0f}, replica {in_replica / size:,.0f}")
            show("the worker's peak memory", f"{_peak_megabytes(worker.process.pid)} MB")
            ids = [doc["id"] for doc in islice(documents(), 0, None, max(1, size // 5000))]
            rate, times = measure(replica.url, served.pid, ids, by_id(), 1000)
            show("top ten by id over HTTP", f"{figure(rate)} per CPU-second, {spread(times)}")
            if cut:
                load(store, ({"id": f"second{n}", "text": second} for n, (_, second) in enumerate(cut)))
                replica.http.post("/documents?wait=true", json=[]).raise_for_status()
                answers = [replica.http.post("/related", json={"text": first}).json()["related"] for first, _ in cut]
                ours = np.mean([f"second{n}" in [hit["id"] for hit in hits] for n, hits in enumerate(answers)])
                show("half@10", f"{ours:.3f}; exact TF-IDF {_tfidf_halves(documents(), cut):.3f}")
        started = time.perf_counter()
        with Role("serve", settings) as replica:
            replica.wait_ready()
            show("a replica's restart", f"{time.perf_counter() - started:.1f} s")
    if size == SIZES[-1]:
        with bench.opensearch() as peer:
            theirs = bulk_load(peer, documents())
            show(
                "OpenSearch, microseconds a document",
                f"{theirs / size * 1e6:.1f} (nearkin: {theirs / spent.sum():.1f}x)",
            )
            beside_opensearch(peer, ids, rate, times, 200)


def _peak_megabytes(pid: int) -> int:
    with open(f"/proc/{pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) >> 10 for line in status if line.startswith("VmHWM"))


def _tfidf_halves(documents, cut: list[tuple[str, str]]) -> float:
    counter = HashingVectorizer(
        n_features=2**22, alternate_sign=False, norm=None, stop_words="english", dtype=np.float32
    )
    counts = counter.transform(doc["text"] for doc in documents)
    weigh = TfidfTransformer(sublinear_tf=True).fit(counts).transform
    firsts, seconds = (weigh(counter.transform(side)) for side in zip(*cut, strict=True))
    stored = sparse.vstack([seconds, weigh(counts)]).T.tocsr()
    scores = ((firsts[n] @ stored).toarray()[0] for n in range(len(cut)))
    return float(np.mean([(row > row[n]).sum() < 10 and row[n] > 0 for n, row in enumerate(scores)]))


def _commands(bench: Bench) -> None:
    print(" commands on the embedded store, with 100,000 abstracts")
    documents: list[Doc] = list(corpora.recombined(bench.abstracts, 100_000))
    with tempfile.TemporaryDirectory() as home:
        with Store(settings := Settings(home=home)) as store:
            make_live(store, bench.model)
            load(store, documents)
            store.compact()
        for arguments in (["--help"], ["status"], ["related", documents[0]["id"]], ["related", "--text", "robot arms"]):
            times = []
            for _ in range(RUNS):
                time.sleep(0.5)  # the server goes between commands
                started = time.perf_counter()
                nearkin(*arguments, settings=settings)
                times.append(time.perf_counter() - started)
            show(" ".join(arguments), f"{figure(times)} s")
