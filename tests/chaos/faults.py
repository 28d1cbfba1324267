"""What goes wrong in a deployment. A fault returns once it has struck, and the next meets the recovery."""

import contextlib
import signal
import time

import httpx
import msgspec
from kafka import TopicPartition
from kafka.admin import ConfigResource

from dbn.errors import ModelError
from indexer.store.coordination import Progress
from nearkin.kafka import broker, topics
from nearkin.kafka.records import until_end
from nearkin.schema.errors import BadInput
from tests.chaos.redis_nodes import info

_STALE_SECONDS = 1.0


def kill_ingest(d):
    _running(d, d.ingests).end()


def stop_ingest(d):
    _running(d, d.ingests).end(signal.SIGTERM)


def kill_replica(d):
    _running(d, d.replicas).end()


def freeze_ingest(d):
    """It wakes once the others have taken its partitions and moved on."""
    with _frozen(_running(d, d.ingests)):
        d.publish(100)
        d.catch_up()


def freeze_replica(d):
    """It stays so through the next few faults, as does a frozen trainer."""
    _running(d, d.replicas).freeze()


def trim_the_log_past_a_replica(d):
    with _frozen(_running(d, d.replicas)):
        for _ in range(3):
            d.publish(100)
            d.catch_up()
        d.retry(lambda: d.store.redis.pipeline(("XTRIM", keys.log, "MAXLEN", 1) for keys in d.store.shards))


def retrain(d):
    """Returns the number of the request."""
    d.trainer.thaw()
    settings = msgspec.structs.replace(d.settings, seed=d.chance.randrange(1 << 30))
    return d.retry(lambda: d.coordination.request(settings))


def kill_trainer(d):
    _training(d).end()


def freeze_trainer(d):
    _training(d).freeze()


def tear_the_checkpoint(d):
    checkpoint = d.settings.home_path / "checkpoints" / d.settings.collection
    while not checkpoint.exists():  # the training may have ended first
        _training(d).end(signal.SIGTERM)
        d.trainer.process.wait()
    checkpoint.write_bytes(_damaged(d, checkpoint.read_bytes()))


def damage_the_live_model(d):
    """A replica and a worker then start on it."""
    name = d.wait(d.registry.live_name, "a live model")
    d.models.fetch(name)
    d.retry(lambda: d.store.redis("HSET", d.store.key("weights"), name, _damaged(d, d.registry.weights(name))))
    d.chance.choice(d.replicas).end()
    d.chance.choice(d.ingests).end()


def roll_back(d):
    while True:
        with contextlib.suppress(BadInput, ModelError):  # there is no earlier model, or it was damaged
            return d.retry(d.registry.roll_back)
        switch_models(d)


def switch_models(d):
    """Train until the gate accepts a model, and return its name."""
    while True:
        number = retrain(d)
        d.wait(lambda number=number: d.coordination.outcome().request >= number, "the training")
        if (record := d.retry(d.coordination.outcome).record) and record.accepted:
            return record.name


def restart_kafka(d):
    d.chance.choice([d.kafka.kill, d.kafka.stop])()
    for probe in d.probes:
        if probe.answering:
            status = probe.replica.http.get("/status").json()
            assert status["replica"]["ready"] and status["problem"], status
    _start_during_the_outage(d, d.ingests, flowing=False)
    d.kafka.start()


def add_partitions(d):
    """Ids move to other partitions, and Kafka orders nothing across the move. So the stream pauses for it."""
    _settle(d)
    with broker.connect_admin(d.settings) as admin:

        def partitions():
            return len(admin.describe_topics([d.topic])[0]["partitions"])

        wanted = partitions() + d.chance.randint(1, 2)
        admin.create_partitions({d.topic: wanted})
        d.wait(lambda: partitions() == wanted, "the new partitions", flowing=False)


def recreate_the_topic(d):
    """What is unread goes with a topic, so the stream is drained first. Nothing after that may be lost."""
    _settle(d)
    _replace_topic(d)
    _await_report(d)


def recreate_the_topic_behind_frozen_workers(d):
    """They wake to a topic that has grown past their offsets, so that no fetch is out of range."""
    recreate_the_topic(d)
    _settle(d)
    old = d.published

    def outgrown():
        d.publish(200)
        return all(d.published.get(partition, 0) > offset for partition, offset in old.items())

    with _frozen(*d.ingests):
        _replace_topic(d)
        d.wait(outgrown, "the new topic to pass the old offsets", flowing=False)
    _await_report(d)


