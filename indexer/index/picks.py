"""Who picked what: a graph whose nodes are ids, since a pick outlives the rows of both its documents."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, brief
from indexer.index.columns import Column, with_room
from indexer.store.records import Record, decode_picks

_ROW, _START, _END = range(3)
_NODE_SHIFT, _BY, _COUNT = 9, 1 << 8, 255  # the parts of an edge


class Picks(NamedTuple):
    """`nodes` has each one's latest row and its stretch of `edges`. `numbers` may also have later nodes."""

    numbers: dict[bytes, int]
    nodes: Array
    edges: Array
    stored: dict[int, bytes]  # by row, as its record had them

    def of(self, ids: Sequence[bytes], allowed: Array) -> tuple[Array, Array, Array, Array]:
        """For each pick between one of the ids and an allowed row: which id, the row, how often, and who picked.

        The last is true where the row picked the id.
        """
        return _pairs(np.array([self.numbers.get(id, -1) for id in ids], np.int64), self.nodes, self.edges, allowed)


class PicksWriter:
    def __init__(self) -> None:
        self._numbers, self._stored = dict[bytes, int](), dict[int, bytes]()
        self._nodes, self._edges, self._is_published = np.zeros((0, 3), np.int64), Column(np.int64), False

    def add(self, by_row: Iterable[tuple[int, Record]]) -> None:
        changed = [(row, each) for row, each in by_row if each.picks or each.id in self._numbers]
        if not changed:
            return
        first, edges, nodes = len(self._edges.values), list[int](), {}
        for row, record in changed:
            begin, self._stored[row] = first + len(edges), record.picks
            for by, counts in enumerate(decode_picks(record.picks)):
                edges += [self._number(id) << _NODE_SHIFT | by * _BY | count for id, count in counts.items()]
            nodes[self._number(record.id)] = row, begin, first + len(edges)
        self._edges.extend(edges)
        self._nodes = with_room(self._nodes.copy() if self._is_published else self._nodes, len(self._numbers), axis=0)
        self._nodes[list(nodes)], self._is_published = list(nodes.values()), False

    def view(self) -> Picks:
        self._is_published = True
        return Picks(self._numbers, self._nodes[: len(self._numbers)], self._edges.values, self._stored)

    def _number(self, id: bytes) -> int:
        return self._numbers.setdefault(id, len(self._numbers))


@brief
def _pairs(asked: Array, nodes: Array, edges: Array, allowed: Array) -> tuple[Array, Array, Array, Array]:
    """A pick counts while both ends list it, so it is gone once either is deleted. No more are found than listed."""
    known, found = np.flatnonzero((asked >= 0) & (asked < len(nodes))), 0
    pairs = np.empty((4, (nodes[asked[known], _END] - nodes[asked[known], _START]).sum()), np.int64)
    for source in known:
        for edge in edges[nodes[asked[source], _START] : nodes[asked[source], _END]]:
            row, start, end = nodes[edge >> _NODE_SHIFT]
            answer = asked[source] << _NODE_SHIFT | ~edge & _BY
            for other in edges[start:end]:
                if other & ~_COUNT == answer and allowed[row]:
                    pairs[:, found] = source, row, min(edge & _COUNT, other & _COUNT), edge & _BY
                    found += 1
                    break
    return pairs[0, :found], pairs[1, :found], pairs[2, :found], pairs[3, :found] > 0
