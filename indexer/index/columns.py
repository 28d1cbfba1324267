"""Arrays that only grow. The writer appends past what any snapshot reads, so neither waits for the other."""

from array import array
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dbn.kernels.compiled import Array

_LONGEST_PACKED = 512


def with_room(array: Array, size: int, expected: int = 0, axis: int = -1) -> Array:
    """The array, or a copy that is twice as long as it must be, so that copying stays rare. Zeros cost no memory."""
    if size <= array.shape[axis]:
        return array
    shape = list(array.shape)
    shape[axis] = 2 * max(size, expected)
    grown = np.zeros(shape, array.dtype)
    grown[tuple(map(slice, array.shape))] = array
    return grown


def written(into: Array, source: Array, start: int, expected: int = 0, axis: int = -1) -> Array:
    """`into` with `source` from `start` on: the same array, unless it had to grow."""
    into = with_room(into, start + source.shape[axis], expected, axis)
    into.swapaxes(0, axis)[start : start + source.shape[axis]] = source.swapaxes(0, axis)
    return into


class Column:
    """`values` has all that was appended so far. A reader may keep it: it is replaced, and never changed."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.values = self._room = np.zeros(0, dtype)

    def extend(self, values: ArrayLike) -> None:
        new, start = np.asarray(values, self._room.dtype), len(self.values)
        self._room = written(self._room, new, start)
        self.values = self._room[: start + len(new)]


class Packed:
    """A list of byte strings without the 50 bytes that Python spends on each."""

    def __init__(self, data: bytes = b"", ends: bytes = bytes(8)) -> None:
        self._data, self._ends = bytearray(data), array("q", ends)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, row: int) -> bytearray:
        return self._data[self._ends[row] : self._ends[row + 1]]

    def take(self, rows: list[int]) -> list[bytearray]:
        data, ends = self._data, self._ends
        return [data[ends[row] : ends[row + 1]] for row in rows]

    def extend(self, items: list[bytes]) -> None:
        ends = accumulate(map(len, items), initial=len(self._data))
        next(ends)
        self._data += b"".join(items)
        self._ends.extend(ends)

    def parts(self) -> tuple[bytes, bytes]:
        """The arguments that make a copy."""
        return bytes(self._data), self._ends.tobytes()


class Infos:
    """The same, but a long one is kept as it came, so that replies can share it and hold no copy."""

    def __init__(self, long: dict[int, bytes] | None = None, *short: bytes) -> None:
        self._short, self._long = Packed(*short), long or {}

    def __len__(self) -> int:
        return len(self._short)

    def __getitem__(self, row: int) -> bytes | bytearray:
        return self._short[row] or self._long[row]

    def take(self, rows: list[int]) -> list[bytes | bytearray]:
        return [short or self._long[row] for row, short in zip(rows, self._short.take(rows), strict=True)]

    def extend(self, infos: list[bytes]) -> None:
        self._long |= {row: info for row, info in enumerate(infos, len(self._short)) if len(info) > _LONGEST_PACKED}
        self._short.extend([b"" if len(info) > _LONGEST_PACKED else info for info in infos])

    def parts(self) -> tuple[dict[int, bytes], bytes, bytes]:
        """The arguments that make a copy."""
        return dict(self._long), *self._short.parts()
