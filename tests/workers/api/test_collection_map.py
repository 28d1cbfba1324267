import numpy as np
import pytest

from indexer.replica.follower import Follower
from tests.support import TOPICS, planted, planted_text, put, small_model
from workers.api import collection_map
from workers.api.collection_map import CollectionMap, Sought
from workers.api.projection import project


def searcher_of(store, model):
    return Follower.load(store, model).searcher()


def topic_of(point):
    return int(point.id[1:]) % TOPICS


def nearest(place, points):
    return min(points, key=lambda point: np.hypot(*np.subtract(point.place, place)))


def test_planted_clusters_stay_apart():
    chance = np.random.default_rng(0)
    clusters = np.arange(600) % 20
    places = project((chance.normal(size=(20, 10))[clusters] + chance.normal(0, 0.15, (600, 10))).astype(np.float32))
    distances = np.linalg.norm(places[:, None] - places, axis=2) + np.eye(600)
    assert (clusters[distances.argmin(axis=1)] == clusters).all()
    assert distances.min() > 0.004


@pytest.mark.parametrize(("count", "dimensions"), [(0, 10), (1, 10), (2, 10), (3, 10), (40, 1)])
def test_a_few_vectors_still_get_places(count, dimensions):
    places = project(np.random.default_rng(0).normal(size=(count, dimensions)).astype(np.float32))
    assert places.shape == (count, 2)
    assert ((places >= 0) & (places <= 1)).all()


def test_the_sample_is_bounded_and_stays_in_place(store, monkeypatch):
    monkeypatch.setattr(collection_map, "MAX_POINTS", 150)
    put(store, planted(360))
    drawing, searcher = CollectionMap(), searcher_of(store, small_model())
    before = drawing.map(searcher)
    assert (before.documents, len(before.points)) == (360, 150)
    assert CollectionMap().map(searcher_of(store, small_model())) == before

    put(store, [*planted(20, start=360), {"id": before.points[0].id, "deleted": True}])
    searcher = searcher_of(store, small_model())
    after = drawing.map(searcher).points
    assert before.points[0].id not in [point.id for point in after]
    assert sum(point in before.points for point in after) > 130

    found = drawing.find(searcher, Sought([f"d{number}" for number in range(360, 381)], planted_text(999, topic=4)))
    assert [topic_of(nearest(point.place, before.points)) for point in found.points] == [*map(topic_of, found.points)]
    assert len(found.points) == 20
    assert topic_of(nearest(found.text, before.points)) == 4


def test_places_come_with_a_model_and_known_words(store):
    put(store, [*planted(12), {"id": "blank", "text": ""}])
    drawing = CollectionMap()
    assert [point.place for point in drawing.map(searcher_of(store, None)).points] == [None] * 13
    assert drawing.find(searcher_of(store, None), Sought(["d1"], "a")).text is None
    searcher = searcher_of(store, small_model())
    assert drawing.find(searcher, Sought(text="")).text is None
    assert [point.id for point in drawing.map(searcher).points if not point.place] == ["blank"]
