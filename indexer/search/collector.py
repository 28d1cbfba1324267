"""From scored candidates to results: their order, and which are copies of which. It reads no signal."""

from typing import NamedTuple, Self

import numpy as np

from dbn.kernels.compiled import Array, allocation_free, brief, prefetch
from dbn.kernels.heap import NO_ROWS, SCORE_STEPS, order_key
from dbn.kernels.table import ABSENT, get, new_table, put
from indexer.index.terms import TermRows, are_copies, may_be_copies


class Ranking(NamedTuple):
    """Best first. `copies` counts the other rows that each stands for."""

    rows: Array
    scores: Array
    copies: Array

    def take(self, positions: Array | slice) -> Self:
        return type(self)(self.rows[positions], self.scores[positions], self.copies[positions])

    def uncounted(self) -> Self:
        return type(self)(self.rows, self.scores, np.zeros(len(self.rows), np.int64))


NOTHING = Ranking(NO_ROWS, np.zeros(0), NO_ROWS)


@brief
def distinct(candidates: Array) -> Array:
    seen, kept, count = new_table(2 * len(candidates)), np.empty(len(candidates), np.int64), 0
    for row in candidates:
        kept[count] = row
        count += get(seen, row) == ABSENT
        put(seen, row, 0)
    return kept[:count]


@brief
def best_first(
    candidates: Array, scores: Array, copies: Array, hidden: Array, ties: Array, signatures: Array
) -> tuple[Array, Array, Array]:
    """The parts of a `Ranking` of the candidates that score above zero and are not hidden, with scores as reported."""
    left_out, keys = new_table(2 * len(hidden)), np.empty(len(candidates), np.int64)
    for row in hidden:
        put(left_out, row, 0)
    for i, row in enumerate(candidates):
        prefetch(signatures, row)  # for `collapse`, which comes next
        keys[i] = -order_key(max(scores[i], 0), ties[row]) if get(left_out, row) == ABSENT else 0
    order, related = np.argsort(keys), 0
    while related < len(order) and -keys[order[related]] >> 32:
        related += 1
    order = order[:related]
    return candidates[order], (-keys[order] >> 32) / SCORE_STEPS, copies[order]


@brief
def collapse(
    terms: TermRows, ordered: Array, scores: Array, unlisted: Array, originals: Array, wanted: int
) -> tuple[tuple[Array, Array, Array], Array, int]:
    """Group the ordered rows around the first `wanted` that are copies neither of an original nor of each other.

    Returns the parts of a `Ranking` of those (whose copies include the `unlisted` ones that they stand for), the
    positions of the originals' copies, and how many of the ordered rows are copies of something.
    """
    signatures = terms.signatures
    firsts, counts = np.empty(len(originals) + wanted, np.int64), np.zeros(len(originals) + wanted, np.int64)
    marks = np.empty(len(firsts), np.uint64)
    for i, original in enumerate(originals):
        firsts[i], marks[i] = original, signatures[original]
    positions, apart = np.empty(wanted, np.int64), np.empty(len(ordered), np.int64)
    groups, set_apart, copies = len(originals), 0, 0
    for position, row in enumerate(ordered):
        group, mark = _next_alike(marks, signatures[row], 0, groups), signatures[row]
        while group < groups and not are_copies(terms, row, firsts[group]):
            group = _next_alike(marks, mark, group + 1, groups)
        if group < groups:
            copies += 1
            counts[group] += 1 + unlisted[position]
            if group < len(originals):
                apart[set_apart] = position
                set_apart += 1
        elif groups < len(firsts):
            firsts[groups], marks[groups], counts[groups] = row, mark, unlisted[position]
            positions[groups - len(originals)] = position
            groups += 1
        elif may_be_copies(mark, signatures[ordered[position - 1]]):
            copies += are_copies(terms, row, ordered[position - 1])
    kept = positions[: groups - len(originals)]
    return (ordered[kept], scores[kept], counts[len(originals) : groups]), apart[:set_apart], copies


@allocation_free
def _next_alike(marks: Array, mark: int, start: int, end: int) -> int:
    """`end`, which is at most the number of marks, if there is none."""
    while start < end and not may_be_copies(mark, marks[start]):
        start += 1
    return start
