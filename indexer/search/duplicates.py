"""All the groups of copies in a snapshot."""

import numpy as np

from dbn.kernels.compiled import Array, inlined, int64, kernel
from indexer.index.crowds import ALONE
from indexer.index.postings import FIRST, lengths_of, list_in
from indexer.index.snapshot import Snapshot
from indexer.index.terms import COPY_COSINE, TermRows, is_copy, keys_of, may_be_copies, plain_weights, weights_by_term

_UNCLAIMED, _DEAD = -1, -2
_STRONG = 0.2  # of the greatest weight: weaker terms tell too little to be worth looking up
# The work that a document may do in vain, since it last found a copy. It bounds a template's many near misses.
_PATIENCE, _COST_OF_A_COSINE = 4000, 40


def groups(snapshot: Snapshot) -> list[list[str]]:
    """Largest first. The first id of a group is the one that the others are copies of."""
    rows, firsts, _ = claims(snapshot)
    found: dict[int, list[str]] = {}
    for row in rows.tolist():
        found.setdefault(firsts.item(row), []).append(snapshot.ids[row].decode())
    named = ([snapshot.ids[first].decode(), *sorted(rest)] for first, rest in found.items())
    return sorted(named, key=lambda ids: (-len(ids), ids))


def claims(snapshot: Snapshot) -> tuple[Array, Array, int]:
    """The rows that are copies, the first row of each row's group, and the work that it took."""
    rows, (leaders, members) = np.flatnonzero(snapshot.alive), snapshot.crowds
    rows = rows[np.argsort(snapshot.rows.ties[rows], kind="stable")[::-1]]
    following = _chain_crowds(leaders, members, snapshot.alive)
    firsts, work = _claim_copies(
        snapshot.rows.terms, snapshot.alive, rows, snapshot.postings.directory, leaders, following
    )
    return rows[firsts[rows] != rows], firsts, work


@kernel
def _chain_crowds(leaders: Array, members: Array, alive: Array) -> Array:
    """For each row the next live one of its crowd, or `ALONE`."""
    following, last = np.full(len(alive), ALONE), np.arange(len(alive))
    for row in members:
        if alive[row] and leaders[row] != row:
            following[last[leaders[row]]], last[leaders[row]] = row, row
    return following


@kernel
def _claim_copies(
    terms: TermRows, alive: Array, ordered: Array, directory: Array, leaders: Array, following: Array
) -> tuple[Array, int]:
    """Each row in turn, unless it was claimed, claims its copies: from its own crowd, then from postings."""
    firsts, work = np.where(alive, _UNCLAIMED, _DEAD), 0
    for row in ordered:
        if firsts[row] != _UNCLAIMED:
            continue
        firsts[row], patience, table = row, _PATIENCE, weights_by_term(terms, row)
        if leaders[row] != ALONE:
            patience, work = _try(terms, row, table, leaders[row], leaders, following, firsts, patience, work)
        for term in _telling_terms(terms, row, directory):
            for segment in directory:
                for other in list_in(segment, term)[0]:
                    if patience <= 0:
                        break
                    met = segment[FIRST] + other
                    patience, work = _try(terms, row, table, met, leaders, following, firsts, patience, work)
    return firsts, work


@inlined
def _try(
    terms: TermRows,
    row: int,
    table: tuple[Array, float],
    met: int,
    leaders: Array,
    following: Array,
    firsts: Array,
    patience: int,
    work: int,
) -> tuple[int, int]:
    """Claim the row that was met if it is a copy, and likewise those that it leads."""
    other = int64(met)
    while other != ALONE and patience > 0:
        likely = may_be_copies(terms.signatures[row], terms.signatures[other]) and firsts[other] == _UNCLAIMED
        patience, work = patience - 1 - likely * _COST_OF_A_COSINE, work + 1 + likely * _COST_OF_A_COSINE
        if likely and is_copy(table[0], table[1], terms, other):
            firsts[other], patience = row, _PATIENCE
        other = following[other] if leaders[met] == met else ALONE
    return patience, work


@kernel
def _telling_terms(terms: TermRows, row: int, directory: Array) -> Array:
    """The rarest of a row's strong terms, as many as weigh so much that a copy cannot lack them all."""
    keys, squares = keys_of(terms, row), plain_weights(terms, row) ** 2.0
    if not len(keys):
        return keys
    strong = np.flatnonzero(squares >= _STRONG**2 * squares.max())
    order = strong[np.argsort(lengths_of(keys[strong], directory), kind="mergesort")]
    return keys[order[: 1 + np.count_nonzero(squares[order].cumsum() <= (1 - COPY_COSINE**2) * squares.sum())]]
