"""The HNSW graph over the vectors. It only saves time: rows that it has not reached yet are scanned."""

import hnswlib
import numpy as np

from dbn.kernels.compiled import Array
from indexer.index.rows import Rows

_LINKS = 8
_BUILD_WIDTH = 18  # narrow, since a wider search makes up for it at far less cost than a wider build
_REMEMBERED_VECTORS = 20_000


class Graph:
    """Labels are row numbers, which are never reused. Not thread-safe: hnswlib can crash if changed while searched.

    Many identical points would crowd out each other's links and cut the graph apart. So a row whose vector was
    linked lately becomes a twin of that row's point.
    """

    def __init__(self, dimensions: int) -> None:
        self._hnsw = hnswlib.Index("l2", dimensions)
        self._hnsw.init_index(1024, M=_LINKS, ef_construction=_BUILD_WIDTH)
        self._lately: dict[bytes, int] = {}
        self._twins: dict[int, set[int]] = {}  # a point's live rows, where it has had several
        self._point_of: dict[int, int] = {}
        self._points = self.reached = 0

    def extend(self, rows: Rows, alive: Array, end: int) -> None:
        labels = self.reached + np.flatnonzero(alive[self.reached : end] & rows.has_codes[self.reached : end])
        vectors = np.ascontiguousarray(rows.vectors[:, labels].T).view(np.int16)
        keys = vectors.view(f"V{vectors.shape[1] * vectors.itemsize}").ravel().tolist()
        new = [i for i, row in enumerate(labels.tolist()) if not self._joins_twin(row, keys[i], alive)]
        if new:
            if (needed := self._hnsw.element_count + len(new)) > self._hnsw.max_elements:
                self._hnsw.resize_index(max(int(np.count_nonzero(alive)), needed + needed // 8))
            self._hnsw.add_items(vectors[new], labels[new], num_threads=1)
        self.reached, self._points = end, self._points + len(new)

    def remove(self, rows: Rows, row: int) -> None:
        if row >= self.reached or not rows.has_codes[row]:
            return
        point = self._point_of.pop(row, row)
        if twins := self._twins.get(point):
            twins.remove(row)
        if not twins:
            self._twins.pop(point, None)
            self._hnsw.mark_deleted(point)
            self._points -= 1

    def nearest(self, vector: Array, size: int, search_width: int) -> Array | None:
        """The rows at the `size` nearest points, or None if the graph cannot supply that many."""
        if size > self._points:
            return None
        self._hnsw.set_ef(search_width)
        try:
            points: Array = self._hnsw.knn_query(vector.view(np.int16), size, num_threads=1)[0][0].view(np.int64)
        except RuntimeError:
            return None
        if self._twins.keys().isdisjoint(listed := points.tolist()):
            return points
        return np.array([row for point in listed for row in self._twins.get(point, (point,))], np.int64)

    def _joins_twin(self, row: int, key: bytes, alive: Array) -> bool:
        point = self._lately.get(key)
        if point is not None and (point in self._twins or alive[point]):
            self._twins.setdefault(point, {point}).add(row)
            self._point_of[row] = point
            return True
        if len(self._lately) >= _REMEMBERED_VECTORS:
            self._lately.clear()
        self._lately[key] = row
        return False
