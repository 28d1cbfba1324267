"""Each row's id, and each id's latest row, in a fifth of the memory of a list and a dict."""

from array import array
from itertools import accumulate

import numpy as np

from dbn.kernels.compiled import Array, kernel, prefetch

_ROW_BITS = 32
_TAG, _ROW = (1 << 31) - 1, (1 << _ROW_BITS) - 1
_AHEAD = 8


class Packed:
    """A list of byte strings without the 50 bytes that Python spends on each."""

    def __init__(self) -> None:
        self._data, self._ends = bytearray(), array("q", [0])

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, row: int) -> bytearray:
        return self._data[self._ends[row] : self._ends[row + 1]]

    def extend(self, items: list[bytes]) -> None:
        self._ends.extend(accumulate(map(len, items), initial=self._ends.pop()))
        self._data += b"".join(items)


class Ids(Packed):
    """Not thread-safe. Python's hash has a secret key, so no choice of ids can crowd the table."""

    def __init__(self, expected: int) -> None:
        super().__init__()
        self._slots = np.zeros(_table_size(expected), np.int64)  # a tag from the hash, then the row + 1

    def latest(self, id: bytes) -> int:
        """Its row, or -1. For one id, calling compiled code would cost several times as much."""
        tag, mask = hash(id) & _TAG, len(self._slots) - 1
        slot = tag & mask
        while entry := self._slots.item(slot):
            if entry >> _ROW_BITS == tag and self[row := (entry & _ROW) - 1] == id:
                return row
            slot = slot + 1 & mask
        return -1

    def append(self, ids: list[bytes]) -> Array:
        """Give each a new row. Returns the rows that they had, or -1."""
        self.extend(ids)
        if (size := _table_size(len(self))) > len(self._slots):
            self._slots = _moved(self._slots, size)
        tags = np.fromiter(map(hash, ids), np.int64, len(ids)) & _TAG
        return _enter_last(self._slots, np.frombuffer(self._data, np.uint8), np.frombuffer(self._ends, np.int64), tags)


def _table_size(rows: int) -> int:
    return 1 << (rows + rows // 2 + 16).bit_length()


@kernel
def _enter_last(slots: Array, data: Array, ends: Array, tags: Array) -> Array:
    earlier, mask = np.full(len(tags), -1, np.int64), len(slots) - 1
    for i, tag in enumerate(tags):
        prefetch(slots, tags[min(i + _AHEAD, len(tags) - 1)] & mask)
        row, slot = len(ends) - 1 - len(tags) + i, tag & mask
        while slots[slot]:
            other = (slots[slot] & _ROW) - 1
            if slots[slot] >> _ROW_BITS == tag and _are_equal(data, ends, row, other):
                earlier[i] = other
                break
            slot = slot + 1 & mask
        slots[slot] = tag << _ROW_BITS | row + 1
    return earlier


@kernel
def _are_equal(data: Array, ends: Array, row: int, other: int) -> bool:
    return np.array_equal(data[ends[row] : ends[row + 1]], data[ends[other] : ends[other + 1]])


@kernel
def _moved(slots: Array, size: int) -> Array:
    moved = np.zeros(size, np.int64)
    for entry in slots:
        if entry:
            slot = entry >> _ROW_BITS & size - 1
            while moved[slot]:
                slot = slot + 1 & size - 1
            moved[slot] = entry
    return moved
