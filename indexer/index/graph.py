"""The HNSW graph over the vectors. It only saves time: rows that it cannot supply are scanned."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import hnswlib
import numpy as np

from dbn.kernels.compiled import Array
from indexer.index.rows import Rows

_LINKS = 8
_BUILD_WIDTH = 18  # narrow, since a wider search makes up for it at far less cost than a wider build
_SEARCH_WIDTH = 128
_REMEMBERED_VECTORS = 20_000
_MOST_CHANGED_SHARE = 0.002  # since a snapshot, for it to use the graph still
_PAUSE_SECONDS = 0.00005


class Graph:
    """Labels are row numbers, which are never reused.

    It is the one part of an index that changes in place, and hnswlib can crash if changed while searched. So the writer
    waits for the searches under way, and one that meets the writer scans instead of waiting.

    Many identical points would crowd out each other's links and cut the graph apart. So a row whose vector was
    linked lately becomes a twin of that row's point.
    """

    def __init__(self, dimensions: int) -> None:
        self._hnsw = hnswlib.Index("l2", dimensions)
        self._hnsw.init_index(1024, M=_LINKS, ef_construction=_BUILD_WIDTH)
        self._hnsw.set_ef(_SEARCH_WIDTH)
        self._lately: dict[bytes, int] = {}
        self._twins: dict[int, set[int]] = {}  # a point's rows, where it has had several
        self._point_of: dict[int, int] = {}
        self._points: bytearray = bytearray()  # whether each row is a point of the graph
        self._searches: list[None] = []
        self._changing = False
        self._size = self.changes = 0

    @property
    def reached(self) -> int:
        return len(self._points)

    def extend(self, rows: Rows, wanted: Array, expected: int) -> None:
        """Reach as many more rows as `wanted` has flags."""
        labels = self.reached + np.flatnonzero(wanted)
        vectors = np.ascontiguousarray(rows.vectors[:, labels].T).view(np.int16)
        keys = vectors.view(f"V{vectors.shape[1] * vectors.itemsize}").ravel().tolist()
        with self._alone(len(labels)):
            self._points += bytes(len(wanted))
            new = [i for i, row in enumerate(labels.tolist()) if self._is_new_point(row, keys[i])]
            if (needed := self._hnsw.element_count + len(new)) > self._hnsw.max_elements:
                self._hnsw.resize_index(max(expected, needed + needed // 8))
            if new:
                self._hnsw.add_items(vectors[new], labels[new], num_threads=1)
            self._size += len(new)

    def remove(self, rows: list[int]) -> None:
        with self._alone(len(rows)):
            for row in rows:
                point = self._point_of.pop(row, row)
                if twins := self._twins.get(point):
                    twins.remove(row)
                if not twins and point < self.reached and self._points[point]:
                    self._twins.pop(point, None)
                    self._hnsw.mark_deleted(point)
                    self._points[point], self._size = False, self._size - 1

    def nearest(self, vector: Array, size: int, changes_seen: int) -> Array | None:
        self._searches.append(None)  # before the check, as the writer sets its flag before its own
        try:
            if self._changing or size > self._size or self.changes - changes_seen > _MOST_CHANGED_SHARE * self._size:
                return None
            labels, _ = self._hnsw.knn_query(vector.view(np.int16), size, num_threads=1)
            points: Array = labels[0].view(np.int64)
            if self._twins.keys().isdisjoint(listed := points.tolist()):
                return points
            return np.array([row for point in listed for row in islice(self._twins.get(point, (point,)), size)])
        except RuntimeError:  # it found too few
            return None
        finally:
            self._searches.pop()

    @contextmanager
    def _alone(self, changes: int) -> Iterator[None]:
        self._changing = True
        try:
            while self._searches:
                time.sleep(_PAUSE_SECONDS)
            self.changes += changes
            yield
        finally:
            self._changing = False

    def _is_new_point(self, row: int, key: bytes) -> bool:
        point = self._lately.get(key)
        if point is not None and self._points[point]:
            self._twins.setdefault(point, {point}).add(row)
            self._point_of[row] = point
            return False
        if len(self._lately) >= _REMEMBERED_VECTORS:
            self._lately.clear()
        self._lately[key], self._points[row] = row, True
        return True


class GraphView(NamedTuple):
    """A snapshot's share of the graph: the rows before `reached`."""

    graph: Graph
    reached: int
    changes: int

    def nearest(self, vector: Array, size: int) -> Array | None:
        """The rows at the `size` nearest points, or None if the graph cannot supply them now."""
        rows = self.graph.nearest(vector, size, self.changes)
        return rows if rows is None or self.graph.reached == self.reached else rows[rows < self.reached]
