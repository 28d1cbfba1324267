import pytest

from indexer.replica.follower import Follower
from nearkin.schema.queries import Query
from tests.support import planted, planted_text, put, small_model


@pytest.fixture
def follower(store):
    put(store, [*planted(1200), {"id": "twin", "title": "Document 0", "text": planted_text(0)[:400]}])
    return Follower.load(store, small_model())


@pytest.fixture
def scores(store, follower):
    def scores(*events, **query):
        put(store, list(events))
        follower.catch_up()
        return {hit.id: hit.score for hit in follower.searcher().related([Query(collapse=False, **query)])[0].related}

    return scores


def test_a_pick_counts_both_ways_and_for_a_similar_document(scores):
    assert not {"d1"} & {*scores(id="d0"), *scores(id="twin")}
    assert "d1" in list(scores({"id": "d0", "picked": ["d1"]}, id="d0"))[:2]
    assert "d0" in scores(id="d1")
    assert "d1" in scores(id="twin")
    assert "d1" in scores(text=planted_text(0))
    assert "d1" not in scores(id="d0", by="vector")


def test_a_flood_of_one_pair_counts_a_bounded_amount(scores):
    once = scores({"id": "d0", "picked": ["d1"]}, id="d0")["d1"]
    often = scores(*[{"id": "d0", "picked": ["d1"]}] * 50, id="d0")["d1"]
    assert once < often == scores(*[{"id": "d0", "picked": ["d1"]}] * 50, id="d0")["d1"] < 0.9


def test_a_pick_passes_no_filter_and_a_hidden_document_has_no_say(scores, follower):
    assert "d1" not in scores({"id": "d0", "picked": ["d1"]}, id="d0", where=["topic!=1"])
    assert "d1" not in scores(id="d0", exclude=["d1"])
    assert "d1" not in scores(id="twin", where=["number!=0"])


@pytest.mark.parametrize("gone", [0, 1])
def test_a_pick_outlives_an_edit_and_goes_with_either_document(scores, gone):
    assert "d1" in scores({"id": "d0", "picked": ["d1"]}, *planted(2, seed=1), id="d0")
    scores({"id": f"d{gone}", "deleted": True}, id="d2")
    assert "d1" not in scores(*planted(1, gone), id="d0")
    assert "d0" not in scores(id="d1")
