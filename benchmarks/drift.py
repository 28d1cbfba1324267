"""Ten of 20news's groups, then a stream of the other ten, with a trainer left to itself."""

import random
import time

import numpy as np

from benchmarks.bench import Bench, load, show
from benchmarks.corpora import Doc
from dbn.model.model import Model
from dbn.recipe import Recipe
from dbn.text.analyzer import analyze
from dbn.training import train
from indexer.store.coordination import Coordination
from indexer.store.registry import Registry
from indexer.store.store import Store
from tests.servers import RedisServer
from tests.support import fresh_settings
from workers.trainer.policy import Policy
from workers.trainer.role import Trainer

STEADY, PER_TICK = 1000, 1000


def run(bench: Bench) -> None:
    documents, queries = bench.corpus("20news"), bench.corpus("20news", "test")[:4000]
    labels = sorted({doc["label"] for doc in documents})
    first = set(random.Random(0).sample(labels, len(labels) // 2))
    old, new = ([doc for doc in documents if (doc["label"] in first) == side] for side in (True, False))
    with RedisServer() as redis, Store(settings := fresh_settings(redis.url)) as store:
        trainer = Trainer(settings, store)
        trainer.policy = Policy(rest=0)  # the stream waits for the trainer here, so the trainer need not rest
        steps = [("the first ten groups", old[:-STEADY]), ("more of the same", old[-STEADY:])]
        steps += [("the other ten", new[start : start + PER_TICK]) for start in range(0, len(new), PER_TICK)]
        for name, arriving in steps:
            load(store, arriving)
            started, live = time.time(), Registry(store).live_name()
            trainer.tick()
            made = [record for record in Registry(store).records() if record.created > started]
            done = [f"{r.cause}, {r.seconds:.0f} s, {'accepted' if r.accepted else 'refused'}" for r in made]
            drift = Coordination(store).read("drift", dict) if live and not made else None
            show(f"{len(arriving):,} of {name}", done[0] if done else f"no training; {drift}")
        refreshed = Registry(store).live()
    for name, model in (
        ("left to itself", refreshed),
        ("trained on all", train(analyze([d["text"] for d in documents]), Recipe())),
    ):
        hits = _precision(model, documents, queries)
        was_first = np.array([query["label"] in first for query in queries])
        show(
            f"vector p@100, {name}",
            f"old groups {hits[was_first].mean():.3f}, new groups {hits[~was_first].mean():.3f}",
        )


def _precision(model: Model, documents: list[Doc], queries: list[Doc]) -> np.ndarray:
    stored, asked = (model.encode_texts([doc["text"] for doc in docs]).vectors for docs in (documents, queries))
    labels, nearest = np.array([doc["label"] for doc in documents]), np.argpartition(-asked @ stored.T, 100)[:, :100]
    return (labels[nearest] == np.array([[query["label"]] for query in queries])).mean(axis=1)
