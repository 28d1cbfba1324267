"""Kafka as companies run it: `make test-brokers`. Its name keeps it out of the default run."""

import json
import random
import time
from contextlib import closing

import msgspec
import pytest
from kafka import KafkaConsumer
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from kafka.protocol.producer import ProduceRequest

from indexer.store.store import Store
from nearkin import Publisher
from nearkin.kafka import broker, topics
from nearkin.schema.errors import Unavailable
from nearkin.schema.events import Event
from tests.servers import KafkaCluster, KafkaServer, wait_until
from tests.support import Role, fresh_settings, nearkin, planted, put
from tests.workers.ingest.support import (
    caught_up,
    create,
    info_of,
    ingesting,
    letters_of,
    publish,
    raw_producer,
    stored_ids,
)
from workers.ingest.consumer import Ingest
from workers.ingest.dead_letters import DeadLetterReader

COMPACTED = {"cleanup_policy": "compact", "segment_ms": 100, "min_cleanable_dirty_ratio": 0.001}


def count_records(settings):
    with KafkaConsumer(settings.topic, bootstrap_servers=settings.kafka, auto_offset_reset="earliest") as consumer:
        return sum(len(records) for _ in range(3) for records in consumer.poll(300, max_records=9999).values())


def roll(settings):
    """The cleaner leaves the newest segment alone."""
    time.sleep(0.3)
    with raw_producer(settings) as producer:
        producer.send(settings.topic, None, b"roll")


class TestOneBroker:
    @pytest.fixture(scope="class")
    @classmethod
    def kafka(cls):
        with KafkaServer("log.cleaner.backoff.ms=200", secure=True) as server:
            yield server

    @pytest.fixture
    def collection(self, kafka, redis_server, topic):
        return fresh_settings(redis_server.url, kafka=kafka.address, topic=topic)

    def test_a_compacted_topic_gives_what_all_its_events_gave(self, collection, store, kafka, redis_server):
        create(kafka, collection.topic, **COMPACTED)
        chance, events = random.Random(0), []
        for number in range(1500):
            id, version = f"d{chance.randrange(150)}", chance.choice([None, None, 1, 2, 3])
            upsert = Event(id, f"word{number}", meta={"n": number}, version=version, keep_patches=number % 5 == 0)
            patch = Event(id, meta={chance.choice("abn"): number}, version=version, patch=True)
            events.append(chance.choice([upsert, upsert, patch, Event(id, version=version, deleted=True)]))
        with Publisher(collection) as publisher:
            publisher.deliver(events)
        wait_until(lambda: roll(collection) or count_records(collection) < 1400, "the cleaner")
        with ingesting(collection):
            caught_up(collection, store)
        with Store(fresh_settings(redis_server.url)) as whole:
            put(whole, map(msgspec.structs.asdict, events))
            assert {id: info_of(store, id) for id in stored_ids(store)} == {
                id: info_of(whole, id) for id in stored_ids(whole)
            }

    def test_another_producers_patch_on_a_compacted_topic_is_reported(self, collection, store, kafka):
        create(kafka, collection.topic, cleanup_policy="compact")
        with raw_producer(collection) as producer, ingesting(collection):
            producer.send(collection.topic, b'{"patch": true, "meta": {}}', b"a")
            assert "is compacted" in wait_until(store.gaps)[0]

    def test_writes_beside_a_topic_keep_their_order_through_a_kill_and_a_rewind(self, collection, store, kafka):
        settings = msgspec.structs.replace(collection, meta_fields="n", kafka_session_seconds=3)
        create(kafka, settings.topic, 4)
        chance, expected = random.Random(0), {}
        with Role("ingest", settings) as first, Role("ingest", settings) as second:
            first.wait_ready(), second.wait_ready()
            with raw_producer(settings, linger_ms=0) as theirs, Publisher(settings) as ours:
                for n in range(600):
                    id, kind = f"d{chance.randrange(40)}", chance.randrange(5)
                    if kind < 2:
                        theirs.send(settings.topic, json.dumps({"text": "", "n": n}).encode(), id.encode()).get(10)
                        expected[id] = expected.get(id, {}) | {"n": n}
                    elif kind == 2:
                        theirs.send(settings.topic, None, id.encode()).get(10)
                        expected.pop(id, None)
                    elif kind == 3:
                        ours.deliver([Event(id, deleted=True)])
                        expected.pop(id, None)
                    elif id in expected:
                        ours.deliver([Event(id, meta={"private": n}, patch=True)])
                        expected[id]["private"] = n
                    if n == 300:
                        first.kill()
                        first.start()
            for _ in range(2):
                caught_up(settings, store, 120)
                assert {id: info_of(store, id).meta for id in stored_ids(store)} == expected
                store.redis.pipeline(("DEL", *keys) for keys in store.shards[::2])
            assert "Traceback" not in first.log + second.log

    def test_empty_control_batches_are_passed(self, collection, store, kafka):
        create(kafka, collection.topic, delete_retention_ms=1, **COMPACTED)
        with raw_producer(collection, transactional_id=collection.topic) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            producer.send(collection.topic, b'{"text": "old"}', b"a").get(10)
            with raw_producer(collection, transactional_id=collection.topic) as successor:
                successor.init_transactions()  # the marker that aborts the other's is all that is left of its epoch
        publish(collection, [{"id": "a", "text": "new", "title": "new", "meta": None}])

        def trips_the_library():
            roll(collection)
            options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
            with KafkaConsumer(collection.topic, bootstrap_servers=kafka.address, **options) as consumer:
                try:
                    consumer.poll(1000)
                except RuntimeError:
                    return True

        wait_until(trips_the_library, "an empty control batch")
        with ingesting(collection):
            caught_up(collection, store)
        assert info_of(store, "a").title == "new"

    def test_a_batch_that_is_damaged_on_disk_is_reported_and_the_rest_is_read(self, collection, store, kafka):
        create(kafka, collection.topic)
        with raw_producer(collection) as producer:
            for id in ("before", "damaged", "after"):
                producer.send(collection.topic, json.dumps({"id": id, "text": ""}).encode()).get(10)
        (log,) = (kafka.folder / "log" / f"{collection.topic}-0").glob("*.log")
        with log.open("r+b") as file:
            file.seek(file.read().index(b"damaged"))
            file.write(b"X")
        with ingesting(collection):
            caught_up(collection, store)
        assert stored_ids(store) == {"before", "after"}
        assert "offsets 1 to 1 is damaged" in store.gaps()[0] and len(letters_of(collection)) == 1

    def test_a_cluster_without_zstd_gets_gzip(self, collection, store, monkeypatch):
        """Kafka refuses zstd in a request that is older than zstd."""
        usual = ProduceRequest.__init__
        monkeypatch.setattr(ProduceRequest, "__init__", lambda self, **given: usual(self, **given | {"max_version": 6}))
        with Publisher(collection) as publisher:
            publisher.deliver([Event("a", "word " * 999), Event("b", "word " * 999)])
            assert publisher._opened().delivery._codecs[0] == "gzip"
        with ingesting(collection):
            caught_up(collection, store)
        assert (stored_ids(store), store.state().total("changes")) == ({"a", "b"}, 2)

    @pytest.mark.parametrize("mapping", [{}, {"id_field": "id"}], ids=["own", "foreign"])
    def test_the_least_rights_are_enough_and_a_missing_one_is_named(self, collection, store, kafka, mapping):
        login = {
            "kafka_username": kafka.guest,
            "kafka_password": kafka.password,
            "dead_letter_topic": f"l{collection.topic}",
        }
        tls = {"kafka": kafka.sasl_address, "kafka_security": "SASL_SSL", "kafka_ca_file": kafka.certificates.ca_file}
        guest = msgspec.structs.replace(collection, **login, **tls, **mapping)
        written = topics.writes_topic(guest) if mapping else guest.topic
        create(kafka, guest.topic)

        def allow(operation, name, kind=ResourceType.TOPIC):
            right = ACL(
                f"User:{kafka.guest}",
                "*",
                ACLOperation[operation],
                ACLPermissionType.ALLOW,
                ResourcePattern(kind, name),
            )
            with kafka.admin() as admin:
                admin.create_acls([right])
            time.sleep(0.3)

        def refused(reason):
            with pytest.raises(Unavailable, match=reason):
                Ingest(guest, store, None)

        allow("DESCRIBE", guest.topic)
        refused(f"Read topic {guest.topic}")
        allow("READ", guest.topic)
        if mapping:
            refused(f"no right on topic {written}")
            create(kafka, written)
            allow("READ", written)
        refused(f"Read group {guest.consumer_group}")
        allow("READ", guest.consumer_group, ResourceType.GROUP)
        refused(f"no right on topic {guest.letters_topic}")
        allow("DESCRIBE", guest.letters_topic)
        refused("right to Create")
        create(kafka, guest.letters_topic)
        refused(f"Write topic {guest.letters_topic}")
        allow("WRITE", guest.letters_topic)
        with raw_producer(collection) as producer:
            producer.send(guest.topic, b"not JSON")
        with ingesting(guest):
            caught_up(guest, store)
            allow("WRITE", written)
            publish(guest, planted(3))
            caught_up(guest, store)
        assert (store.count(), json.loads(nearkin("status", "--json", settings=guest).stdout)["lag"]) == (3, 0)
        allow("READ", guest.letters_topic)
        allow("READ", f"nearkin.{guest.letters_topic}", ResourceType.GROUP)
        with closing(DeadLetterReader(guest)) as reader:
            assert len(list(reader.letters())) == 1
            reader.dismiss()