def restart_redis(d):
    node = d.redis.primary(d.chance.choice(d.redis.groups))
    d.chance.choice([node.kill, node.stop])()
    if not d.redis.cluster:
        _await_staleness(d)
        _start_during_the_outage(d, d.roles)
    node.start()


def freeze_redis(d):
    node = d.redis.primary(d.chance.choice(d.redis.groups))
    node.process.send_signal(signal.SIGSTOP)
    _await_staleness(d)
    node.process.send_signal(signal.SIGCONT)


def fill_redis(d):
    node = d.redis.primary(d.chance.choice(d.redis.groups))

    def refused_scripts():
        calls = info(node, "commandstats").get("cmdstat_eval", {})
        return calls.get("failed_calls", 0) + calls.get("rejected_calls", 0)

    before = refused_scripts()
    with node.client() as client:
        client.config_set("maxmemory", 1)
        d.wait(lambda: refused_scripts() > before + 2 or info(node, "replication")["role"] != "master", "a refusal")
        client.config_set("maxmemory", 0)


def restore_redis(d):
    """From a copy that lacks events which the replicas have shown. In a cluster, one primary alone goes back."""
    if d.chance.random() < 0.5:
        d.redis.back_up()
    d.publish(300)
    d.catch_up()
    d.redis.restore(d.chance.choice(d.redis.groups))


def restore_redis_and_delay_the_replay(d):
    """A replay is over so soon that a replica which served the old copy meanwhile would seldom be caught.

    One replica lives through it, and the other starts amid it.
    """
    d.publish(300)
    floor, offsets, probe = d.ledger.now(), d.published, d.chance.choice(d.probes)
    with broker.connect_admin(d.settings) as admin:
        d.wait(lambda: _has_committed(d, admin, offsets), "ingest to commit")
    with _frozen(*d.ingests):
        d.await_sweeps(1)
        d.redis.restore(d.chance.choice(d.redis.groups))
        d.retry(d.store.state)
        probe.replica.end()
        probe.floor = floor
        d.wait(lambda: _is_held_back(probe), "a new replica to say why it is not ready")
        d.await_sweeps(6)


def replay_a_compacted_topic(d):
    """Redis goes back to before a stretch of the topic that Kafka has since compacted."""
    _settle(d)
    start = d.published
    with broker.connect_admin(d.settings) as admin:

        def configure(**values):
            values = {name.replace("_", "."): str(value) for name, value in values.items()}
            admin.alter_configs([ConfigResource("topic", d.topic, values)], incremental=True)
            d.wait(lambda: values.items() <= _configuration(admin, d.topic, values).items(), "Kafka", flowing=False)

        # The cleaner is held back until all is stored, so that the replay alone meets the holes.
        configure(cleanup_policy="compact", segment_ms=200, min_cleanable_dirty_ratio=0.01, min_compaction_lag_ms=10**9)
        d.close_publisher()  # it would take some seconds to notice
        d.publish(3000)
        time.sleep(0.3)
        d.publish(100)  # which starts new segments: the cleaner leaves the last alone
        d.wait(lambda: _has_committed(d, admin, d.published), "ingest to commit", flowing=False)
        configure(min_compaction_lag_ms=0)
        sent = sum(d.published.values()) - sum(start.values())
        # Only a quarter of the events share a key with others of their id, so about 250 can go.
        d.wait(lambda: _count_records(d, start) < sent - 100, "the cleaner", flowing=False)
        d.redis.restore(d.chance.choice(d.redis.groups))
        probe = d.chance.choice(d.probes)
        probe.replica.end()
        probe.floor = d.ledger.now()
        configure(cleanup_policy="delete", segment_ms=10**9)
    _settle(d)
    changes = d.retry(d.store.state, flowing=False).total("changes")
    assert changes < d.ledger.changes, "the replay met no hole"
    d.ledger.changes = changes


def fail_over(d):
    """The replica that takes over lacks writes that its primary had acknowledged."""
    group = d.chance.choice(d.redis.groups)
    primary = d.redis.primary(group)
    (replica,) = (node for node in group if node is not primary)
    with primary.client() as client, replica.client() as follower:
        follower.config_set("masterauth", "which the primary refuses", "masteruser", "nobody")
        client.client_kill_filter(_type="replica")
        d.publish(200)
        d.catch_up()
        primary.kill()
        d.wait(lambda: info(replica, "replication")["role"] == "master", "the failover")
        follower.config_set("masterauth", "", "masteruser", "")
    d.chance.choice(d.roles).end()
    primary.start()


