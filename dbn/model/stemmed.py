"""Documents as the ranking reads them: an entry for each stem, with how much the document is about it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbn.kernels.compiled import Array, int64, kernel
from dbn.kernels.table import new_table, set_at, slot_of, value_at
from dbn.text.bags import Terms

TITLED, LEVEL = 128, 127  # the parts of an entry's byte
_STEPS = 12  # levels for each factor of e
# By an entry's byte: its frequency, and one more than the logarithm of that.
SUBLINEAR = ((np.arange(256) & LEVEL) / _STEPS).astype(np.float32)
FREQUENCY = np.exp(SUBLINEAR - 1)

_TITLE_COUNT = 4
# A text that has a title says in its opening what it is about. One without may be any excerpt.
_LEAD = 1 + np.outer([1, 6], np.exp(-np.arange(384) / 48)).astype(np.float32)
_COUNTED = 64
_LEVELS = np.rint(_STEPS * (1 + np.log(_LEAD[..., None] * np.arange(_COUNTED).clip(1)))).astype(np.uint8)


class Stemmed(NamedTuple):
    """Sparse rows, in order of first use, so the title's stems come first."""

    indptr: NDArray[np.int64]
    keys: NDArray[np.uint32]
    levels: NDArray[np.uint8]
    weights: NDArray[np.float32]  # the key's own, the same in every document
    first: NDArray[np.int64]  # the entry of `Terms` with the stem's first form

    def values(self) -> NDArray[np.float32]:
        """What a cosine is taken of."""
        return SUBLINEAR[self.levels] * self.weights


def merge_forms(terms: Terms, stems: Array) -> tuple[Array, Array, Array, Array]:
    """Given each entry's stem: indptr, and for each distinct stem of a row its level, first entry and count."""
    return _merge(terms.indptr, stems, terms.counts, terms.titled, _LEAD, _LEVELS)


@kernel
def _merge(
    indptr: Array, stems: Array, counts: Array, titled: Array, leads: Array, levels_of: Array
) -> tuple[Array, Array, Array, Array]:
    """No more comes out than goes in. The table has room for the longest row, and is emptied after each."""
    longest = 0
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    table, slots = new_table(4 * longest), np.empty(longest, np.uint64)
    ends, first = np.zeros(len(indptr), np.int64), np.empty(len(stems), np.int64)
    levels, totals, found = np.empty(len(stems), np.uint8), np.empty(len(stems), np.int64), 0
    for row in range(len(indptr) - 1):
        start = found
        for at in range(indptr[row], indptr[row + 1]):
            slot = slot_of(table, stems[at])
            if table[slot]:
                totals[start + value_at(table, slot)] += counts[at]
            else:
                set_at(table, slot, stems[at], found - start)
                slots[found - start], first[found], totals[found] = slot, at, counts[at]
                found += 1
        for entry in range(start, found):
            table[slots[entry - start]] = 0
            has_title, in_title = np.uint64(titled[indptr[row]]), titled[first[entry]]
            place = np.uint64(min(first[entry] - indptr[row], leads.shape[1] - 1))
            count = totals[entry] + _TITLE_COUNT * in_title
            if count < _COUNTED:
                level = int64(levels_of[has_title, place, np.uint64(count)])
            else:
                level = min(LEVEL, round(_STEPS * (1 + np.log(count * leads[has_title, place]))))
            levels[entry] = level | TITLED * in_title
        ends[row + 1] = found
    return ends, levels[:found], first[:found], totals[:found]
