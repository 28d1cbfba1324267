"""From publishing to searchable, while 1,000 abstracts a second arrive in a loaded collection."""

import http.client
import threading
import time
from collections.abc import Callable
from urllib.parse import quote

import numpy as np

from benchmarks import corpora, opensearch
from benchmarks.bench import Bench, event_of, load, settle, show, spread
from benchmarks.corpora import Doc
from nearkin import Publisher
from tests.support import Role

RATE, SECONDS, WARM_SECONDS, PER_SEND = 1000, 20, 3, 10


def run(bench: Bench) -> None:
    loaded = bench.abstracts
    stream = list(corpora.recombined(loaded, len(loaded) + RATE * (SECONDS + WARM_SECONDS)))[len(loaded) :]
    with (
        bench.collection(through_kafka=True) as (settings, store, _),
        Role("ingest", settings) as worker,
        Role("serve", settings) as replica,
        Publisher(settings) as publisher,
    ):
        load(store, loaded)
        settle(worker.wait_ready().process.pid, replica.wait_ready().process.pid)
        connection = http.client.HTTPConnection(replica.url.removeprefix("http://"))

        def is_served(id: str) -> bool:
            connection.request("GET", f"/related?id={quote(id)}")
            reply = connection.getresponse()
            return bool(reply.read()) and reply.status == 200

        show("nearkin", spread(_delays(stream, lambda docs: [publisher.send(event_of(d)) for d in docs], is_served)))

    with bench.opensearch() as peer:
        peer.load(loaded)
        settle(peer.pid)

        def is_found(id: str) -> bool:
            query = {"query": {"ids": {"values": [id]}}, "_source": False}
            return bool(peer.http.post(opensearch.SEARCH_PATH, json=query).json()["hits"]["hits"])

        for interval in ("1s", "50ms"):  # its default, and about the shortest that it keeps up with
            peer.refresh_every(interval)
            fresh = [doc | {"id": doc["id"] + interval} for doc in stream]
            show(f"OpenSearch, refreshed every {interval}", spread(_delays(fresh, peer.send, is_found)))


def _delays(stream: list[Doc], send: Callable[[list[Doc]], object], is_searchable: Callable[[str], bool]) -> np.ndarray:
    """Milliseconds from just before a send until its last document is found, for every fifth send."""
    sent_at: dict[int, float] = {}

    def send_all() -> None:
        started = time.perf_counter()
        for start in range(0, len(stream), PER_SEND):
            time.sleep(max(0.0, started + start / RATE - time.perf_counter()))
            sent_at[start] = time.perf_counter()
            send(stream[start : start + PER_SEND])

    sender = threading.Thread(target=send_all)
    sender.start()
    delays = []
    for start in range(0, len(stream), 5 * PER_SEND):
        while start not in sent_at or not is_searchable(stream[start + PER_SEND - 1]["id"]):
            time.sleep(0.002)
        if start >= RATE * WARM_SECONDS:
            delays.append((time.perf_counter() - sent_at[start]) * 1000)
    sender.join()
    return np.array(delays)
