"""Topics that a connector writes, with its records written out. `make test-debezium` has the real one."""

import json
import time

import msgspec
import pytest

from nearkin import Publisher
from nearkin.kafka import broker, topics
from tests.workers.ingest.support import (
    caught_up,
    create,
    has_words,
    info_of,
    ingesting,
    letters_of,
    raw_producer,
    stored_ids,
)
from workers.ingest.replay import Replay

MARK = "__debezium_unavailable_value"


@pytest.fixture
def table(collection, kafka):
    """The settings, and what sends a change. Its records are a minute old, so none is thought to be on its way."""
    settings = msgspec.structs.replace(collection, envelope="debezium", meta_fields="tags,lang")
    create(kafka, settings.topic, 2)
    times = iter(range(int(time.time() - 60) * 1000, 2**62))
    with raw_producer(settings, linger_ms=0) as producer:

        def send(partition, op, header=None, table="posts", **row):
            value = {"op": op, "before" if op == "d" else "after": row, "source": {"table": table}}
            headers = [(f"__debezium.{header[0]}", b'{"id": %d}' % header[1])] if header else []
            producer.send(settings.topic, json.dumps(value).encode(), None, headers, partition, next(times)).get(10)

        yield settings, send


def test_own_writes_stay_out_of_the_topic_and_keep_their_place_in_a_replay(table, store):
    settings, send = table
    with Publisher(settings) as publisher:
        for id in range(4):
            send(id % 2, "c", id=id, text="comets", lang="en")
        publisher.patch(0, {"private": True})
        publisher.delete(1)
        publisher.delete(2)
        publisher.add(3, "ours")
        publisher.patch(4, {"private": True})
        assert publisher.flush() == f"{topics.WRITES}:5"
        send(0, "u", id=0, text="planets", lang="de")
        send(0, "u", id=2, text="back")
        send(1, "d", id=3)
        send(0, "u", id=4, text="compaction took its first event")
    with broker.connect_admin(settings) as admin:
        assert topics.ends(admin, settings) == {0: 5, 1: 3, topics.WRITES: 5}
    with ingesting(settings):
        for _ in range(2):
            caught_up(settings, store)
            assert stored_ids(store) == {"0", "2", "4"}
            assert (info_of(store, "0").meta, info_of(store, "4").meta) == (
                {"lang": "de", "private": True},
                {"private": True},
            )
            store.redis.pipeline(("DEL", *keys) for keys in store.shards)


def test_long_values_new_keys_and_a_truncate(table, store):
    settings, send = table
    send(0, "c", id=1, text="gone")
    send(1, "c", id=2, text="gone")
    send(1, "t")
    send(0, "c", id=1, title="Comets", text="ice and dust", tags=["a"], lang="en")
    with Publisher(settings) as publisher:
        publisher.patch(1, {"private": True})
    send(0, "u", id=1, title="Planets", text=MARK, tags=[MARK], lang=None)
    send(0, "d", ("newkey", 3), id=1)
    send(1, "c", ("oldkey", 1), id=3, title="Planets", text=MARK, tags=[MARK])
    send(1, "u", id=9, text=MARK)
    send(1, "c", table="other", id=5, text="kept")
    send(1, "t", table="other")
    with ingesting(settings):
        caught_up(settings, store)
    assert stored_ids(store) == {"3", "5"}
    assert (info_of(store, "3").title, info_of(store, "3").meta) == ("Planets", {"tags": ["a"], "private": True})
    assert has_words(store, "3", "Planets\nice and dust")
    unknown, shared = letters_of(settings)
    assert "REPLICA IDENTITY" in unknown.reason and "2 tables" in shared.reason
    replay = Replay(settings)
    assert (list(replay.events([unknown, shared])), len(replay.unreadable)) == ([], 2)
