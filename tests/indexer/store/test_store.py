import re
import struct
import zlib

import numpy as np
import pytest

from dbn.text import analyzer
from indexer.store import changelog, codes, formats
from indexer.store.records import SHARD_TAGS
from indexer.store.store import Span, Store, StoreBehind
from nearkin.schema.errors import NearkinError, Unavailable
from nearkin.schema.events import Event
from nearkin.settings import Settings
from tests.indexer.store.contents import contents
from tests.servers import RedisServer, free_port
from tests.support import fresh_settings, make_live, planted, put, small_model
from workers.ingest.batches import Batches


def test_positions_skip_what_is_stored_and_refuse_a_gap(store):
    def apply(start, *texts, topic_id="id1"):
        span = Span("t", topic_id, 0, start, start + len(texts), range(start, start + len(texts)))
        return Batches(store).apply([Event("a", text) for text in texts], [span])

    store.adopt("t", "id1", store.state())
    assert apply(0, "one", "two")["stored"] == 2
    assert apply(0, "one").total() == 0
    assert apply(1, "two", "three")["stored"] == 1
    with pytest.raises(StoreBehind):
        apply(4, "five")
    assert (contents(store)["a"][0], store.state().positions("t")) == ("three", {0: 3})

    before = store.state()
    store.adopt("t", "id2", before)
    store.adopt("t", "id0", before)
    with pytest.raises(StoreBehind):
        apply(0, "from the old topic")
    assert apply(0, "anew", topic_id="id2")["stored"] == 1


def test_a_large_batch_is_one_write(store):
    assert put(store, [{"id": "a", "text": "x", "version": v} for v in range(9000)])["stored"] == 9000


def test_a_reader_notices_a_trimmed_log(collection):
    with Store(collection, log_length=1) as store:
        cursors = store.state().heads
        put(store, [{"id": "a", "text": "x"}])
        assert changelog.read(store, cursors).ids == {b"a"}
        for _ in range(250):
            put(store, [{"id": "a", "text": "x"}])
        with pytest.raises(changelog.LostTrack):
            changelog.read(store, cursors)


@pytest.mark.parametrize("writes_since", [0, 1, 3])
def test_a_reader_notices_a_redis_that_was_rewound(store, writes_since):
    put(store, [{"id": "a", "text": "x"}])
    cursors = store.state().heads
    store.redis.pipeline(("DEL", *keys) for keys in store.shards)
    for _ in range(writes_since):
        put(store, [{"id": "a", "text": "y"}])
    with pytest.raises(changelog.LostTrack):
        changelog.read(store, cursors)


def test_codes_are_rewritten_only_where_the_bag_is_unchanged(store):
    put(store, [{"id": id, "text": "old"} for id in "abc"])
    read = store.get([b"a", b"b", b"c"])
    put(store, [{"id": "a", "text": "new"}, {"id": "b", "deleted": True}, {"id": "c", "patch": True, "meta": {"x": 1}}])
    assert store.recode(read, [b"fresh"] * 3) == 1
    assert {record.id: record.codes for record in store.get([b"a", b"b", b"c"])} == {b"a": b"", b"c": b"fresh"}
    assert contents(store) == {"a": ("new", {}), "c": ("old", {"x": 1})}


def test_codes_can_be_read_as_the_docs_say(store, redis_server):
    model, (record,) = small_model(), planted(1)
    make_live(store, model)
    put(store, [record | {"title": None}])
    tag = SHARD_TAGS[zlib.crc32(b"d0") % 16]
    raw = redis_server.client().hget(f"nearkin:{store.collection}:{{{tag}}}:documents", "d0")
    name, *vector, bits = struct.unpack_from("<8s10e16s", raw, 11)
    wanted = model.encode_texts([record["text"]])
    assert (name.hex(), bits) == (model.name, wanted.bits.tobytes())
    assert np.allclose(vector, wanted.vectors[0], atol=1e-3)
    assert codes.is_current(model, store.get([b"d0"])[0])


def test_a_sample_is_repeatable(store):
    put(store, planted(300))
    assert len({record.id for record in store.sample(50)}) == 50
    assert store.sample(50) == store.sample(50)
    assert len(store.sample(1000)) == 300


def test_collections_share_nothing(store, redis_server):
    put(store, planted(3))
    with Store(fresh_settings(redis_server.url)) as other:
        assert (other.count(), other.get([b"d0"])) == (0, [])


@pytest.mark.parametrize(
    "stored", ['{"format":9,"shards":16,"analyzer":1}', '{"format":1,"shards":16,"analyzer":9}', "?"]
)
def test_a_later_format_is_refused(store, collection, stored):
    assert formats.ANALYZER_VERSION >= analyzer.VERSION
    store.redis("SET", store.key("format"), stored)
    with pytest.raises(NearkinError, match=rf"stored as {re.escape(stored)}, but this nearkin reads"):
        Store(collection)
    assert store.redis("GET", store.key("format")) == stored.encode()


def test_an_upgrade_goes_one_way(store, collection, monkeypatch):
    put(store, planted(3))
    with monkeypatch.context() as later:
        later.setattr(formats, "ANALYZER_VERSION", formats.ANALYZER_VERSION + 1)
        with Store(collection) as upgraded:
            assert upgraded.count() == 3
    with pytest.raises(NearkinError, match="install the release that wrote it"):
        Store(collection)


def test_a_redis_that_may_evict_is_refused():
    with RedisServer("--maxmemory-policy", "allkeys-lru") as server, pytest.raises(NearkinError, match="allkeys-lru"):
        Store(fresh_settings(server.url))


def test_a_full_redis_takes_nothing_of_a_batch():
    with RedisServer() as server, Store(fresh_settings(server.url)) as store:
        server.client().config_set("maxmemory", 1)
        with pytest.raises(Unavailable, match="out of memory"):
            put(store, planted(50))
        assert store.count() == 0


def test_password_and_tls():
    with RedisServer(password="s3cret", tls=True) as server:
        with Store(fresh_settings(server.url)) as store:
            assert put(store, planted(2))["stored"] == 2
            assert "s3cret" not in store.redis.address
        with pytest.raises(Unavailable, match="password") as caught:
            Store(fresh_settings(server.url.replace("s3cret", "wr0ng")))
        assert "wr0ng" not in str(caught.value)


def test_an_unreachable_redis_is_named_without_its_password():
    port = free_port()
    with pytest.raises(Unavailable, match=f"redis://127.0.0.1:{port}") as caught:
        Store(Settings(redis_url=f"redis://:s3cret@127.0.0.1:{port}"))
    assert "s3cret" not in str(caught.value)
