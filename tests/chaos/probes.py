"""Queries that never stop, and what must hold of every answer."""

import contextlib
import random
import threading
import time
from collections import Counter

import httpx
import numpy as np

from dbn.errors import ModelError
from indexer.store.registry import Registry
from nearkin.schema.errors import Unavailable
from nearkin.schema.queries import MAX_RESULTS
from tests.chaos.ledger import Version, text_of
from tests.support import planted_text

CODE_TOLERANCE = 2e-3  # codes are stored in half precision


def rest_after(started):
    """How long a loop should pause. On a busy machine it slows down, or it would starve what it is testing."""
    return min(0.03 + 4 * (time.monotonic() - started), 1.0)


class Models(dict):
    """Every model that was seen, by name: the store may since have pruned, lost or damaged it."""

    def __init__(self, store):
        self._registry = Registry(store)

    def fetch(self, name):
        if name and name not in self:
            with contextlib.suppress(ModelError, Unavailable):
                self[name] = self._registry.load(name)
        return self.get(name)


class Probe(threading.Thread):
    """Once a replica is ready, and until a fault ends it, it must answer everything and never step back in time.

    So each state in which it shows a document, absence included, is one of that document's history, and no earlier
    than the last that it showed. That rules out a resurrection as well as a stale edit. One that starts anew must
    show nothing earlier than `floor`.
    """

    def __init__(self, replica, ledger, models, seed):
        super().__init__(daemon=True)
        self.replica, self._ledger, self._models, self._chance = replica, ledger, models, random.Random(seed)
        self._http = httpx.Client(base_url=replica.url, timeout=None, trust_env=False)  # it may be frozen
        self.stopping, self.failure = threading.Event(), None
        self.counts, self.scored_by = Counter(), Counter()
        self.staleness, self._life, self._shown = 0.0, None, {}
        self.floor = {}

    @property
    def answering(self):
        return self._life is not None and self._life is self.replica.life and not self.replica.frozen

    def run(self):
        started = time.monotonic()
        with self._http:
            while not (self.stopping.wait(rest_after(started)) or self.failure):
                life, started = self.replica.life, time.monotonic()
                try:
                    if life and life is self._life:
                        self._ask()
                    elif life and self._is_ready():
                        self._life, self._shown, self.staleness = life, dict(self.floor), 0.0
                except Exception as error:
                    if life is self.replica.life:
                        self.failure = error

    def _is_ready(self):
        with contextlib.suppress(httpx.TransportError):
            return self._http.get("/readyz").is_success
        return False

    def _ask(self):
        id = self._chance.choice(self._ledger.recent)
        found = self._get(f"/documents/{id}", may_be_absent=True)
        self._saw(id, found)
        if self._chance.random() < 0.25:
            self._sweep()
        if self._chance.random() < 0.5:
            answer = self._get("/related", id=id, k=100, may_be_absent=True)
            if not answer:
                return self._saw(id, None)
        else:
            text, by = planted_text(self._chance.randrange(1000), seed=1), self._chance.choice(["vector", "bits"])
            answer = self._get("/related", text=text, by=by, k=20)
            self._check_scores(text, by, answer)
        hits = answer["related"]
        assert len({hit["id"] for hit in hits}) == len(hits), f"an answer has a document twice: {hits}"
        for hit in hits:
            self._saw(hit["id"], hit)

    def _sweep(self):
        """An answer that is not full has every document at one moment, so it shows which are absent too."""
        answer = self._get("/related", text=planted_text(0), by="vector", k=MAX_RESULTS, collapse=False)
        hits = {hit["id"]: hit for hit in answer["related"]}
        for id in self._ledger.ids if answer["model"] and len(hits) < MAX_RESULTS else hits:
            self._saw(id, hits.get(id))
        self.counts["sweeps"] += 1

    def _get(self, path, may_be_absent=False, **parameters):
        reply = self._http.get(path, params=parameters)
        self.counts["queries"] += 1
        if may_be_absent and reply.status_code == 404 and reply.json()["error"] == "unknown_document":
            return None
        assert reply.status_code == 200, f"a query failed with {reply.status_code}: {reply.text}"
        self.staleness = float(reply.headers["Nearkin-Staleness"])
        return reply.json()

    def _saw(self, id, document):
        state = document and Version(document["title"], document.get("meta") or {})
        history, before = self._ledger.history[id], self._shown.get(id, 0)
        assert state in history[before:], f"a replica showed {id} as {history[before]}, and then as {state}"
        self._shown[id] = history.index(state, before)

    def _check_scores(self, text, by, answer):
        """The named model's own codes must give each score, which those of two models together would not."""
        if not (model := self._models.fetch(answer["model"])):
            self.counts["answers whose model was gone"] += bool(answer["model"])
            return
        codes = model.encode_texts([text, *(text_of(hit["title"]) for hit in answer["related"])])
        if by == "vector":
            expected = (1 + codes.vectors[1:] @ codes.vectors[0]) / 2
        else:
            expected = 1 - np.unpackbits(codes.bits[1:] ^ codes.bits[0], axis=1).mean(axis=1)
        scores = [hit["score"] for hit in answer["related"]]
        tolerance = CODE_TOLERANCE if by == "vector" else 1.5 / model.bits  # a unit at zero may round either way
        assert np.allclose(scores, expected, atol=tolerance), f"model {model.name} gives {expected}, not {scores}"
        self.scored_by[model.name] += bool(scores)
