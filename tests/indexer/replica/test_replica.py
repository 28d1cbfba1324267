import pytest

from indexer.index import writer
from indexer.replica import replica as replica_module
from indexer.replica.follower import Follower
from indexer.replica.replica import Replica
from indexer.store.registry import Registry
from indexer.store.store import Span, Store
from nearkin.schema.errors import Unavailable, UnknownDocument
from nearkin.schema.events import from_record
from nearkin.schema.queries import Query
from tests.servers import RedisServer, wait_until
from tests.support import fresh_settings, make_live, planted, put, small_model
from workers.ingest.batches import Batches


@pytest.fixture
def start():
    started = []

    def start(store):
        started.append(Replica(store).start())
        wait_until(lambda: started[-1].ready)
        return started[-1]

    yield start
    for replica in started:
        replica.stop()


def ids(replica):
    return {document.id for document in replica.searcher().documents()}


def model_of(replica):
    return replica.searcher().related([Query(text="topic1word1")])[0].model


def test_it_is_unavailable_until_loaded(store):
    with pytest.raises(Unavailable, match="loading"):
        Replica(store).searcher()


def test_it_follows_documents_models_and_a_rollback(store, start):
    replica = start(store)
    put(store, planted(50))
    wait_until(lambda: len(ids(replica)) == 50)
    assert model_of(replica) is None
    for seed in (0, 1):
        make_live(store, small_model(seed))
        wait_until(lambda seed=seed: model_of(replica) == small_model(seed).name)
    Registry(store).roll_back()
    wait_until(lambda: model_of(replica) == small_model().name)
    assert len(ids(replica)) == 50


def test_a_damaged_model_leaves_the_old_one_serving(store, start, caplog):
    make_live(store, small_model())
    replica = start(store)
    store.redis.pipeline([("HSET", store.key("weights"), "0" * 16, "junk"), ("SET", store.key("live"), "0" * 16)])
    wait_until(lambda: "keeping model" in caplog.text)
    put(store, planted(5))
    wait_until(lambda: len(ids(replica)) == 5)
    assert model_of(replica) == small_model().name


def test_dead_rows_are_dropped_by_a_rebuild(store, start):
    make_live(store, small_model())
    put(store, planted(1200))
    replica = start(store)
    put(store, planted(1200, seed=1))
    wait_until(lambda: replica.rebuilds == 2)
    assert (len(replica.searcher().snapshot), replica.searcher().snapshot.dead < 200) == (1200, True)


def test_dead_rows_are_dropped_without_a_load_until_many_have_been(store, start, monkeypatch):
    monkeypatch.setattr(replica_module, "_DROPPED_BEFORE_A_LOAD", 0.5)
    make_live(store, small_model())
    put(store, planted(1200))
    replica, scans = start(store), []
    monkeypatch.setattr(store, "scan", lambda page, real=store.scan: scans.append(page) or real(page))
    for seed in (1, 2):
        put(store, planted(1200, seed=seed))
        wait_until(lambda seed=seed: replica.rebuilds == 1 + seed)
        assert len(scans) == seed - 1


def test_it_answers_while_redis_is_down_and_recovers(start):
    with RedisServer() as server, Store(fresh_settings(server.url)) as store:
        make_live(store, small_model())
        put(store, planted(30))
        replica = start(store)
        server.kill()
        wait_until(lambda: replica.staleness > 1)
        assert replica.searcher().related([Query(id="d0", why=True)])[0].related
        server.start()
        put(store, planted(1, 30))
        wait_until(lambda: "d30" in ids(replica))
        replica.stop()


def test_a_rewound_redis_does_not_bring_back_a_deleted_document(store, start, monkeypatch):
    def replay(records):
        span = Span("t", "id", 0, 0, len(records), range(len(records)))
        store.adopt("t", "id", store.state())
        Batches(store).apply([from_record(record) for record in records], [span])

    waits = []
    monkeypatch.setattr(
        replica_module.State, "covers", lambda *s, real=replica_module.State.covers: waits.append(1) or real(*s)
    )
    history = [*planted(20), {"id": "d3", "deleted": True}]
    make_live(store, small_model())
    replay(history)
    replica = start(store)
    store.redis.pipeline(("DEL", *keys) for keys in store.shards)
    replay(history[:-1])
    wait_until(lambda: len(waits) > 5)
    with pytest.raises(UnknownDocument):
        replica.searcher().document("d3")
    replay([*history, *planted(1, 20)])
    wait_until(lambda: "d20" in ids(replica))
    assert "d3" not in ids(replica)


def test_the_graph_keeps_up_with_new_documents_and_is_whole_after_a_switch(store, start, monkeypatch):
    def linked():
        index = replica.searcher().snapshot
        return index.graph.reached if index.graph else 0

    def nearest(searcher):
        answers = searcher.related([Query(id=f"d{i}", by="vector") for i in range(0, 3000, 30)])
        return {(number, hit.id) for number, answer in enumerate(answers) for hit in answer.related}

    monkeypatch.setattr(writer, "MIN_GRAPH_ROWS", 1500)
    make_live(store, small_model())
    put(store, planted(1400))
    replica = start(store)
    assert linked() == 0
    put(store, planted(1600, 1400))
    wait_until(lambda: linked() > 2900)
    make_live(store, small_model(1))
    wait_until(lambda: model_of(replica) == small_model(1).name)
    assert linked() == 3000
    assert len(nearest(replica.searcher()) & nearest(Follower.load(store, small_model(1)).searcher())) >= 980
