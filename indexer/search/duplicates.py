"""All the groups of copies in an index."""

import threading
import time

import numpy as np

from dbn.kernels.compiled import Array, kernel
from indexer.index.index import Index
from indexer.index.postings import entries_of, row_of
from indexer.index.rows import Rows
from indexer.search.scoring import are_copies, may_be_copies

_TELLING_TERMS = 4
_ROWS_PER_STEP = 200


def groups(index: Index, lock: threading.Lock) -> list[list[str]]:
    """Largest first. The first id of a group is the one that the others are copies of."""
    with lock:
        alive, ties = index.alive.copy(), index.rows.ties
    rows = np.flatnonzero(alive)
    rows = rows[np.argsort(ties[rows], kind="stable")[::-1]]
    leaders = np.full(len(alive), -1, np.int64)
    for start in range(0, len(rows), _ROWS_PER_STEP):
        with lock:
            step = rows[start : start + _ROWS_PER_STEP]
            _claim_copies(index.rows, alive, step, index.postings.lists, index.postings.arena, leaders)
        time.sleep(0)  # a waiting query gets its turn
    found: dict[int, list[str]] = {}
    for row in rows[leaders[rows] != rows].tolist():
        leader = int(leaders[row])
        found.setdefault(leader, [index.ids[leader].decode()]).append(index.ids[row].decode())
    return sorted(([first, *sorted(rest)] for first, *rest in found.values()), key=lambda ids: (-len(ids), ids))


@kernel
def _claim_copies(rows: Rows, alive: Array, ordered: Array, lists: Array, arena: Array, leaders: Array) -> None:
    """A copy has at least one of a document's very strongest terms among its own, so postings lead to it."""
    signatures = rows.signatures
    for row in ordered:
        if leaders[row] >= 0:
            continue
        leaders[row] = row
        for term in rows.hashes[rows.indptr[row] : rows.indptr[row + 1]][:_TELLING_TERMS]:
            for entry in entries_of(term, lists, arena):
                other = row_of(entry)
                if other >= len(alive) or not may_be_copies(signatures[row], signatures[other]):
                    continue
                if alive[other] and leaders[other] < 0 and are_copies(rows, row, other):
                    leaders[other] = row
