import json
import multiprocessing
import os
import signal

import msgspec
import pytest

from dbn.errors import ModelError
from indexer.store import codes, embeddings, registry
from indexer.store.coordination import Coordination
from indexer.store.registry import Registry
from indexer.store.store import Store
from tests.dbn.teachers import save_teacher
from tests.servers import wait_until
from tests.support import Role, as_lines, fresh_settings, make_live, nearkin, planted, put, small_model
from workers.trainer import policy
from workers.trainer.lease import Lease
from workers.trainer.role import Trainer


@pytest.fixture
def collection(redis_server):
    return fresh_settings(redis_server.url, layers="64-32", lease_seconds=1, device="cpu")


@pytest.fixture
def trainer(collection, store):
    """With a first model, and no rest between trainings."""
    put(store, planted(900, topics=range(3)))
    trainer = Trainer(collection, store)
    trainer.policy = policy.Policy(rest=0)
    trainer.tick()
    return trainer


def causes(store):
    return [(record.cause, record.accepted) for record in Registry(store).records()]


def is_backfilled(store):
    model = Registry(store).live()
    return all(codes.is_current(model, record) for page in store.scan() for record in page)


def test_a_steady_stream_starts_nothing_and_a_drifting_one_a_retrain(trainer, store):
    assert (causes(store), is_backfilled(store)) == ([("first model", True)], True)
    put(store, planted(300, 900, topics=range(3)))
    trainer.tick()
    assert len(causes(store)) == 1
    assert Coordination(store).read("drift", dict)["documents"] == 300
    put(store, planted(140, 1200, topics=range(3, 6)))
    trainer.tick()
    assert (causes(store)[0], is_backfilled(store)) == (("drift", True), True)
    assert "topic4word7" in Registry(store).live().lexicon.words


def test_a_rollback_is_not_undone(trainer, store, collection):
    first = Registry(store).live_name()
    put(store, planted(900, 900))
    trainer.tick()
    assert Registry(store).live_name() != first
    nearkin("rollback", settings=collection)
    put(store, planted(1000, 1800))
    trainer.tick()
    listed = json.loads(nearkin("models", "--json", settings=collection).stdout)
    assert [(model["name"] == first, model["live"]) for model in listed] == [(False, False), (True, True)]
    assert is_backfilled(store)


def test_a_worse_recipe_goes_live_only_by_force(trainer, store, collection):
    weak = msgspec.structs.replace(collection, vocabulary=10)
    for force in (False, True):
        Coordination(store).request(weak, force)
        trainer.tick()
        assert Coordination(store).outcome().record.accepted == force
    assert Registry(store).records()[0].reason.startswith("forced, although")
    assert len(Registry(store).live().network.rows) == 10


def test_embeddings_go_with_their_documents_and_a_lost_teacher_is_named(collection, store, tmp_path):
    put(store, planted(150))
    Trainer(msgspec.structs.replace(collection, teacher=save_teacher(tmp_path)), store).tick()
    assert Registry(store).records()[0].teacher.startswith(f"{tmp_path}, trusted")
    put(store, [{"id": "d0", "deleted": True}])
    Coordination(store).request(msgspec.structs.replace(collection, teacher=str(tmp_path / "absent")))
    Trainer(collection, store).tick()
    assert "absent could not be used" in Registry(store).records()[0].teacher
    assert len(embeddings.read(store)) == 149


def test_a_damaged_live_model_is_replaced(trainer, store, collection):
    name = Registry(store).live_name()
    store.redis("HSET", store.key("weights"), name, Registry(store).weights(name)[:-10])
    assert put(store, planted(1, 5000))["stored"] == 1
    Trainer(collection, store).tick()
    assert Registry(store).live().name


def test_a_trainer_that_lost_its_lease_publishes_nothing(collection, store):
    put(store, planted(240))
    Trainer(collection, store, on_progress=lambda _: store.redis("SET", store.key("lease"), "another")).tick()
    assert Registry(store).records() == []
    assert not Trainer(collection, store).tick()


def test_only_one_holds_the_lease(store):
    with Lease(store, 1) as first, Lease(store, 1) as second:
        assert (first.held, second.held) == (True, False)
    with Lease(store, 1) as third:
        assert third.held


def die_during(moment, settings):
    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def watch(progress):
        if moment == "training" and progress.stage.startswith("fine") and progress.done > 1:
            die()
        if moment == "backfill" and progress.stage == "re-encoding" and progress.done > progress.total // 3:
            die()

    if moment == "publishing":  # the pointer has moved, and nothing that follows has happened
        Store.wake_replicas = die
    with Store(settings) as store:
        Trainer(settings, store, on_progress=watch).tick()


@pytest.mark.parametrize("moment", ["training", "publishing", "backfill"])
def test_the_next_trainer_finishes_what_a_killed_one_began(trainer, store, collection, moment):
    first = Registry(store).live_name()
    put(store, planted(600, 900))
    Coordination(store).request(collection)
    with Role("serve", collection) as serve:
        doomed = multiprocessing.get_context("spawn").Process(target=die_during, args=(moment, collection))
        doomed.start()
        serve.wait_ready()
        while doomed.is_alive():
            assert serve.http.get("/related?id=d0").json()["related"]
            doomed.join(0.05)
        assert (doomed.exitcode, is_backfilled(store)) == (-signal.SIGKILL, moment == "training")
        assert (Registry(store).live_name() == first) == (moment == "training")
        wait_until(trainer.tick, "the lease to expire")
        assert (causes(store), is_backfilled(store)) == ([("request", True), ("first model", True)], True)
        wait_until(lambda: serve.http.get("/related?id=d0").json()["model"] == Registry(store).live_name())


def test_train_follows_a_running_trainer(collection, store):
    put(store, planted(240))
    with Role("trainer", collection) as running:
        wait_until(Registry(store).live_name, "the first model", 120)
        said = nearkin("train", "--dimensions", 6, settings=collection).stderr
        assert ("running trainer" in said, "is live" in said, Registry(store).live().dimensions) == (True, True, 6)
        wait_until(lambda: running.metric('nearkin_gate_verdicts_total{verdict="accepted"}') == 2)
        assert running.stop() == 0


def test_a_model_is_carried_over_in_a_file(store, collection, tmp_path):
    make_live(store, small_model())
    nearkin("models", "export", tmp_path / "model", settings=collection)
    nearkin("add", "-", "--no-train", input=as_lines(planted(200, seed=3)))
    (tmp_path / "torn").write_bytes((tmp_path / "model").read_bytes()[:-1])
    assert nearkin("models", "import", tmp_path / "torn", check=False).returncode == 1
    nearkin("models", "import", tmp_path / "model")
    assert json.loads(nearkin("status", "--json").stdout)["model"] == small_model().name


def test_old_models_are_pruned(store, monkeypatch):
    monkeypatch.setattr(registry, "KEPT_MODELS", 2)
    for seed in range(3):
        make_live(store, small_model(seed))
    assert Registry(store).stored_names() == {small_model(1).name, small_model(2).name}
    assert Registry(store).roll_back() == (small_model(2).name, small_model(1).name)
    with pytest.raises(ModelError, match="not in the store"):
        Registry(store).roll_back()
