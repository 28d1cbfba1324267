"""A backlog of abstracts from Kafka to searchable, per CPU-second of everything but the broker and the sender."""

import signal
import time
from collections.abc import Iterable

import numpy as np

from benchmarks.bench import RUNS, Bench, compare, cpu_seconds, event_of, figure, rates, settle, show
from benchmarks.corpora import Doc, whole_text
from benchmarks.opensearch import OpenSearch
from benchmarks.peers import Tantivy
from nearkin import Publisher
from nearkin.schema.events import Event
from nearkin.settings import Settings
from tests.servers import RedisServer, wait_until
from tests.support import Role


def run(bench: Bench) -> None:
    documents, changes = bench.abstracts, []
    edited = [doc | {"text": f"{doc['text']} Revised."} for doc in documents]
    patches = [Event(doc["id"], None, meta={"private": True}, patch=True) for doc in documents]
    for _ in range(RUNS):
        with (
            bench.collection(through_kafka=True) as (settings, _, redis),
            Role("ingest", settings) as worker,
            Role("serve", settings) as replica,
        ):
            roles = worker.wait_ready(), replica.wait_ready(), redis
            backlogs = map(event_of, documents), map(event_of, edited), patches
            changes.append([drain(settings, *roles, events) for events in backlogs])
    ours, *again = np.swapaxes(changes, 0, 1)
    seconds = {"nearkin": ours.sum(axis=1)}
    with bench.opensearch() as peer:
        for name, term_vectors in (("OpenSearch, without Kafka", True), ("and without term vectors", False)):
            seconds[name] = np.array([bulk_load(peer, documents, term_vectors) for _ in range(RUNS)])
    texts = list(map(whole_text, documents))
    in_process = rates({"tantivy, in process": (len(texts), lambda: Tantivy(texts))})
    compare("documents per CPU-second", {name: len(documents) / each for name, each in seconds.items()} | in_process)
    show("nearkin, microseconds a document", breakdown(np.median(ours, axis=0) / len(documents)))
    for name, each in zip(("replacing", "patching"), again, strict=True):
        times, parts = (
            figure(each.sum(axis=1) / seconds["nearkin"]),
            breakdown(np.median(each, axis=0) / len(documents)),
        )
        show(f"{name} all, in times the cost of adding", f"{times}: {parts}")


def bulk_load(peer: OpenSearch, documents: Iterable[Doc], term_vectors: bool = True) -> float:
    """Its CPU seconds to fill an empty index, in bulks of 500 with one refresh at the end."""
    peer.create_index(term_vectors)
    settle(peer.pid)
    before = cpu_seconds(peer.pid)
    peer.load(documents)
    settle(peer.pid)
    return float((cpu_seconds(peer.pid) - before).sum())


def breakdown(seconds: np.ndarray) -> str:
    return "worker {:.1f}, Redis {:.1f}, replica {:.1f}".format(*seconds * 1e6)


def drain(settings: Settings, worker: Role, replica: Role, redis: RedisServer, events: Iterable[Event]) -> np.ndarray:
    """The CPU seconds of worker, Redis and replica until all is searchable, in any graph, and rebuilt where due."""
    pids, revision = (worker.process.pid, redis.pid, replica.process.pid), _revision(replica)
    worker.process.send_signal(signal.SIGSTOP)  # so that it meets a backlog, as the peers do
    with Publisher(settings) as publisher:
        for event in events:
            publisher.send(event)
        receipt = publisher.flush()
    assert _revision(replica) == revision, "the worker was woken early, and its work not counted"
    before = cpu_seconds(*pids)
    worker.process.send_signal(signal.SIGCONT)
    asked = {"receipt": receipt, "seconds": 20}
    wait_until(lambda: replica.http.get("/wait", params=asked).json()["searchable"], "ingest", 1200)
    time.sleep(2)  # a replica puts off rebuilding until a flood has ended
    settle(*pids)
    return cpu_seconds(*pids) - before


def _revision(replica: Role) -> int:
    return replica.http.get("/status").json()["replica"]["revision"]
