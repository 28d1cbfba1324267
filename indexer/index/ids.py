"""Each row's id, and each id's rows, in a fifth of the memory of a list and a dict."""

import numpy as np

from dbn.kernels.compiled import Array, brief, inlined, kernel
from dbn.kernels.table import ABSENT, capacity, get, new_table, prefetch_key, put, resized
from indexer.index.columns import Packed, with_room

_KEY = (1 << 32) - 1
_AHEAD = 8


class Ids(Packed):
    """One thread appends while others find. The kernels keep the GIL, so nobody sees half of a change.

    An id's key in the table is its hash or, if another id has that key, the next one that is free.
    """

    def __init__(self, expected: int) -> None:
        super().__init__()
        self._latest, self._earlier = new_table(expected), np.zeros(expected, np.int32)

    def find(self, id: bytes, rows: int) -> int:
        """The last of the first `rows` rows that has this id, or `ABSENT`."""
        key = hash(id) & _KEY
        while (row := _get(self._latest, key)) != ABSENT and self[row] != id:
            key = key + 1 & _KEY
        while row >= rows:
            row = self._earlier.item(row)
        return row

    def likely_rows(self, ids: list[bytes]) -> Array:
        """Each one's last row, or `ABSENT`; or, rarely, the row of another id."""
        return _get_all(self._latest, _keys(ids))

    def append(self, ids: list[bytes]) -> Array:
        """Give each a new row. Returns the rows that they had, or `ABSENT`."""
        self.extend(ids)
        self._latest = _with_room(self._latest, len(self))
        self._earlier = with_room(self._earlier, len(self))
        keys, earlier = _keys(ids), self._earlier[len(self) - len(ids) : len(self)]
        _enter_last(
            self._latest, np.frombuffer(self._data, np.uint8), np.frombuffer(self._ends, np.int64), keys, earlier
        )
        return earlier


def _keys(ids: list[bytes]) -> Array:
    return np.fromiter(map(hash, ids), np.int64, len(ids))


@kernel
def _with_room(table: Array, keys: int) -> Array:
    return table if keys <= capacity(table) else resized(table, keys)


@brief
def _get_all(table: Array, keys: Array) -> Array:
    rows = np.empty(len(keys), np.int64)
    for i, key in enumerate(keys):
        rows[i] = get(table, key)
    return rows


@brief
def _get(table: Array, key: int) -> int:
    return get(table, key)


@brief
def _enter_last(latest: Array, data: Array, ends: Array, keys: Array, earlier: Array) -> None:
    """Enter the last rows, one for each of `keys` and of `earlier`. The table has room for every row."""
    for i, key in enumerate(keys):
        prefetch_key(latest, keys[min(i + _AHEAD, len(keys) - 1)])
        row = len(ends) - 1 - len(keys) + i
        earlier[i] = get(latest, key)
        while earlier[i] != ABSENT and not np.array_equal(_id(data, ends, row), _id(data, ends, earlier[i])):
            key += 1
            earlier[i] = get(latest, key)
        put(latest, key, row)


@inlined
def _id(data: Array, ends: Array, row: int) -> Array:
    return data[ends[row] : ends[row + 1]]
