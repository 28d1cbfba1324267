"""Searches from two threads on a million documents, queries while typing, and one with many copies, in process."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from benchmarks import corpora
from benchmarks.bench import RUNS, Bench, figure, show, spread
from benchmarks.corpora import Doc
from dbn.text.analyzer import analyze
from indexer.index.writer import IndexWriter
from indexer.search.searcher import Searcher
from indexer.store.records import Record
from nearkin.schema.queries import Query


def run(bench: Bench) -> None:
    documents, chance = corpora.recombined(bench.abstracts, 1_000_000), random.Random(0)
    writer = IndexWriter(bench.model)
    by_id = [Query(id=doc["id"]) for doc in chance.choices(bench.abstracts, k=3000)]
    titles = [doc["title"] for doc in chance.choices(bench.abstracts, k=2000)]

    searcher = _grown(writer, islice(documents, 100_000))
    _times(searcher, [Query(text="warmt wa", typing=True), *by_id[:100]])
    show("100,000 documents, by id", spread(_times(searcher, by_id)))
    show("by a title", spread(_times(searcher, [Query(text=title) for title in titles])))
    typed = [Query(text=title[: chance.randrange(1, 50)], typing=True) for title in titles]
    show("by the start of a title, while typing", spread(_times(searcher, typed)))
    searcher = _grown(writer, (bench.abstracts[0] | {"id": f"copy{number}"} for number in range(50_000)))
    show("by the id of one with 50,000 copies", spread(_times(searcher, [Query(id="copy7")] * 500)))

    searcher = _grown(writer, islice(documents, 850_000))
    one, two = np.array([[_rate(searcher, by_id, threads) for threads in (1, 2)] for _ in range(RUNS)]).T
    show("a million documents, one thread and two", f"{figure(one)} and {figure(two)} a second: {figure(two / one)}x")


def _rate(searcher: Searcher, queries: list[Query], threads: int) -> float:
    with ThreadPoolExecutor(threads) as pool:
        started = time.perf_counter()
        list(pool.map(searcher.related, [queries] * threads))
        return threads * len(queries) / (time.perf_counter() - started)


def _grown(writer: IndexWriter, documents: Iterator[Doc]) -> Searcher:
    while batch := list(islice(documents, 2000)):
        bags = analyze([doc["text"] for doc in batch], [doc["title"] for doc in batch]).blobs()
        writer.add([Record(d["id"].encode(), b"", b"", b"{}", b"", bag) for d, bag in zip(batch, bags, strict=True)])
    snapshot = writer.publish()
    return Searcher(None, lambda: snapshot)


def _times(searcher: Searcher, queries: list[Query]) -> np.ndarray:
    ends = [time.perf_counter()]
    for query in queries:
        searcher.related([query])
        ends.append(time.perf_counter())
    return np.diff(ends) * 1000
