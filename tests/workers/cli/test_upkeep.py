"""What an operator is told, and decides: a restored or full Redis, processes that disagree, collections."""

import json

import msgspec
import pytest
from kafka import KafkaProducer, TopicPartition

from indexer.replica import replica as replica_module
from indexer.replica.follower import Follower
from indexer.replica.replica import Replica
from indexer.store import replay, source
from indexer.store.store import Store
from nearkin import Publisher
from nearkin.publisher import parse_receipt
from nearkin.schema.errors import BadInput, Unavailable
from tests.chaos.redis_nodes import back_up, restore
from tests.indexer.store.contents import contents
from tests.servers import RedisServer, free_port, wait_until
from tests.support import Role, fresh_settings, nearkin, planted, put
from workers.observability.status import status_of


def publish(settings, store, *writes):
    with Publisher(settings) as publisher:
        for write in writes:
            write(publisher)
        offsets = parse_receipt(publisher.flush())
    wait_until(lambda: store.state().has_reached(store.settings.events_topic, offsets))
    return offsets


def refusal(replica):
    try:
        replica.searcher()
    except Unavailable as error:
        return str(error)
    return ""


def test_a_restored_redis_is_not_read_until_it_is_replayed_or_its_loss_is_accepted(kafka, tmp_path, monkeypatch):
    def go_back():
        server.kill()
        restore(tmp_path / "backup", server.folder)
        server.start()

    monkeypatch.setattr(replica_module, "REPLAY_PATIENCE_SECONDS", 0)
    with RedisServer("--repl-diskless-sync-delay", 0) as server:
        settings = fresh_settings(server.url, kafka=kafka.address)
        without_kafka = msgspec.structs.replace(settings, kafka=f"127.0.0.1:{free_port()}")
        with Store(settings) as store, Store(without_kafka) as cut_off, Role("ingest", settings) as ingest:
            publish(settings, store, lambda p: p.add("a", "otter"), lambda p: p.add("b", "otter"))
            back_up(tmp_path / "backup", "-p", server.port)
            offsets = publish(settings, store, lambda p: p.delete("a"))
            replicas = [Replica(store).start()]
            wait_until(lambda: replicas[0].ready)
            assert Follower.current(cut_off)  # on the strength of the note
            ingest.stop()

            go_back()
            with pytest.raises(replay.Behind, match="Only Kafka can tell"):
                Follower.current(cut_off)
            replicas.append(Replica(store).start())
            wait_until(lambda: all("1 event short" in refusal(replica) for replica in replicas))
            assert "1 event short" in status_of(settings, store).problem
            assert "1 event short" in nearkin("related", "otter", settings=settings, check=False).stderr
            ingest.start()
            wait_until(lambda: all(replica.ready for replica in replicas))
            assert [replica.searcher().snapshot.find("a") for replica in replicas] == [None, None]
            ingest.stop()

            go_back()
            with kafka.admin() as admin:
                admin.delete_records({TopicPartition(settings.events_topic, p): at for p, at in offsets.items()})
            ingest.start()
            wait_until(lambda: all("Kafka has no more" in refusal(replica) for replica in replicas))
            wait_until(lambda: store.state().has_reached(settings.events_topic, offsets))
            assert "were removed by Kafka" in nearkin("accept-loss", settings=settings).stderr
            wait_until(lambda: all(replica.ready for replica in replicas))
            for replica in replicas:
                replica.stop()


def test_processes_share_one_topic_and_mapping(redis_server, kafka, topic):
    def row(id):
        with KafkaProducer(bootstrap_servers=kafka.address) as producer:
            producer.send(topic, json.dumps({"id": id, "text": "x", "private": True, "lang": "en"}).encode()).get(30)
        wait_until(lambda: store.existing([id.encode()]))
        return contents(store)[id][1]

    plain = fresh_settings(redis_server.url, kafka=kafka.address)
    assert (
        "changed" in nearkin("source", "--change", "--topic", topic, "--meta-fields", "private", settings=plain).stderr
    )
    refused = nearkin("ingest", "--meta-fields", "lang", settings=plain, check=False)
    assert "meta_fields is private for the collection, but lang here" in refused.stderr
    with pytest.raises(BadInput, match=f"topic is {topic} for the collection, but other here"):
        Store(msgspec.structs.replace(plain, topic="other"))
    with Store(plain) as store, Role("ingest", plain) as ingest:
        ingest.wait_ready()
        assert row("before") == {"private": True}
        nearkin("source", "--change", "--meta-fields", "private,lang", settings=plain)
        wait_until(lambda: ingest.log.count("metrics on") == 2)
        assert row("after") == {"private": True, "lang": "en"}


@pytest.mark.parametrize(
    ("given", "agrees"),
    [
        ({"meta_fields": "b, a", "text_field": "text", "envelope": "none"}, True),
        ({"meta_fields": "a"}, False),
        ({"envelope": "debezium"}, False),
        ({"version_field": "-"}, False),
    ],
)
def test_only_a_difference_in_meaning_is_refused(store, collection, given, agrees):
    source.record(store.redis, msgspec.structs.replace(collection, meta_fields="a,b"))
    source.record(store.redis, theirs := msgspec.structs.replace(collection, **given))
    if agrees:
        assert source.agreed(store.redis, theirs, source.NAMES).meta_fields == "a,b"
    else:
        with pytest.raises(BadInput, match=next(iter(given))):
            source.agreed(store.redis, theirs, source.NAMES)


def test_a_full_redis_is_named_and_still_takes_a_delete():
    with RedisServer() as server, Store(settings := fresh_settings(server.url)) as store:
        put(store, planted(2))
        server.client().config_set("maxmemory", 1)
        assert "out of memory" in nearkin("status", settings=settings).stdout
        assert put(store, [{"id": "d0", "deleted": True}])["deleted"] == 1

        # Room for a probe, but not for a batch.
        server.client().config_set("maxmemory", server.client().info()["used_memory"] + 400_000)
        assert status_of(settings, store).problem is None
        large = [{"id": "a", "text": "", "meta": {"x": "x" * 60_000}}] * 50
        with pytest.raises(Unavailable, match="out of memory"):
            put(store, large)
        assert "out of memory" in status_of(settings, store).problem
        server.client().config_set("maxmemory", 0)
        put(store, large)
        assert status_of(settings, store).problem is None


def test_collections_are_listed_and_dropped():
    with RedisServer() as server, Store(fresh_settings(server.url)) as kept:
        keys = set(server.client().keys())
        with Store(msgspec.structs.replace(kept.settings, collection=f"{kept.collection}.x")) as doomed:
            put(doomed, planted(3))
        listed = json.loads(nearkin("collections", "--json", settings=kept.settings).stdout)
        assert [(each["documents"], each["bytes"] > 0) for each in listed] == [(0, False), (3, True)]
        asked = nearkin("collections", "--drop", doomed.collection, settings=kept.settings, check=False)
        assert ("3 documents" in asked.stderr, asked.returncode) == (True, 1)
        nearkin("collections", "--drop", doomed.collection, "--yes", settings=kept.settings)
        assert set(server.client().keys()) == keys
