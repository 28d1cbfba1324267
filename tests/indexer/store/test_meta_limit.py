"""The limit on `meta` holds with every patch applied."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer.store.records import pack_record, shard_of
from indexer.store.store import Span, Store
from nearkin.schema.events import MAX_META_BYTES, from_record
from tests.indexer.store.contents import contents
from tests.support import as_lines, fresh_settings, nearkin, put
from workers.ingest.batches import Batches
from workers.ingest.writer import open_writer

texts = st.text('a"\\/{}[],:\0\n\x0b\x7fé😀', max_size=4)
values = st.recursive(
    st.none() | texts | st.sampled_from([2**63 - 1, 0.1, 1e300]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
metas = st.dictionaries(texts, values, max_size=4)


def patch(meta, **more):
    return {"id": "a", "patch": True, "meta": meta, **more}


@settings(max_examples=60)
@given(texts, metas, st.lists(metas, max_size=3))
def test_the_limit_is_exact(redis_server, title, own, patches):
    with Store(fresh_settings(redis_server.url)) as store:
        before = [{"id": "a", "text": "", "title": title, "meta": own | {"own": 1}}, *map(patch, patches)]
        put(store, before)
        room = MAX_META_BYTES - len(msgspec.json.encode(contents(store)["a"][1] | {"pad": ""}))
        outcomes = put(store, [*before, patch({"pad": "x" * room}), patch({"pad": "x" * (room + 1)})])
        assert outcomes["refused"] == 1
        assert len(msgspec.json.encode(contents(store)["a"][1])) == MAX_META_BYTES


def test_patches_that_each_add_a_key_are_refused_past_it_and_written_once(store, redis_server):
    def writes():
        return redis_server.client().info("commandstats")["cmdstat_hset"]["calls"]

    put(store, [{"id": "a", "text": "x"}])
    before, reasons = writes(), {}
    events = [from_record(patch({f"key{n:05}": 1})) for n in range(8000)] + [from_record({"id": "b", "text": "x"})]
    outcomes = Batches(store).apply(events, on_refused=reasons.update)
    fits = (MAX_META_BYTES - 1) // len('"key00000":1,')
    assert (outcomes["patched"], outcomes["stored"], list(reasons)) == (fits, 1, list(range(fits, 8000)))
    assert "over the limit of 65,536" in reasons[fits]
    assert writes() - before < 10


def test_a_refusal_is_told_before_its_position_moves(store):
    def fail(_):
        raise ConnectionError

    events = [
        from_record({"id": "a", "text": "x", "meta": {"a": "x" * 40_000}}),
        from_record(patch({"b": "x" * 40_000})),
    ]
    store.adopt("t", "id", store.state())
    spans, reasons = [Span("t", "id", 0, 0, 2, [0, 1])], {}
    with pytest.raises(ConnectionError):
        Batches(store).apply(events, spans, on_refused=fail)
    assert (store.count(), store.state().positions("t")) == (0, {0: 0})
    Batches(store).apply(events, spans, on_refused=reasons.update)
    assert (list(reasons), store.count(), store.state().positions("t")) == ([1], 1, {0: 2})


def test_removed_keys_do_not_pile_up(store):
    keys = [f"{n:01000}" for n in range(100)]
    assert not put(store, [{"id": "a", "text": "x"}, *(patch({key: v}) for key in keys for v in (1, None))])["refused"]
    assert store.redis("HSTRLEN", store.shards[shard_of(b"a")].documents, "a") < 100
    assert put(store, [patch({key: None}, version=n) for n, key in enumerate(keys)])["refused"] == 35


def test_a_document_and_the_patches_that_it_keeps_share_the_limit(store):
    put(store, [patch({"early": "x" * 40_000}, version=2)])
    assert put(store, [{"id": "a", "text": "x", "meta": {"own": "x" * 40_000}, "version": 1}])["refused"] == 1


def test_meta_that_is_already_over_it_can_shrink(store):
    info = msgspec.json.encode({"meta": dict.fromkeys("abc", "x" * 40_000)})
    store.redis("HSET", store.shards[shard_of(b"a")].documents, "a", pack_record(b"", b"", info, b"", bytes(8), b""))
    outcomes = put(store, [patch({"d": 1}), patch({"a": None})])
    assert (outcomes["refused"], list(contents(store)["a"][1])) == (1, ["b", "c"])


def test_a_sender_through_kafka_hears_at_once(redis_server, kafka):
    with Store(settings := fresh_settings(redis_server.url, kafka=kafka.address)) as store:
        put(store, [{"id": "a", "text": "x", "meta": {"own": "x" * 40_000}}])
        writer = open_writer(settings, store)
        written = writer.write([from_record(patch({"b": 1})), from_record(patch({"c": "x" * 40_000}))])
        writer.close()
        assert (list(written.refused), written.receipt.partition(":")[2]) == ([1], "1")
        assert list(contents(store)["a"][1]) == ["own"]


def test_add_tells_what_it_refused_or_passed_over_and_keeps_patches(store, collection):
    records = [{"id": "a", "text": "one"}, {"id": "b", "text": "one", "version": 3}]
    put(store, [*records, patch({"private": "x" * 40_000}), {"id": "b", "deleted": True}])
    done = nearkin(
        "add", "-", input=as_lines([*records, patch({"more": "x" * 40_000})]), settings=collection, check=False
    )
    assert done.returncode == 1
    assert "refused a: with the document's patches, `meta` would be 80,024 bytes" in done.stderr
    assert "1 record changed nothing" in done.stderr
    assert contents(store) == {"a": ("one", {"private": "x" * 40_000})}