class TestThreeBrokers:
    @pytest.fixture(scope="class")
    @classmethod
    def kafka(cls):
        with KafkaCluster() as cluster:
            yield cluster

    @pytest.fixture
    def collection(self, kafka, redis_server, topic):
        return fresh_settings(redis_server.url, kafka=kafka.address, topic=topic)

    def test_every_topic_has_three_replicas(self, collection, store, kafka):
        foreign = msgspec.structs.replace(collection, id_field="id")
        publish(foreign, planted(1))
        Ingest(foreign, store, None)
        with kafka.admin() as admin:
            described = admin.describe_topics([foreign.topic, topics.writes_topic(foreign), foreign.letters_topic])
        assert [{len(p["replica_nodes"]) for p in topic["partitions"]} for topic in described] == [{3}] * 3

    def test_a_partition_without_a_leader_holds_up_no_other(self, collection, store, kafka):
        with kafka.admin() as admin:
            admin.create_topics({collection.topic: {"assignments": {0: [1], 1: [3]}}}, wait_for_metadata=True)

        def send(id, partition=0):
            with raw_producer(collection) as producer:
                producer.send(collection.topic, json.dumps({"id": id, "text": ""}).encode(), partition=partition).get(
                    30
                )

        def stored(id):
            wait_until(lambda: id in stored_ids(store), id, 20)

        with ingesting(collection):
            send("first", 1)
            stored("first")
            kafka.nodes[2].kill()
            with broker.connect_admin(collection) as admin:
                wait_until(lambda: topics.leaderless(admin, collection.topic) == [1])
            send("running")
            stored("running")
        with ingesting(collection):
            send("started")
            stored("started")
            assert "partition 1" in nearkin("status", settings=collection).stdout
            kafka.nodes[2].start()
            send("back", 1)
            stored("back")
        assert store.gaps() == []
