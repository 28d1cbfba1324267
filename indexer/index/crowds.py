"""Large groups of copies. Searches meet only a crowd's leader, so that its size costs them next to nothing.

A copy that differs in a few terms has the same terms in most of the parts that their hashes sort them into. So rows
with an equal part are compared, and after a few copies the next one becomes a leader, which the later ones follow.
"""

from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, brief, inlined, int64, kernel
from dbn.kernels.heap import new_heap, replace_worst, rows_in
from dbn.kernels.table import ABSENT, get, new_table, put
from indexer.index.columns import Column, with_room
from indexer.index.terms import TermRows, are_copies, keys_of, may_be_copies, spread

ALONE = -1
_COPIES_BEFORE_A_CROWD = 6
_PARTS = 8
_REMEMBERED_PARTS = 1 << 16  # a crowd with fewer than one row in some thousands goes unnoticed, and does little harm
_PART, _ROW, _COPIES = range(3)


class Crowds(NamedTuple):
    """`leaders` has each row's leader, or `ALONE`. A leader has itself, and `members` lists every row that has one."""

    leaders: Array
    members: Array

    def reachable(self, allowed: Array) -> tuple[Array, Array]:
        """The allowed rows with their leaders, allowed or not; and the same without the rows that follow a leader."""
        return _reachable(self.leaders, self.members, allowed) if len(self.members) else (allowed, allowed)

    def opened(self, candidates: Array, allowed: Array, hidden: Array, ties: Array, most: int) -> tuple[Array, Array]:
        """The allowed candidates, with up to `most` more of each crowd; and how many unlisted rows each stands for."""
        if not len(self.members):
            return candidates, np.zeros(len(candidates), np.int64)
        return _opened(self.leaders, self.members, candidates, allowed, hidden, ties, most)


class CrowdsWriter:
    def __init__(self) -> None:
        self.leaders, self._members = np.zeros(0, np.int32), Column(np.int32)
        self._lately = np.zeros((_REMEMBERED_PARTS, 3), np.uint32)

    def add(self, terms: TermRows, alive: Array, start: int, end: int) -> None:
        self.leaders = with_room(self.leaders, end)
        _find_leaders(terms, alive, start, end, self._lately, self.leaders)
        self._members.extend(start + np.flatnonzero(self.leaders[start:end] != ALONE))

    def parts(self, rows: int) -> tuple[Array, Array]:
        """For `restore`, given how many rows were added."""
        return self.leaders[:rows], self._lately

    def restore(self, leaders: Array, lately: Array) -> None:
        self.leaders, self._lately = leaders, lately
        self._members.extend(np.flatnonzero(leaders != ALONE))

    def view(self) -> Crowds:
        return Crowds(self.leaders, self._members.values)


@kernel
def _find_leaders(terms: TermRows, alive: Array, start: int, end: int, lately: Array, leaders: Array) -> None:
    """`lately` has, by the sum of a part's hashes, a row that had it and how many copies of that row came since."""
    parts = np.empty(_PARTS, np.uint32)
    for row in range(start, end):
        parts[:] = 0
        for key in keys_of(terms, row):
            parts[key % np.uint32(_PARTS)] += spread(key)
        leaders[row], original, copies = ALONE, row, 0
        for part in parts:
            seen = lately[_place(part)]
            other = int64(seen[_ROW])
            if part and seen[_PART] == part and _is_joinable(terms, alive, leaders, row, other):
                original, copies = other, int64(seen[_COPIES]) + 1
                break
        if leaders[original] != ALONE:
            leaders[row] = original
        elif copies >= _COPIES_BEFORE_A_CROWD:
            leaders[row] = original = row
        for part in parts:
            seen = lately[_place(part)]
            seen[_PART], seen[_ROW], seen[_COPIES] = part, original, copies


@inlined
def _place(part: np.uint32) -> int:
    return int64(part) // _PARTS % _REMEMBERED_PARTS


@inlined
def _is_joinable(terms: TermRows, alive: Array, leaders: Array, row: int, other: int) -> bool:
    """The earlier rows of a document that is often edited are no crowd."""
    alike = (alive[other] or leaders[other] == other) and may_be_copies(terms.signatures[row], terms.signatures[other])
    return alike and are_copies(terms, row, other)


@kernel
def _reachable(leaders: Array, members: Array, allowed: Array) -> tuple[Array, Array]:
    """A leader comes before those that follow it."""
    led, distinct = allowed.copy(), allowed.copy()
    for row in members:
        if allowed[row]:
            distinct[row] = False
            led[leaders[row]] = distinct[leaders[row]] = True
    return led, distinct


@brief
def _opened(
    leaders: Array, members: Array, candidates: Array, allowed: Array, hidden: Array, ties: Array, most: int
) -> tuple[Array, Array]:
    """The candidates are distinct. Each crowd adds at most `most` rows, those that come first among equal scores."""
    allowed = allowed.copy() if len(hidden) and (leaders[hidden] != ALONE).any() else allowed
    for row in hidden:
        if leaders[row] != ALONE:
            allowed[row] = False
    listed, crowds, met = new_table(len(candidates)), new_table(len(candidates)), 0
    for row in candidates:
        if leaders[row] != ALONE:
            put(listed, row, 0)
            if get(crowds, leaders[row]) == ABSENT:
                put(crowds, leaders[row], met)
                met += 1
    heaps, sizes = new_heap(met * most).reshape(met, most, 2), np.zeros(met, np.int64)
    leader, crowd = ALONE, ABSENT
    for row in members[: len(members) if met else 0]:
        if leaders[row] != leader:
            leader, crowd = leaders[row], get(crowds, leaders[row])
        if crowd != ABSENT and allowed[row]:
            sizes[crowd] += 1
            if ties[row] > heaps[crowd, 0, 0] and get(listed, row) == ABSENT:
                replace_worst(heaps[crowd], ties[row], row)
    rows = np.concatenate((candidates[allowed[candidates]], rows_in(heaps.reshape(-1, 2))))
    unlisted = np.zeros(len(rows), np.int64)
    for row in rows:
        if leaders[row] != ALONE:
            sizes[get(crowds, leaders[row])] -= 1
    for i, row in enumerate(rows):
        if leaders[row] != ALONE:
            crowd = get(crowds, leaders[row])
            unlisted[i], sizes[crowd] = sizes[crowd], 0
    return rows, unlisted
