"""Planted documents, a small trained model, and the product's commands as real processes."""

import functools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import httpx

from nearkin.schema.events import from_record
from nearkin.settings import Settings
from tests.servers import free_port, wait_until

TOPICS = 6
NEARKIN = [sys.executable, "-m", "workers"]
ROOT = Path(__file__).parent.parent


def planted_text(number, topic=None, seed=0):
    """Words of one topic, words common to all, and a few that only this document has."""
    topic = number % TOPICS if topic is None else topic
    chance = random.Random(f"{seed} {number}")
    words = [f"topic{topic}word{chance.randrange(120)}" for _ in range(30)]
    words += [f"common{chance.randrange(30)}" for _ in range(20)]
    words += [f"own{seed}x{number}x{i}" for i in range(3)]
    chance.shuffle(words)
    return " ".join(words)


def planted(count, start=0, topics=range(TOPICS), seed=0):
    """Records whose `meta` tells their topic."""
    records = []
    for number in range(start, start + count):
        topic = topics[number % len(topics)]
        text, meta = planted_text(number, topic, seed), {"topic": topic, "number": number}
        records.append({"id": f"d{number}", "title": f"Document {number}", "text": text, "meta": meta})
    return records


@functools.cache
def small_model(seed=0):
    from dbn.recipe import Recipe
    from dbn.text.analyzer import analyze
    from dbn.training import train

    texts = [record["text"] for record in planted(360)]
    return train(analyze(texts), Recipe.named(layers=(64, 32), seed=seed), device="cpu")


def fresh_settings(redis_url, **more):
    """A collection that no other test uses."""
    return Settings.load(redis_url=redis_url, collection=f"c{uuid.uuid4().hex[:10]}", **more)


def put(store, records):
    from workers.ingest.batches import Batches

    return Batches(store).apply([from_record(record) for record in records])


def make_live(store, model):
    """Switch to a model without asking the gate."""
    from indexer.store.registry import ModelRecord, Registry

    registry = Registry(store)
    record = ModelRecord(
        name=model.name,
        created=len(registry.records()) + 1.0,
        cause="import",
        recipe="default",
        documents=model.lexicon.documents,
        seconds=0,
        accepted=True,
        reason="",
        figures={},
        previous=registry.live_name(),
        entries=store.state().entries,
        profile=[0.0] * (model.bits + 1),
    )
    assert registry.publish(record, model, {})


def environment(settings=None, **more):
    """What a process needs to have these settings, and to train a small model quickly."""
    values = {name: getattr(settings, name) for name in Settings.__struct_fields__} if settings else {}
    values |= {"teacher": "none"} | more
    values = {"layers": "64-32"} | {name: value for name, value in values.items() if value is not None}
    variables = {f"NEARKIN_{name.upper()}": str(value) for name, value in values.items()}
    return os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"} | variables


def nearkin(*arguments, settings=None, input=None, check=True, **more):
    """Run a command to its end."""
    command = [*NEARKIN, *map(str, arguments)]
    done = subprocess.run(
        command, env=environment(settings, **more), input=input, capture_output=True, text=True, timeout=900
    )
    assert not check or done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


class Role:
    """`ingest`, `trainer`, `serve` or `up` as a process, whose HTTP port is at `url`."""

    def __init__(self, role, settings, **more):
        self.role, port = role, free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=30, trust_env=False)
        self._environment = environment(
            settings, **{"port" if role in ("serve", "up") else "metrics_port": port}, **more
        )
        self._log = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115
        self.process = None

    def start(self):
        with Path(self._log.name).open("a") as log:
            self.process = subprocess.Popen([*NEARKIN, self.role], env=self._environment, stdout=log, stderr=log)
        return self

    def wait_ready(self):
        wait_until(self.is_ready, f"{self.role} to be ready", 120)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def metric(self, name):
        """The sum of the samples whose name and labels start like this."""
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        return self.start()

    def __exit__(self, failure, *_):
        self.kill()
        self.http.close()
        if failure:
            print(f"--- {self.role} ---\n{self.log}", file=sys.stderr)
        self._log.close()
