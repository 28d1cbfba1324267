"""Every role as a process on real servers, with events flowing in and queries coming out."""

import contextlib
import random
import sys
import tempfile
import time

import redis

from indexer.store.coordination import Coordination
from indexer.store.registry import Registry
from indexer.store.store import Store
from nearkin import Publisher
from nearkin.kafka import broker
from nearkin.publisher import parse_receipt
from nearkin.schema.errors import Unavailable
from tests.chaos.ledger import Ledger
from tests.chaos.probes import Models, Probe, rest_after
from tests.chaos.processes import Supervised
from tests.chaos.redis_nodes import RedisNodes
from tests.support import fresh_settings

_PATIENCE_SECONDS = 240
_TRICKLE_EVENTS = 10
_SESSION_SECONDS = 2


class Deployment(contextlib.ExitStack):
    """One thread drives it. While that thread waits, events keep coming and roles that have exited are restarted."""

    def __init__(self, kafka, redis_server, seed, ids, ingests):
        super().__init__()
        self.kafka, self.ledger, self.chance = kafka, Ledger(seed, ids), random.Random(f"{seed} faults")
        self.redis = RedisNodes(redis_server, self.wait)
        self.settings = fresh_settings(
            self.redis.url,
            home=self.enter_context(tempfile.TemporaryDirectory()),
            kafka=kafka.address,
            kafka_session_seconds=_SESSION_SECONDS,
            layers="64-32",
            device="cpu",
            lease_seconds=3,
            trainer_tick_seconds=0.5,
        )
        self.topic = self.settings.events_topic
        self.ingests = [Supervised("ingest", self.settings) for _ in range(ingests)]
        self.replicas = [Supervised("serve", self.settings) for _ in range(2)]
        self.trainer = Supervised("trainer", self.settings)
        self.roles = [*self.ingests, *self.replicas, self.trainer]
        self._publisher, self.probes = None, []

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.store = self.enter_context(Store(self.settings))
            self.registry, self.coordination, self.models = (
                Registry(self.store),
                Coordination(self.store),
                Models(self.store),
            )
            self.create_topic()
            self.probes = [Probe(role, self.ledger, self.models, seed) for seed, role in enumerate(self.replicas)]
            for probe in self.probes:
                probe.start()
                self.callback(probe.join)
            for role in self.roles:
                self.enter_context(role)
            self.push(self._finish)
            self.publish(2 * len(self.ledger.ids))
            self.wait(self.registry.live_name, "the first model", flowing=False)
            self.wait(lambda: all(probe.answering for probe in self.probes), "the replicas")
            on_failure.pop_all()
        return self

    def create_topic(self):
        broker.ensure_topic(self.settings, self.topic)
        with broker.connect_admin(self.settings) as admin:
            self.topic_id, self.published = broker.topic_id(admin, self.topic), {}

    def publish(self, count):
        """Returns once Kafka has acknowledged them, after which none may be lost."""
        self._publisher = self._publisher or Publisher(self.settings)
        for _ in range(count):
            self._publisher.send(self.ledger.next_event())
        self.published = self.published | parse_receipt(self._publisher.flush())

    def close_publisher(self):
        """The next one learns the topic's partitions afresh."""
        publisher, self._publisher = self._publisher, None
        if publisher:
            publisher.close()

    def wait(self, condition, what, flowing=True):
        """Poll until the condition holds, and return its value. A Redis that is away counts as not yet."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            started = time.monotonic()
            for role in self.roles:
                role.supervise()
            for probe in self.probes:
                if probe.failure:
                    raise probe.failure
            with contextlib.suppress(Unavailable, redis.RedisError):
                if value := condition():
                    return value
            if started > deadline:
                raise TimeoutError(f"waited {_PATIENCE_SECONDS} s for {what}")
            if flowing:
                self.publish(_TRICKLE_EVENTS)
            time.sleep(rest_after(started))

    def retry(self, action, flowing=True):
        """Do something that needs Redis, which may still be recovering."""
        return self.wait(lambda: [action()], "Redis", flowing)[0]

    def has_stored(self, offsets):
        state = self.store.state()
        return set(state.topic_ids(self.topic)) == {self.topic_id} and state.has_reached(self.topic, offsets)

    def catch_up(self):
        """Wait for what has been published so far, while more comes."""
        offsets = self.published
        self.wait(lambda: self.has_stored(offsets), "ingest to catch up")

    def drain(self):
        self.wait(lambda: self.has_stored(self.published), "ingest to store everything", flowing=False)

    def await_sweeps(self, count):
        """Until each replica that is up has shown all its documents so many times."""
        wanted = {probe: probe.counts["sweeps"] + count for probe in self.probes}
        self.wait(lambda: all(p.counts["sweeps"] >= n for p, n in wanted.items() if p.answering), "queries")

    def await_live_model(self):
        """Its name, once every replica has given it new answers whose scores were checked."""
        before = [probe.scored_by.copy() for probe in self.probes]

        def served():
            name = self.registry.live_name()
            return all(p.scored_by[name] > old[name] for p, old in zip(self.probes, before, strict=True)) and name

        return self.wait(served, "the replicas to serve the live model")

    def _finish(self, failure, *_):
        for probe in self.probes:
            probe.stopping.set()
        for role in self.roles:
            role.life = None
            if failure:
                print(f"--- {role.role} at {role.url}", *role.log.splitlines()[-25:], sep="\n", file=sys.stderr)
        with contextlib.suppress(Exception):
            self.close_publisher()
