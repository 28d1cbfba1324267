"""A backlog of abstracts from Kafka to searchable, per CPU-second of everything but the broker and the sender."""

import json
import os
import signal
import time
from collections.abc import Iterable

import hnswlib
import numpy as np
import torch
from kafka import KafkaConsumer, TopicPartition
from sklearn.feature_extraction.text import CountVectorizer
from threadpoolctl import threadpool_limits

from benchmarks.bench import Bench, compare, cpu_seconds, event_of, settle, show
from benchmarks.corpora import Doc
from benchmarks.opensearch import OpenSearch
from nearkin import Publisher
from nearkin.kafka import broker
from nearkin.settings import Settings
from tests.servers import RedisServer, wait_until
from tests.support import Role

OPENSEARCH = "OpenSearch, bulks of 500, without Kafka"
RUNS = 3  # for each side, of which the best counts: fresh memory costs a virtual machine more at some times


def run(bench: Bench) -> None:
    documents, ours = bench.abstracts, []
    for _ in range(RUNS):
        with (
            bench.collection(through_kafka=True) as (settings, _, redis),
            Role("ingest", settings) as worker,
            Role("serve", settings) as replica,
        ):
            ours.append(drain(settings, worker.wait_ready(), replica.wait_ready(), redis, documents, len(documents)))
    plain = min(_plain_pipeline(settings, documents) for _ in range(RUNS))
    with bench.opensearch() as peer:
        theirs = [bulk_load(peer, documents) for _ in range(RUNS)]
    best, peers = min(ours, key=sum), {"the plain pipeline": plain, OPENSEARCH: min(map(sum, theirs))}
    compare("documents per CPU-second", len(documents) / best.sum(), {n: len(documents) / s for n, s in peers.items()})
    show("nearkin, microseconds a document", breakdown(best / len(documents)))
    for name, runs in (("nearkin", ours), ("OpenSearch", theirs)):
        show(f"{name}, microseconds in each run", ", ".join(f"{run.sum() / len(documents) * 1e6:.1f}" for run in runs))


def bulk_load(peer: OpenSearch, documents: Iterable[Doc]) -> np.ndarray:
    """Its CPU seconds to fill an empty index."""
    peer.create_index()
    settle(peer.pid)
    before = cpu_seconds(peer.pid)
    peer.load((doc["id"], doc["text"]) for doc in documents)
    settle(peer.pid)
    return cpu_seconds(peer.pid) - before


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


def _plain_pipeline(settings: Settings, documents: list[Doc]) -> float:
    """The same job, each step by the usual call of the usual library, in batches of 500. Returns its CPU seconds."""
    counter = CountVectorizer(max_features=2000, stop_words="english", dtype=np.float32)
    counter.fit(doc["text"] for doc in documents[:5000])
    sizes = [len(counter.vocabulary_), 500, 250, 125, 10]
    layers = [part for i in range(4) for part in (torch.nn.Linear(*sizes[i : i + 2]), torch.nn.Sigmoid())]
    network = torch.nn.Sequential(*layers[:-1])
    graph = hnswlib.Index("l2", 10)
    graph.init_index(len(documents), M=16, ef_construction=200)
    consumer = KafkaConsumer(bootstrap_servers=settings.kafka, auto_offset_reset="earliest", max_poll_records=500)
    consumer.assign([TopicPartition(settings.events_topic, number) for number in range(broker.PARTITIONS)])
    with consumer, RedisServer() as redis, torch.inference_mode(), threadpool_limits(1):
        client, before = redis.client(), cpu_seconds(os.getpid(), redis.pid)
        while graph.element_count < len(documents):
            if events := [json.loads(record.value) for records in consumer.poll(1000).values() for record in records]:
                counts = counter.transform([event["text"] for event in events]).toarray()
                codes = network(torch.from_numpy(counts)).numpy()
                pipeline = client.pipeline(transaction=False)
                for event, code in zip(events, codes, strict=True):
                    pipeline.hset(
                        f"document:{event['id']}", mapping={"code": code.tobytes(), "title": event.get("title", "")}
                    )
                pipeline.execute()
                graph.add_items(codes, num_threads=1)
        return float((cpu_seconds(os.getpid(), redis.pid) - before).sum())
