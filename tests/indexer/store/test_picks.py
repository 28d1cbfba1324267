import pytest

from indexer.store import changelog, embeddings
from indexer.store.records import decode_picks
from indexer.store.store import Span
from nearkin.schema.errors import BadInput
from nearkin.schema.events import from_record
from tests.indexer.store.contents import contents
from tests.support import put
from workers.ingest.batches import Batches


def documents(*ids, **more):
    return [{"id": id, "text": "one", **more} for id in ids]


def picks(store):
    return {record.id.decode(): decode_picks(record.picks) for page in store.scan() for record in page}


def test_picks_are_kept_at_both_ends_through_edits_and_may_come_first(store):
    put(store, documents("a"))
    cursors = store.state().heads
    assert put(store, [{"id": "a", "picked": ["b\0", 7, "a", 7]}]) == {
        **dict.fromkeys(("stored", "patched", "deleted", "refused", "stale"), 0),
        "picked": 1,
    }
    assert changelog.read(store, cursors).ids == {b"a"}
    put(store, [*documents("a", "b\0"), *documents("7", version=2), {"id": "a", "patch": True, "meta": {"x": 1}}])
    assert picks(store) == {"a": ({b"b\0": 1, b"7": 1}, {}), "b\0": ({}, {b"a": 1}), "7": ({}, {b"a": 1})}
    assert (contents(store)["a"], store.patches(b"a"), store.patches(b"7")) == (("one", {"x": 1}), {"x": 1}, {})
    put(store, [{"id": "7", "deleted": True}, {"id": "a", "deleted": True}, *documents("a", "7")])
    assert picks(store)["a"] == picks(store)["7"] == ({}, {})


def test_a_flood_counts_a_bounded_amount_and_keeps_what_is_picked_often(store):
    put(store, [*documents("a", "b"), *[{"id": "a", "picked": ["b"]}] * 100])
    changes = store.state().total("changes")
    put(store, [{"id": "a", "picked": ["b"]}])
    assert store.state().total("changes") == changes
    put(store, [{"id": "a", "picked": [number]} for number in range(200)])
    assert picks(store)["a"][0] == {b"b": 8} | {b"%d" % number: 1 for number in range(137, 200)}


def test_a_batch_that_is_written_again_counts_once(store):
    put(store, documents("a", "b"))
    store.adopt("t", "id", store.state())
    for _ in range(2):
        Batches(store).apply([from_record({"id": "a", "picked": ["b"]})], [Span("t", "id", 0, 0, 1, [0])])
    assert picks(store) == {"a": ({b"b": 1}, {}), "b": ({}, {b"a": 1})}


def test_picks_of_ids_that_never_come_expire_and_deletes_do_not(store):
    put(store, [{"id": "gone", "deleted": True, "version": 5}, {"id": "never", "picked": ["gone"]}])
    store.redis.pipeline(("ZADD", keys.expiries, "XX", 1, "gone", 1, "never") for keys in store.shards)
    store.write([])
    assert sum(store.redis.pipeline(("HLEN", keys.remembered) for keys in store.shards)) == 1
    assert put(store, [*documents("gone", version=4), *documents("gone", version=6)])["stale"] == 1
    assert picks(store) == {"gone": ({}, {})}


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"picked": ["b"], "text": "x"}, "of its own"),
        ({"picked": "b"}, "array"),
        ({"picked": [""]}, "empty id"),
        ({"picked": ["b"] * 1001}, "limit of 1,000"),
        ({"picked": ["b" * 1025]}, "limit of 1,024"),
    ],
)
def test_bad_picks_are_refused(more, reason):
    with pytest.raises(BadInput, match=reason):
        from_record({"id": "a", **more})


def test_an_embedding_goes_with_its_documents_words(store):
    put(store, documents(*"abcde"))
    records = store.get([id.encode() for id in "abcde"])
    put(store, [{"id": "e", "text": "two"}])
    embeddings.replace(store, records, [record.id for record in records])
    patch = {"id": "c", "patch": True, "meta": {"x": 1}}
    put(store, [{"id": "a", "text": "two"}, {"id": "b", "deleted": True}, patch, *documents("d")])
    assert sorted(embeddings.read(store)) == [b"c", b"d"]