def move_a_shard(d):
    """As resharding does, a key at a time. While a shard's keys are on two primaries, its writes are refused."""
    key = d.chance.choice(d.store.shards).documents
    primaries = [d.redis.primary(group) for group in d.redis.groups]
    with contextlib.ExitStack() as stack:
        clients = {node.port: stack.enter_context(node.client()).execute_command for node in primaries}
        d.retry(lambda: d.store.redis("HLEN", key))
        owner, slot = d.store.redis.client.get_node_from_key(key).port, d.store.redis.client.keyslot(key)
        heir = d.chance.choice([port for port in clients if port != owner])
        names = {port: run("CLUSTER MYID") for port, run in clients.items()}
        clients[heir]("CLUSTER SETSLOT", slot, "IMPORTING", names[owner])
        clients[owner]("CLUSTER SETSLOT", slot, "MIGRATING", names[heir])
        while keys := clients[owner]("CLUSTER GETKEYSINSLOT", slot, 1):
            clients[owner]("MIGRATE", "127.0.0.1", heir, keys[0], 0, 60_000)
            d.publish(50)
        for port in (heir, owner):
            clients[port]("CLUSTER SETSLOT", slot, "NODE", names[heir])
    d.redis.back_up()  # the earlier copies have the shard on the wrong primary


def _configuration(admin, topic, names):
    found = admin.describe_configs([ConfigResource("topic", topic, list(names))], config_filter="all")["topic"][topic]
    return {name: entry["value"] for name, entry in found.items()}


def _has_committed(d, admin, offsets):
    committed = topics.committed(admin, d.settings)
    return all(committed.get(partition, 0) >= offset for partition, offset in offsets.items())


def _is_held_back(probe):
    assert not probe.answering, "a replica became ready on a Redis that is behind"
    with contextlib.suppress(httpx.TransportError):
        return "must replay them" in probe.replica.http.get("/readyz").text
    return False


def _count_records(d, start):
    with broker.consumer(d.settings) as consumer:
        consumer.assign(partitions := [TopicPartition(d.topic, number) for number in d.published])
        for partition in partitions:
            consumer.seek(partition, start.get(partition.partition, 0))
        return sum(1 for _ in until_end(consumer))


def _running(d, roles):
    """One of them, once it is at work: striking a process that is still importing would show little."""
    role = d.chance.choice(roles)
    role.thaw()
    d.wait(role.is_ready, f"{role.role} to be ready")
    d.publish(100)
    return role


def _training(d):
    def under_way():
        progress = d.coordination.read("progress", Progress)
        return progress and progress != before and progress.stage != "re-encoding"

    before = d.retry(lambda: d.coordination.read("progress", Progress))  # a dead trainer's stays for a while
    while True:
        number = retrain(d)
        if (
            d.wait(lambda n=number: under_way() or (d.coordination.outcome().request >= n and "over"), "training")
            != "over"
        ):
            return d.trainer


@contextlib.contextmanager
def _frozen(*roles):
    for role in roles:
        role.freeze()
    yield
    for role in roles:
        role.thaw()


def _damaged(d, data):
    at = d.chance.randrange(len(data) // 2, len(data))
    return d.chance.choice([data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]])


def _await_staleness(d):
    """In a cluster, a failover may come first."""
    counts = [probe.counts["queries"] for probe in d.probes]

    def reported(probe, before):
        asked = probe.counts["queries"] - before
        return not probe.answering or probe.staleness > _STALE_SECONDS or (d.redis.cluster and asked > 50)

    d.wait(lambda: all(map(reported, d.probes, counts)), "the replicas to report that they are stale")


def _start_during_the_outage(d, roles, flowing=True):
    role = d.chance.choice(roles)
    before = role.refused_starts
    role.end()
    d.wait(lambda: role.refused_starts > before, f"{role.role} to give up starting", flowing)


def _settle(d):
    """Until no replay can reach back to what has been published so far."""
    d.drain()
    d.close_publisher()
    d.redis.back_up()


def _replace_topic(d):
    d.retry(lambda: d.store.redis("DEL", d.store.key("gaps")), flowing=False)
    with broker.connect_admin(d.settings) as admin:
        admin.delete_topics([d.topic])
        d.wait(lambda: broker.topic_id(admin, d.topic) != d.topic_id, "the topic to go", flowing=False)
    d.create_topic()


def _await_report(d):
    d.catch_up()
    d.wait(lambda: any("was recreated" in gap for gap in d.store.gaps()), "the report of a recreated topic")
    d.redis.back_up()
