"""Faults that are too narrow for the fault suite to meet by chance."""

import resource

import pytest

from indexer.replica.follower import Follower
from indexer.store import changelog
from indexer.store.coordination import Attempt, Coordination, Outcome
from indexer.store.registry import Registry
from indexer.store.store import Store
from nearkin.settings import Settings
from tests.support import make_live, planted, put, small_model
from workers.trainer.policy import Policy, Situation
from workers.trainer.role import Trainer


@pytest.mark.parametrize("edits_since", [0, 1, 2])
def test_a_rewind_to_between_what_a_follower_has_followed_and_what_it_has_read(store, monkeypatch, edits_since):
    put(store, planted(5))
    follower = Follower.load(store, None)
    put(store, [{"id": "d0", "text": "edited"}])
    copy = {key: dump for keys in store.shards for key in keys if (dump := store.redis("DUMP", key))}
    changes = changelog.read(store, follower.state.heads)
    put(store, [{"id": "d0", "deleted": True}])
    with monkeypatch.context() as patch:  # the delete came after the log was read, and before the documents were
        patch.setattr(changelog, "read", lambda *_: changes)
        follower.follow()
    store.redis.pipeline(("RESTORE", key, 0, dump, "REPLACE") for key, dump in copy.items())
    for _ in range(edits_since):
        put(store, [{"id": "d0", "text": "replayed"}])
    with pytest.raises(changelog.LostTrack):
        follower.follow()
    assert follower.snapshot.find("d0") is None


def test_a_model_that_returns_before_its_successor_was_backfilled_gets_its_codes_back(store, collection):
    trainer = Trainer(collection, store)
    make_live(store, small_model())
    trainer.tick(may_train=False)
    assert Coordination(store).read("backfilled", str) == small_model().name
    make_live(store, small_model(1))
    put(store, planted(5))
    Registry(store).roll_back()
    trainer.tick(may_train=False)
    assert {record.codes[:8].hex() for record in store.sample(5)} == {small_model().name}


def test_a_model_that_is_damaged_after_a_candidate_was_turned_down_is_replaced_at_once():
    last = Attempt(finished=1, documents=1000, changes=1000, made_live=False, had_model=True)
    now = Situation(now=2, has_model=False, documents=1000, changes=1000, drifting=False, rolled_back_at=0, last=last)
    assert Policy().cause(now) == "first model"


def test_a_request_is_answered_when_the_training_crashes(store, collection):
    def crash(_):
        raise MemoryError("no room")

    put(store, planted(120))
    number = Coordination(store).request(collection)
    with pytest.raises(MemoryError):
        Trainer(collection, store, on_progress=crash).tick()
    assert Coordination(store).outcome() == Outcome(number, error="MemoryError('no room')")


def test_a_purge_that_finds_no_room_says_so(caplog):
    with Store(Settings.load()) as store:
        put(store, planted(50))
        resource.prlimit(store.redis.server_info()[0]["process_id"], resource.RLIMIT_FSIZE, (1000, 1000))
        store.compact()
    assert "still hold deleted words" in caplog.text
