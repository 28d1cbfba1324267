"""Each row's id, and each id's latest row, in a fifth of the memory of a list and a dict."""

from array import array
from itertools import accumulate

import numpy as np

from dbn.bags import Array, offsets_of
from dbn.compiled import int64, kernel, prefetch

_ROW_BITS = 32
_AHEAD = 8


class Packed:
    """A list of byte strings without the 50 bytes that Python spends on each."""

    def __init__(self) -> None:
        self._data, self._ends = bytearray(), array("q", [0])

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, row: int) -> bytes:
        return bytes(self._data[self._ends[row] : self._ends[row + 1]])

    def extend(self, items: list[bytes]) -> None:
        self._ends.extend(accumulate(map(len, items), initial=self._ends.pop()))
        self._data += b"".join(items)


class Ids(Packed):
    """Not thread-safe. Python's hash has a secret key, so no choice of ids can crowd the table."""

    def __init__(self, expected: int) -> None:
        super().__init__()
        self._slots = np.zeros(_table_size(expected), np.int64)  # 31 bits of the hash, then the row + 1

    def latest(self, ids: list[bytes]) -> Array:
        """Each one's row, or -1."""
        return self._look_up(ids, -1)

    def append(self, ids: list[bytes]) -> Array:
        """Give each a new row. Returns the rows that they had, or -1."""
        first = len(self)
        self.extend(ids)
        if (size := _table_size(len(self))) > len(self._slots):
            self._slots = _moved(self._slots, size)
        return self._look_up(ids, first)

    def _look_up(self, ids: list[bytes], first: int) -> Array:
        hashes = np.fromiter(map(hash, ids), np.int64, len(ids))
        stored = np.frombuffer(self._data, np.uint8), np.frombuffer(self._ends, np.int64)
        return _look_up(self._slots, *stored, hashes, np.frombuffer(b"".join(ids), np.uint8), offsets_of(ids), first)


def _table_size(rows: int) -> int:
    return 1 << (rows + rows // 2 + 16).bit_length()


@kernel
def _look_up(slots: Array, data: Array, ends: Array, hashes: Array, asked: Array, offsets: Array, first: int) -> Array:
    """Unless `first` is negative, the ids are given the rows from there on."""
    rows, mask = np.full(len(hashes), -1, np.int64), len(slots) - 1
    for i in range(len(hashes)):
        prefetch(slots, hashes[min(i + _AHEAD, len(hashes) - 1)] & mask)
        tag, size = hashes[i] & (1 << 31) - 1, offsets[i + 1] - offsets[i]
        slot = tag & mask
        while slots[slot]:
            row = int64(np.uint32(slots[slot])) - 1
            if slots[slot] >> _ROW_BITS == tag and ends[row + 1] - ends[row] == size:
                same = 0
                while same < size and data[ends[row] + same] == asked[offsets[i] + same]:
                    same += 1
                if same == size:
                    rows[i] = row
                    break
            slot = slot + 1 & mask
        if first >= 0:
            slots[slot] = tag << _ROW_BITS | first + i + 1
    return rows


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
