"""The top ten by id over HTTP from 32 clients: on one core and on two, while writes arrive, and beside batches."""

import json
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice

import numpy as np
import psutil

from benchmarks import corpora
from benchmarks.bench import RUNS, Bench, figure, load, settle, show, timed_requests
from benchmarks.corpora import Doc
from benchmarks.queries import Request, by_id, like
from tests.servers import wait_until
from tests.support import Role

CLIENTS, SECONDS, WRITES_A_SECOND, BATCHES = 32, 3, 1000, 16
_SCRIPT = """
local asked, all, at = {%s}, {}, 0
function init()
  for i, each in ipairs(asked) do
    all[i] = wrk.format(each[2] and "POST" or "GET", each[1], {["Content-Type"] = "application/json"}, each[2])
  end
end
function request() at = at %% #all + 1 return all[at] end
function done(summary, latency)
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3, summary.errors.status)
end
"""


def run(bench: Bench) -> None:
    ids = [doc["id"] for doc in bench.abstracts[::7]]
    arriving = islice(corpora.recombined(bench.abstracts, 10**9), len(bench.abstracts), None)
    with bench.collection() as (settings, store, _):
        load(store, bench.abstracts)
        with Role("serve", settings) as server:
            settle(server.wait_ready().process.pid)
            _beside_batches(server.url, ids)
            _pin(server, {0})
            one = np.median(_under_load("nearkin, on one core", server.url, ids, by_id()))
            _pin(server, os.sched_getaffinity(0))
            show("", f"{np.median(_under_load('on both cores', server.url, ids, by_id())) / one:.2f}x that on one core")
        with Role("serve", settings, processes=2) as server:
            wait_until(lambda: "takes connections too" in server.log, "the second process", 120)
            both = np.median(_under_load("with --processes 2", server.url, ids, by_id()))
            show("", f"{both / one:.2f}x that on one core")
            with _writing(lambda documents: load(store, documents), arriving):
                _under_load(f"the same, with {WRITES_A_SECOND:,} writes a second", server.url, ids, by_id())
    with bench.opensearch() as peer:
        peer.load(bench.abstracts)
        _wrk(peer.url, ids, like(False), 20)  # for its compiler
        _under_load("OpenSearch, on both cores", peer.url, ids, like(False))
        peer.refresh_every("1s")
        with _writing(peer.send, arriving):
            _under_load(f"the same, with {WRITES_A_SECOND:,} writes a second", peer.url, ids, like(False))


def _pin(role: Role, cores: set[int]) -> None:
    for thread in psutil.Process(role.process.pid).threads():
        os.sched_setaffinity(thread.id, cores)


def _under_load(name: str, url: str, ids: list[str], request: Request) -> np.ndarray:
    rates, slowest = np.array([_wrk(url, ids, request, SECONDS) for _ in range(RUNS + 1)])[1:].T
    show(name, f"{figure(rates)} a second, p99 {figure(slowest)} ms")
    return rates


def _wrk(url: str, ids: list[str], request: Request, seconds: int) -> tuple[float, float]:
    """Requests a second, and p99. A client in Python would take a core from the server."""
    asked = (f"{{[=[{path}]=], {f'[=[{body.decode()}]=]' if body else 'nil'}}}" for path, body in map(request, ids))
    with tempfile.NamedTemporaryFile("w") as script:
        print(_SCRIPT % ",".join(asked), file=script, flush=True)
        command = ["wrk", "--threads=1", f"--connections={CLIENTS}", f"--duration={seconds}", f"--script={script.name}"]
        *_, rate, slowest, errors = re.split(r"\s+", subprocess.check_output([*command, url], text=True).strip())
    assert errors == "0", f"{errors} requests failed"
    return float(rate), float(slowest)


@contextmanager
def _repeating(*works: Callable[[], object]) -> Iterator[None]:
    def repeat(work: Callable[[], object]) -> None:
        while not done.is_set():
            work()

    done, threads = threading.Event(), [threading.Thread(target=repeat, args=[work]) for work in works]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def _writing(send: Callable[[list[Doc]], object], documents: Iterator[Doc]):
    def a_tenth_of_a_second() -> None:
        until = time.perf_counter() + 0.1
        send(list(islice(documents, WRITES_A_SECOND // 10)))
        time.sleep(max(0.0, until - time.perf_counter()))

    return _repeating(a_tenth_of_a_second)


def _beside_batches(url: str, ids: list[str]) -> None:
    batch = [("/related", json.dumps({"queries": [{"id": id} for id in ids[:1000]]}).encode())]
    show("a batch of 1,000 alone", f"{figure(timed_requests(url, batch * RUNS))} ms")
    with _repeating(*[lambda: timed_requests(url, batch)] * BATCHES):
        time.sleep(0.5)
        times = timed_requests(url, map(by_id(), islice(cycle(ids), RUNS * 200))).reshape(RUNS, -1)
    show(f"one query beside {BATCHES} such batches", f"p99 {figure(np.percentile(times, 99, axis=1))} ms")
