"""A backlog of abstracts from Kafka to searchable, per CPU-second of everything but the broker and the sender."""

import signal
import time
from collections.abc import Iterable

import numpy as np

from benchmarks.bench import RUNS, Bench, compare, cpu_seconds, event_of, rates, settle, show
from benchmarks.corpora import Doc, whole_text
from benchmarks.opensearch import OpenSearch
from benchmarks.peers import Tantivy
from nearkin import Publisher
from nearkin.settings import Settings
from tests.servers import RedisServer, wait_until
from tests.support import Role


def run(bench: Bench) -> None:
    documents, ours = bench.abstracts, []
    for _ in range(RUNS):
        with (
            bench.collection(through_kafka=True) as (settings, _, redis),
            Role("ingest", settings) as worker,
            Role("serve", settings) as replica,
        ):
            ours.append(drain(settings, worker.wait_ready(), replica.wait_ready(), redis, documents, len(documents)))
    seconds = {"nearkin": np.sum(ours, axis=1)}
    with bench.opensearch() as peer:
        for name, term_vectors in (("OpenSearch, without Kafka", True), ("and without term vectors", False)):
            seconds[name] = np.array([bulk_load(peer, documents, term_vectors) for _ in range(RUNS)])
    texts = list(map(whole_text, documents))
    in_process = rates({"tantivy, in process": (len(texts), lambda: Tantivy(texts))})
    compare("documents per CPU-second", {name: len(documents) / each for name, each in seconds.items()} | in_process)
    show("nearkin, microseconds a document", breakdown(np.median(ours, axis=0) / len(documents)))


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


def drain(
    settings: Settings, worker: Role, replica: Role, redis: RedisServer, documents: Iterable[Doc], total: int
) -> np.ndarray:
    """The CPU seconds of worker, Redis and replica until `total` documents are searchable and in any graph."""
    pids = worker.process.pid, redis.pid, replica.process.pid
    worker.process.send_signal(signal.SIGSTOP)  # so that it meets a backlog, as the peers do
    with Publisher(settings) as publisher:
        for document in documents:
            publisher.send(event_of(document))
    assert replica.metric("nearkin_index_documents") == 0, "the worker was woken early, and its work not counted"
    before = cpu_seconds(*pids)
    worker.process.send_signal(signal.SIGCONT)
    wait_until(lambda: time.sleep(0.5) or replica.metric("nearkin_index_documents") == total, "ingest", 1200)
    settle(*pids)
    return cpu_seconds(*pids) - before
