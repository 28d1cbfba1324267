"""A damaged record stops nothing, takes no other with it, and is told of."""

import json
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer.replica.follower import Follower
from indexer.store import damage
from indexer.store.records import shard_of
from indexer.store.store import Store
from nearkin.schema.queries import Query
from tests.support import fresh_settings, make_live, nearkin, planted, put, small_model
from workers.observability.status import status_of

DOCUMENT = {"id": "a", "text": "topic1word1 topic1word2", "title": 'A "b"', "meta": {"x": [1, {"y": 2}]}, "version": 3}
HISTORY = [DOCUMENT, {"id": "a", "patch": True, "meta": {"private": True}}, {"id": "a", "picked": ["d0"]}]


def spoil(store, how, id=b"a"):
    key = store.shards[shard_of(id)].documents
    store.redis("HSET", key, id, how(store.redis("HGET", key, id)))


def served(store):
    searcher = Follower.current(store).searcher()
    searcher.related([Query(text="topic1word1", by=by, why=True) for by in ("vector", "bits")])
    return {document.id: document for document in searcher.documents()}


@pytest.fixture(scope="module")
def trained(redis_server):
    with Store(fresh_settings(redis_server.url)) as store:
        make_live(store, small_model())
        put(store, planted(20))
        yield store


@settings(max_examples=80)
@given(st.integers(0, 180), st.binary(min_size=1, max_size=3) | st.none(), st.sampled_from([0, 1, 2, "delete"]))
def test_any_damage_stops_nothing(trained, at, noise, event):
    trained.redis.pipeline(("HDEL", key, "a") for keys in trained.shards for key in (keys.documents, keys.remembered))
    put(trained, HISTORY)
    (before,) = trained.get([b"a"])
    spoil(trained, lambda record: record[:at] + (noise + record[at + len(noise) :] if noise else b""))
    found = served(trained)
    assert len(found.keys() - {"a"}) == 20
    assert ("a" in found) != (damage.unmended(trained) == [b"a"])
    trained.recode([before], [before.codes])
    outcomes = put(trained, [{"id": "a", "deleted": True} if event == "delete" else HISTORY[event], *planted(20)])
    assert outcomes["stored"] >= 20
    put(trained, [{"id": "a", "deleted": True}])
    assert (trained.count(), damage.unmended(trained)) == (20, [])


@pytest.mark.parametrize("codes", [b"", b"\xff" * 36, b"\x00" * 35])
def test_damaged_codes_are_made_again(store, codes):
    make_live(store, small_model())
    put(store, [DOCUMENT, *planted(5)])
    before, (record,) = served(store), store.get([b"a"])
    store.recode([record], [record.codes[:8] + codes])
    assert served(store) == before


def test_a_header_that_loses_the_patches_does_not_show_the_document(store):
    put(store, HISTORY[:2])
    follower = Follower.load(store, None)
    spoil(store, lambda record: record[:7] + struct.pack("<I", 0) + record[11:])
    put(store, HISTORY[2:])
    follower.catch_up()
    assert follower.snapshot.find("a") is None


def test_commands_tell_of_it_and_mend_it(store, collection):
    put(store, [*HISTORY, *planted(3)])
    for id in (b"a", b"d1"):
        spoil(store, lambda record: record[:30], id)
    status = json.loads(nearkin("status", "--verify", "--json", settings=collection).stdout)
    assert (status["damaged"], "'a', 'd1'" in status["problem"]) == (["a", "d1"], True)
    assert "damaged" in nearkin("patch", "a", '{"x": 1}', settings=collection, check=False).stderr
    assert "deleted 1" in nearkin("delete", "d1", settings=collection).stderr
    assert put(store, [DOCUMENT | {"version": 2}, DOCUMENT])["stale"] == 1
    status = status_of(collection, store)
    assert (status.problem, "its patches may be lost" in status.gaps[0]) == (None, True)
