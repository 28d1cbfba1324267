"""Documents as the ranking reads them: an entry for each stem, with how much the document is about it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbn.kernels.compiled import Array, inlined, int64, kernel
from dbn.kernels.table import new_table, set_at, slot_of, value_at
from dbn.text.bags import Terms

TITLED, LEVEL = 128, 127  # the parts of an entry's byte
_STEPS = 12  # levels for each factor of e
# By an entry's byte: its frequency, and one more than the logarithm of that.
SUBLINEAR = ((np.arange(256) & LEVEL) / _STEPS).astype(np.float32)
FREQUENCY = np.exp(SUBLINEAR - 1)

_TITLE_COUNT = 4
# A text that has a title says in its opening what it is about. One without may be any excerpt.
_LEAD = 1 + np.outer([0.5, 6], np.exp(-np.arange(384) / 48)).astype(np.float32)
SPELLING_SALT = np.uint32(0x9E3779B9)  # a spelling's key differs from that of a stem with the same letters
_COUNTED = 64
_LEVELS = np.rint(_STEPS * (1 + np.log(_LEAD[..., None] * np.arange(_COUNTED).clip(1)))).astype(np.uint8)
_PLACES_AT_ONCE = 4
_COUNTS = FREQUENCY / _LEAD[:, 1::_PLACES_AT_ONCE, None] - _TITLE_COUNT * (np.arange(256) >= TITLED)
_PLAIN_SHARES = np.rint(255 * ((1 + np.log(_COUNTS.clip(1))) / SUBLINEAR.clip(1)).clip(0, 1)).astype(np.uint8)


@inlined
def plain_share(has_title: bool, place: int, level: int) -> int:
    """About how much of an entry's value, in 255ths, is not owed to its being in the title or the opening."""
    step = np.uint64(min(place // _PLACES_AT_ONCE, _PLAIN_SHARES.shape[1] - 1))
    return int64(_PLAIN_SHARES[np.uint64(has_title), step, level])


class Stemmed(NamedTuple):
    """Sparse rows of distinct keys: stems in order of first use, so the title's first, then some exact spellings."""

    indptr: NDArray[np.int64]
    keys: NDArray[np.uint32]
    levels: NDArray[np.uint8]
    weights: NDArray[np.float32]
    first: NDArray[np.int64]  # the entry of `Terms` with the key's first form
    spelt: NDArray[np.bool_]  # the key is a spelling, and no stem
    positions: NDArray[np.int32]  # a stem's in the lexicon, or -1
    unknown: list[str]  # as `Stems` has them

    def values(self) -> NDArray[np.float32]:
        """What a cosine is taken of."""
        return SUBLINEAR[self.levels] * self.weights


class Merged(NamedTuple):
    """`Stemmed` before it is weighed."""

    indptr: NDArray[np.int64]
    keys: NDArray[np.uint32]
    levels: NDArray[np.uint8]
    first: NDArray[np.int64]
    spelt: NDArray[np.bool_]
    counts: NDArray[np.int64]


def merge_forms(terms: Terms, stems: Array, spelt: Array) -> Merged:
    """Given each entry's stem, and whether its spelling gets a key too."""
    return Merged(*_merge(terms.indptr, stems, terms.exact, spelt, terms.counts, terms.titled, _LEAD, _LEVELS))


@kernel
def _merge(
    indptr: Array,
    stems: Array,
    exact: Array,
    spelt: Array,
    counts: Array,
    titled: Array,
    leads: Array,
    known: Array,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """An entry gives at most one key, or two if `spelt`. The table has room for any row, and is emptied after each."""
    longest, most, found = 0, len(stems) + spelt.sum(), 0
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    table, slots, ends = new_table(4 * longest), np.empty(2 * longest, np.uint64), np.zeros(len(indptr), np.int64)
    keys, levels, is_spelling = np.empty(most, np.uint32), np.empty(most, np.uint8), np.empty(most, np.bool_)
    first, totals = np.empty(most, np.int64), np.empty(most, np.int64)
    for row in range(len(indptr) - 1):
        start = found
        for as_spelt in (False, True):
            for at in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                if as_spelt and not spelt[at]:
                    continue
                key = exact[at] ^ SPELLING_SALT if as_spelt else stems[at]
                slot = slot_of(table, key)
                if table[slot]:
                    totals[start + value_at(table, slot)] += counts[at]
                else:
                    set_at(table, slot, key, found - start)
                    slots[found - start], keys[found], is_spelling[found] = slot, key, as_spelt
                    first[found], totals[found] = at, counts[at]
                    found += 1
        for entry in range(start, found):
            table[slots[entry - start]] = 0
            has_title, in_title = np.uint64(titled[indptr[row]]), titled[first[entry]]
            place = np.uint64(min(first[entry] - indptr[row], leads.shape[1] - 1))
            count = totals[entry] + _TITLE_COUNT * in_title
            if count < _COUNTED:
                level = int64(known[has_title, place, np.uint64(count)])
            else:
                level = min(LEVEL, round(_STEPS * (1 + np.log(count * leads[has_title, place]))))
            levels[entry] = level | TITLED * (in_title and not is_spelling[entry])
        ends[row + 1] = found
    return ends, keys[:found], levels[:found], first[:found], is_spelling[:found], totals[:found]
