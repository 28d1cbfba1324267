"""Which event wins: the rules of docs/reference/events.md, on the real script."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer.store.store import Store
from tests.indexer.store.contents import contents
from tests.support import fresh_settings, put

BIG = 2**53
ids = st.sampled_from(["a", "{b}", "é\0:*", "7"])
metas = st.dictionaries(st.sampled_from(["x", "y/\0é"]), st.sampled_from([None, True, BIG + 1, "null", [], {}]))
actions = st.one_of(
    st.fixed_dictionaries({"id": ids, "text": st.sampled_from(["one", "two", ""]), "meta": metas}),
    st.fixed_dictionaries({"id": ids, "patch": st.just(True), "meta": metas}),
    st.fixed_dictionaries({"id": ids, "deleted": st.just(True)}),
)


def expected(records):
    documents = {}
    for record in records:
        if "text" in record:
            documents[record["id"]] = (record["text"], dict(record["meta"]))
        elif "deleted" in record:
            documents.pop(record["id"], None)
        elif record["id"] in documents:
            meta = documents[record["id"]][1]
            meta |= record["meta"]
            for key in [key for key, value in record["meta"].items() if value is None]:
                del meta[key]
    return documents


@settings(max_examples=100)
@given(st.lists(actions, max_size=12), st.data())
def test_the_highest_version_wins_in_any_order(redis_server, records, data):
    first = data.draw(st.sampled_from([0, 5, BIG - 3]))
    versioned = [record | {"version": first + number} for number, record in enumerate(records)]
    arrivals, cut = data.draw(st.permutations(versioned)), data.draw(st.integers(0, len(records)))
    with Store(fresh_settings(redis_server.url)) as store:
        put(store, arrivals[:cut])
        put(store, arrivals[cut:])
        assert contents(store) == expected(records)


@settings(max_examples=60)
@given(st.lists(actions, max_size=12))
def test_the_later_event_wins_without_versions(redis_server, records):
    with Store(fresh_settings(redis_server.url)) as store:
        put(store, records)
        assert contents(store) == expected(records)


@settings(max_examples=100)
@given(st.lists(st.tuples(actions, st.booleans()), max_size=12), st.data())
def test_a_repeated_upsert_changes_nothing(redis_server, history, data):
    records = [
        record | {"version": number if versioned else None} for number, (record, versioned) in enumerate(history)
    ]
    repeats = [record for record in records if "text" in record and record["version"] is not None]
    with Store(fresh_settings(redis_server.url)) as store:
        put(store, [*records, *data.draw(st.permutations(repeats))])
        assert contents(store) == expected(records)
        put(store, repeats)
        assert contents(store) == expected(records)


def upsert(version=None, text="one", **meta):
    return {"id": "a", "text": text, "meta": meta, "version": version}


def file(text="one", **meta):
    return upsert(None, text, **meta) | {"keep_patches": True}


def patch(version=None, **meta):
    return {"id": "a", "patch": True, "meta": meta, "version": version}


def delete(version=None):
    return {"id": "a", "deleted": True, "version": version}


@pytest.mark.parametrize(
    ("events", "left"),
    [
        ([upsert(3), patch(3, hid=1), upsert(3)], ("one", {"hid": 1})),
        ([upsert(3), patch(hid=1), upsert(3, "two", hid=0)], ("two", {"hid": 1})),
        ([upsert(3), delete(3), upsert(3, "two")], None),
        ([upsert(3), patch(hid=1), upsert(4)], ("one", {})),
        ([upsert(3), delete(), upsert(4)], ("one", {})),
        ([upsert(3), patch(hid=1), upsert()], ("one", {})),
        # An export has the version of the row's latest change, which came as a patch.
        ([upsert(3), patch(4, n=1), patch(hid=1), upsert(4, n=1, hid=0)], ("one", {"n": 1, "hid": 1})),
        ([upsert(3), patch(4, n=1), delete(), upsert(4, n=1)], None),
        ([upsert(3), patch(4, n=1), upsert(4, n=2)], ("one", {"n": 2})),
        # A row is deleted and inserted at one moment.
        ([upsert(3), delete(5), upsert(5, "two")], ("two", {})),
        ([upsert(3), delete(5), delete(5), upsert(5, "two")], ("two", {})),
        ([upsert(3), delete(5), upsert(5), delete(5), upsert(5)], None),
        ([upsert(3), patch(4, hid=0), patch(hid=1), patch(4, hid=0)], ("one", {"hid": 1})),
        ([upsert(3), patch(hid=0), patch(hid=0), patch(3, hid=1)], ("one", {"hid": 1})),
        ([upsert(3), patch(4, hid=0), patch(4, hid=1)], ("one", {"hid": 1})),
        # Files.
        ([file(), patch(hid=1), file("two"), file("three")], ("three", {"hid": 1})),
        ([file(hid=0, n=1), patch(hid=1), file(hid=0)], ("one", {"hid": 1})),
        ([file(hid=0), patch(hid=None), file(hid=0)], ("one", {})),
        ([file(hid=0), patch(hid=1), file(hid=2), file(hid=0)], ("one", {"hid": 0})),
        ([file(), patch(hid=1), patch(hid=0), file(hid=1)], ("one", {"hid": 1})),
        ([file(n=BIG), patch(n=1), file(n=BIG + 1)], ("one", {"n": BIG + 1})),
        ([file(), patch(hid=1), delete(), file()], ("one", {})),
    ],
)
def test_repeats_and_ties(store, events, left):
    put(store, events)
    assert contents(store).get("a") == left
    store.clear()
    for event in events:
        put(store, [event])
    assert contents(store).get("a") == left


def test_a_delete_without_a_version_still_outranks_what_came_before(store):
    put(store, [{"id": "a", "text": "one", "version": 5}, {"id": "a", "deleted": True}])
    assert put(store, [{"id": "a", "text": "late", "version": 4}])["stale"] == 1
    assert contents(store) == {}


@pytest.mark.parametrize(("days", "outcome"), [(None, "stale"), (30, "stored")])
def test_a_delete_is_forgotten_only_if_that_is_asked_for(redis_server, days, outcome):
    with Store(fresh_settings(redis_server.url, delete_memory_days=days)) as store:
        put(store, [delete(5)])
        store.redis.pipeline(("ZADD", keys.expiries, "XX", 1, "a") for keys in store.shards)  # its time has come
        put(store, [delete(4)])
        assert put(store, [upsert(4)])[outcome] == 1
