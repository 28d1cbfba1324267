"""What a change of model costs: query latency while a replica rebuilds, and re-encoding the store."""

import os
import random
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice

from benchmarks.bench import RUNS, Bench, cpu_seconds, load, settle, show, spread, timed_requests
from benchmarks.queries import by_id
from dbn.recipe import Recipe
from dbn.text.analyzer import analyze
from dbn.training import train
from indexer.store.registry import Registry
from tests.support import Role, make_live
from workers.trainer.backfill import backfill


def run(bench: Bench) -> None:
    ids, chance = [doc["id"] for doc in bench.abstracts], random.Random(0)
    other = train(analyze([doc["text"] for doc in bench.abstracts[:12_000]]), Recipe(finetune_epochs=1, seed=1))
    with bench.collection() as (settings, store, redis), Role("serve", settings) as replica:
        load(store, bench.abstracts)
        settle(replica.wait_ready().process.pid)

        def paced_ids(done: Callable[[], bool]) -> Iterator[str]:
            """About 500 a second, which leaves a core free."""
            while not done():
                for id in chance.choices(ids, k=100):
                    time.sleep(0.0015)
                    yield id

        def has_switched() -> bool:
            return replica.http.get("/related", params={"id": ids[0]}).json()["model"] == Registry(store).live_name()

        for switch in islice(cycle([lambda: make_live(store, other), Registry(store).roll_back]), RUNS):
            usual = timed_requests(replica.url, map(by_id(), islice(paced_ids(bool), 2000)))
            switch()
            during = timed_requests(replica.url, map(by_id(), paced_ids(has_switched)))
            show("queries, usually and during a switch", f"{spread(usual)}; {spread(during)}")

        before = cpu_seconds(os.getpid(), redis.pid)
        backfill(store, other, lambda *_: None)
        rate = len(ids) / (cpu_seconds(os.getpid(), redis.pid) - before).sum()
        show("re-encoding, Redis included", f"{rate:,.0f} documents per CPU-second")
