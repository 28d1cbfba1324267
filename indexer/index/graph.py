"""The HNSW graph over the vectors. It only saves time: rows that it cannot supply are scanned."""

import time
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import hnswlib
import numpy as np

from dbn.kernels.compiled import Array
from indexer.index.rows import Rows

_LINKS = 8
_BUILD_WIDTH = 18  # narrow, since a wider search makes up for it at far less cost than a wider build
_SEARCH_WIDTH = 128
_REMEMBERED_VECTORS = 20_000
_POINTS_PER_ROW = 3  # since up to about half may be dead
_PAUSE_SECONDS = 0.00005


class Graph:
    """Labels are row numbers, which are never reused.

    It is the one part of an index that changes in place, and hnswlib can crash if changed while searched. So the writer
    waits for the searches under way, and one that meets the writer scans instead of waiting.

    A dead row stays until the index is rebuilt, and a search passes over it. Marking it deleted is unsafe: hnswlib 0.8
    reads out of bounds when a new point can reach only deleted ones.

    Many identical points would crowd out each other's links and cut the graph apart. So a row whose vector was
    linked lately becomes a twin of that row's point.
    """

    def __init__(self, dimensions: int) -> None:
        self._hnsw = hnswlib.Index("l2", dimensions)
        self._hnsw.init_index(1024, M=_LINKS, ef_construction=_BUILD_WIDTH)
        self._hnsw.set_ef(_SEARCH_WIDTH)
        self._lately: dict[bytes, int] = {}
        self._twins: dict[int, array[int]] = {}  # a point's rows, where it has several
        self._searches: list[None] = []
        self._changing = False
        self.reached = 0

    def extend(self, rows: Rows, wanted: Array, expected: int) -> None:
        """Reach as many more rows as `wanted` has flags."""
        labels = self.reached + np.flatnonzero(wanted)
        vectors = np.ascontiguousarray(rows.vectors[:, labels].T).view(np.int16)
        keys = vectors.view(f"V{vectors.shape[1] * vectors.itemsize}").ravel().tolist()
        with self._alone():
            self.reached += len(wanted)
            new = [i for i, row in enumerate(labels.tolist()) if self._is_new_point(row, keys[i])]
            if (needed := self._hnsw.element_count + len(new)) > self._hnsw.max_elements:
                self._hnsw.resize_index(max(expected, needed + needed // 8))
            if new:
                self._hnsw.add_items(vectors[new], labels[new], num_threads=1)

    def nearest(self, vector: Array, size: int, allowed: Array) -> Array | None:
        self._searches.append(None)  # before the check, as the writer sets its flag before its own
        try:
            if self._changing or size > (count := self._hnsw.element_count):
                return None
            asked = min(count, max(_SEARCH_WIDTH, _POINTS_PER_ROW * size))
            rows: Array = self._hnsw.knn_query(vector.view(np.int16), asked, num_threads=1)[0][0].view(np.int64)
            if not self._twins.keys().isdisjoint(points := rows.tolist()):
                rows = np.concatenate([self._twins.get(point, (point,)) for point in points])
            rows = rows[rows < len(allowed)]
            return rows[:size] if len(rows := rows[allowed[rows]]) >= size else None
        except RuntimeError:  # it found too few
            return None
        finally:
            self._searches.pop()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        self._changing = True
        try:
            while self._searches:
                time.sleep(_PAUSE_SECONDS)
            yield
        finally:
            self._changing = False

    def _is_new_point(self, row: int, key: bytes) -> bool:
        if (point := self._lately.get(key)) is not None:
            self._twins.setdefault(point, array("q", [point])).append(row)
            return False
        if len(self._lately) >= _REMEMBERED_VECTORS:
            self._lately.clear()
        self._lately[key] = row
        return True


class GraphView(NamedTuple):
    """A snapshot's share of the graph: the rows before `reached`."""

    graph: Graph
    reached: int

    def nearest(self, vector: Array, size: int, allowed: Array) -> Array | None:
        """The `size` nearest of the allowed rows, or None if the graph cannot supply them now."""
        return self.graph.nearest(vector, size, allowed[: self.reached])
