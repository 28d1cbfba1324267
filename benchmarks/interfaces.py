"""Each feature through each interface, on a small collection and on large ones, with labels and meta."""

import csv
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from benchmarks.bench import Bench, cpu_seconds, settle, timed_requests
from benchmarks.corpora import Doc
from indexer.store.registry import Registry
from indexer.store.store import Store
from nearkin import Client, Publisher, Query
from nearkin.settings import Settings
from tests.support import Role, as_lines, make_live, nearkin

COLLECTIONS = (("reuters", 500), ("livedoor", None), ("wikispeedia", None), ("arxiv", None))
ASKED = 500

Timings = Iterator[tuple[str, float]]


def run(bench: Bench) -> None:
    columns = {}
    for name, size in COLLECTIONS:
        documents = [_with_meta(doc, number) for number, doc in enumerate(bench.corpus(name)[:size])]
        asked = list(islice(cycle(doc["text"] for doc in bench.corpus(name, "test")), ASKED))
        with tempfile.TemporaryDirectory() as folder:
            settings = Settings(home=f"{folder}/home", layers="500-250-125")
            found = dict(_commands(settings, Path(folder), documents, asked))
            with Role("serve", settings) as replica:
                settle(replica.wait_ready().process.pid)
                found |= _over_http(replica.url, documents, asked)
                found |= _from_python(replica.url, documents, asked)
            columns[f"{name} {len(documents):,}"] = found | dict(_through_kafka(bench, settings, documents))
    print(f"  {'':<52}" + "".join(f"{heading:>19}" for heading in columns))
    for row in next(iter(columns.values())):
        print(f"  {row:<52}" + "".join(f"{column[row]:>19,.2f}" for column in columns.values()))


def _with_meta(doc: Doc, number: int) -> Doc:
    meta = {"lot": number % 100, "shelf": f"shelf {number % 7}", "day": f"2026-01-{number % 28 + 1:02}"}
    return {"id": doc["id"], "title": doc.get("title"), "text": doc["text"], "label": doc["label"], "meta": meta}


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _commands(settings: Settings, folder: Path, documents: list[Doc], asked: list[str]) -> Timings:
    (folder / "all.jsonl").write_text(as_lines(documents))
    (folder / "asked.jsonl").write_text(as_lines({"text": text} for text in asked))
    rows = [{key: doc[key] for key in ("id", "title", "text", "label")} | doc["meta"] for doc in documents]
    with (folder / "all.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    (folder / "files").mkdir()
    for number, text in enumerate(asked):
        (folder / "files" / f"{number}.md").write_text(text)
    first, last = documents[0]["id"], documents[-1]["id"]
    for name, arguments in {
        "add, CSV": ["add", folder / "all.csv", "--no-train", "--home", folder / "table"],
        f"add, {ASKED} Markdown files": ["add", folder / "files", "--no-train", "--home", folder / "pages"],
        "add, JSON Lines": ["add", folder / "all.jsonl", "--no-train"],
        "train": ["train"],
        "status": ["status"],
        "related ID": ["related", first],
        f"related --queries, {ASKED} texts": ["related", "--queries", folder / "asked.jsonl", "--json"],
        f"classify --queries, {ASKED} texts": ["classify", "--queries", folder / "asked.jsonl", "--json"],
        "topics": ["topics"],
        "duplicates": ["duplicates"],
        "codes": ["codes"],
        "check --no-sweep": ["check", "--no-sweep"],
        "patch": ["patch", last, '{"private": true}'],
        "delete": ["delete", last],
    }.items():
        yield f"CLI, s: {name}", _seconds(lambda arguments=arguments: nearkin(*arguments, settings=settings))


def _over_http(url: str, documents: list[Doc], asked: list[str]) -> Timings:
    ids = [doc["id"] for doc in documents[: -1 : len(documents) // ASKED]]

    def by_id(path: str, **more: Any) -> list[tuple[str, None]]:
        return [(f"{path}?{urlencode({'id': id, **more})}", None) for id in ids]

    def posted(path: str, bodies: Sequence[Any]) -> list[tuple[str, bytes]]:
        return [(path, json.dumps(body).encode()) for body in bodies]

    texts = [{"text": text} for text in asked]
    for name, requests in {
        "related to an id": by_id("/related"),
        "with k=100": by_id("/related", k=100),
        "with a filter": by_id("/related", where="lot<50"),
        "with why": by_id("/related", why="true"),
        "with diversity": by_id("/related", diversity=0.5),
        "related to a text": posted("/related", texts),
        f"related to {ASKED} texts": posted("/related", [{"queries": texts}] * 3),
        "classify a text": posted("/classify", texts),
        f"classify {ASKED} texts": posted("/classify", [{"queries": texts}] * 3),
        "a text's topics": posted("/topics/distribution", texts),
        "a document": by_id("/documents"),
        **{path: [(path, None)] * 3 for path in ("/topics", "/duplicates", "/codes", "/map")},
        "write one, until searchable": posted("/documents?wait=true", documents[:100]),
        f"write {ASKED}, until searchable": posted("/documents?wait=true", [documents[:ASKED]] * 3),
    }.items():
        yield f"HTTP, ms: {name}", statistics.median(timed_requests(url, requests))


def _from_python(url: str, documents: list[Doc], asked: list[str]) -> Timings:
    with Client(url) as client:
        for name, (call, inputs) in {
            "related to an id": (client.related, [doc["id"] for doc in documents[:ASKED]]),
            "related to a text": (lambda text: client.related(text=text), asked),
            f"related to {ASKED} texts": (client.related_many, [[Query(text=text) for text in asked]] * 3),
            "codes": (lambda _: list(client.codes()), range(3)),
            f"write {ASKED}, until searchable": (lambda some: client.write(some, wait=True), [documents[:ASKED]] * 3),
        }.items():
            times = [_seconds(lambda call=call, each=each: call(each)) for each in inputs]
            yield f"Python, ms: {name}", statistics.median(times) * 1000


def _through_kafka(bench: Bench, trained: Settings, documents: list[Doc]) -> Timings:
    """A small collection is repeated under other ids, since CPU time is counted in hundredths of a second."""
    many = [doc | {"id": number} for number, doc in enumerate(islice(cycle(documents), max(len(documents), 10_000)))]
    with Store(trained) as source, bench.collection(through_kafka=True) as (settings, store, redis):
        make_live(store, Registry(source).live())
        with Role("ingest", settings) as worker, Role("serve", settings) as replica, Client(replica.url) as client:
            pids = worker.wait_ready().process.pid, redis.pid, replica.wait_ready().process.pid
            with Publisher(settings) as publisher:
                for name, send in {
                    "add": lambda doc: publisher.add(**doc),
                    "replace": lambda doc: publisher.add(**doc),
                    "patch": lambda doc: publisher.patch(doc["id"], {"private": True}),
                    "delete": lambda doc: publisher.delete(doc["id"]),
                }.items():
                    before, started = cpu_seconds(*pids).sum(), time.process_time()
                    for doc in many:
                        send(doc)
                    receipt, sending = publisher.flush(), time.process_time() - started
                    client.wait(receipt)
                    settle(*pids)
                    yield f"Kafka, CPU µs: {name}, in the publisher", sending / len(many) * 1e6
                    yield (
                        f"Kafka, CPU µs: {name}, until searchable",
                        (cpu_seconds(*pids).sum() - before) / len(many) * 1e6,
                    )
