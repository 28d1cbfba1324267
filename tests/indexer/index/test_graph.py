import numpy as np
import pytest

from indexer.index import writer as writer_module
from indexer.index.rows import VECTOR_LENGTH
from indexer.index.writer import IndexWriter
from tests.indexer.index.building import found, records
from tests.support import small_model


@pytest.fixture
def writer(monkeypatch):
    monkeypatch.setattr(writer_module, "MIN_GRAPH_ROWS", 100)
    return IndexWriter(small_model())


def add(writer, name, vectors):
    """Documents that have these vectors, linked."""
    new = records({f"{name}{number}": f"common1 own{name}{number}" for number in range(len(vectors))})
    prepared = writer.prepare(new)
    whole = np.rint(VECTOR_LENGTH * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.int16)
    prepared.rows.vectors[:] = whole.view(np.int32).T
    writer.add(new, prepared)
    writer.link(len(new))


@pytest.mark.parametrize("seed", [10, 13, 19, 24, 27, 33])
def test_new_points_among_none_but_dead_ones(writer, seed):
    """With these seeds, hnswlib 0.8 crashes if the dead points are marked deleted."""
    chance = np.random.default_rng(seed)
    vectors = chance.normal(size=(100, 10))[chance.integers(100, size=5000)] + chance.normal(size=(5000, 10)) * 0.05
    add(writer, "old", vectors[:4000])
    writer.remove(b"old%d" % number for number in range(4000))
    add(writer, "new", vectors[4000:])
    snapshot, live = writer.publish(), vectors[4000:] / np.linalg.norm(vectors[4000:], axis=1, keepdims=True)
    for number in range(20):
        nearest = np.argsort(-live @ live[number])[1]
        assert f"new{nearest}" in found(snapshot, id=f"new{number}", by="vector", k=3, collapse=False)


def test_a_document_that_is_often_stored_again_is_one_point(writer):
    vectors = np.random.default_rng(0).normal(size=(2000, 10))
    add(writer, "d", vectors)
    before = writer.publish()
    for _ in range(200):
        add(writer, "d", vectors[:1])
    for snapshot in (before, writer.publish()):
        rows = snapshot.graph.nearest(snapshot.rows.vectors[:, 0].copy(), 30, snapshot.alive)
        assert rows[0] == snapshot.row("d0") and snapshot.alive[rows].sum() == 30
