"""What the benchmarks share: their documents, model and servers, and how CPU time is counted."""

import functools
import http.client
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks import corpora
from benchmarks.corpora import Doc
from benchmarks.opensearch import OpenSearch
from dbn.model.model import Model
from dbn.recipe import Recipe
from dbn.text.analyzer import analyze
from indexer.store.store import Store
from nearkin.schema.events import Event
from nearkin.settings import Settings
from tests.servers import KafkaServer, RedisServer
from tests.support import fresh_settings, make_live
from workers.ingest.batches import Batches

RUNS = 5


class Bench(ExitStack):
    """Everything is made on first use, and servers are stopped at the end."""

    def __init__(self, folder: Path, model_file: Path | None) -> None:
        super().__init__()
        self.folder, self._model_file = folder, model_file

    @functools.cache  # noqa: B019
    def corpus(self, name: str, split: str = "train") -> list[Doc]:
        if (self.folder / name).is_dir():
            return corpora.read(self.folder / name, split)
        from workers.cli.demo import docstrings

        print(f"({self.folder / name} is missing: recombined docstrings stand in for it)", file=sys.stderr)
        real = [{"id": e.id, "title": e.title, "text": e.text, "label": e.id.split(".")[1]} for e in docstrings()]
        made = list(corpora.recombined(list({doc["id"]: doc for doc in real}.values()), 22_000))
        return made[:20_000] if split == "train" else made[20_000:]

    @property
    def abstracts(self) -> list[Doc]:
        return self.corpus("arxiv")

    @functools.cached_property
    def model(self) -> Model:
        """Trained on the abstracts with the default recipe."""
        if self._model_file and self._model_file.exists():
            return Model.from_bytes(self._model_file.read_bytes())
        from dbn.training import train

        bags = analyze([doc["text"] for doc in self.abstracts], [doc.get("title") for doc in self.abstracts])
        model = train(bags, Recipe(), teacher="auto")
        if self._model_file:
            self._model_file.write_bytes(model.to_bytes())
        return model

    @functools.cached_property
    def kafka(self) -> KafkaServer:
        return self.enter_context(KafkaServer())

    @contextmanager
    def opensearch(self) -> Iterator[OpenSearch]:
        """Warmed by loading the abstracts twice, and then emptied."""
        with OpenSearch() as peer:
            for _ in range(2):
                peer.create_index()
                peer.load(self.abstracts)
            peer.create_index()
            settle(peer.pid)
            yield peer

    @contextmanager
    def collection(self, through_kafka: bool = False, **more: Any) -> Iterator[tuple[Settings, Store, RedisServer]]:
        """An empty collection with the model live, on a Redis of its own that keeps an append-only file."""
        with RedisServer() as redis:
            kafka = {"kafka": self.kafka.address, "kafka_session_seconds": 120} if through_kafka else {}
            settings = fresh_settings(redis.url, **kafka, **more)
            with Store(settings) as store:
                make_live(store, self.model)
                yield settings, store, redis


def event_of(doc: Doc) -> Event:
    return Event(doc["id"], doc["text"], doc.get("title"), meta=doc.get("meta"))


def load(store: Store, documents: Iterable[Doc]) -> None:
    batches, events = Batches(store), map(event_of, documents)
    while batch := list(islice(events, 2000)):
        batches.apply(batch)


def cpu_seconds(*pids: int) -> np.ndarray:
    """Of each process, with the children that it has waited for."""
    return np.array([sum(psutil.Process(pid).cpu_times()[:4]) for pid in pids])


def settle(*pids: int) -> None:
    """Wait for background work, such as merging segments or linking the graph, so that it is counted."""
    before = -1.0
    while (now := cpu_seconds(*pids).sum()) > before + 0.02:
        before = now
        time.sleep(0.5)


def rates(works: dict[str, tuple[int, Callable[[], object]]]) -> dict[str, np.ndarray]:
    """For each count and work, items per CPU-second of this process. They take turns, after one to warm up."""
    spent = np.zeros((RUNS + 1, len(works)))
    for turn in spent:
        for place, (count, work) in enumerate(works.values()):
            started = time.process_time()
            work()
            turn[place] = count / (time.process_time() - started)
    return dict(zip(works, spent[1:].T, strict=True))


def timed_requests(url: str, requests: Iterable[tuple[str, bytes | None]]) -> np.ndarray:
    """Milliseconds for each (path, body), sent one after another over one connection."""
    connection, times = http.client.HTTPConnection(url.removeprefix("http://")), []
    for path, body in requests:
        started = time.perf_counter()
        connection.request("POST" if body else "GET", path, body, {"content-type": "application/json"} if body else {})
        reply = connection.getresponse()
        content = reply.read()
        times.append((time.perf_counter() - started) * 1000)
        assert reply.status == 200, content
    return np.array(times)


def spread(milliseconds: np.ndarray) -> str:
    return f"p50 {np.percentile(milliseconds, 50):.2f} ms, p99 {np.percentile(milliseconds, 99):.2f} ms"


def show(name: str, figure: str) -> None:
    print(f"  {name:<52}{figure}", flush=True)


def figure(runs: Iterable[float]) -> str:
    """The median, and the lowest and highest."""
    low, middle, high = np.percentile(list(runs), [0, 50, 100])
    digits = 0 if middle >= 100 else 1 if middle >= 10 else 2
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def compare(unit: str, runs: dict[str, np.ndarray]) -> None:
    """nearkin comes first."""
    (name, ours), *peers = runs.items()
    show(name, f"{figure(ours)} {unit}")
    for name, theirs in peers:
        show(name, f"{figure(theirs)} (nearkin: {np.median(ours) / np.median(theirs):,.1f}x)")
