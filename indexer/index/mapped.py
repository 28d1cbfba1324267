"""Plain values with arrays among them, in a file whose arrays are mapped into memory when it is read.

The file has a checksum of the rest, the size of its head, the head in MessagePack, and then the arrays.
"""

import mmap
import struct
from typing import IO, Any

import msgspec
import numpy as np

from dbn.kernels.compiled import Array, kernel
from dbn.text.hashing import scramble

_LINE = 64
_WORD = struct.Struct("<Q")
_HEAD_AT = 2 * _WORD.size


def write(file: IO[bytes], value: Any) -> None:
    """To an empty file that may also be read. Tuples come back as lists."""
    arrays: list[Array] = []

    def place(array: Array) -> msgspec.msgpack.Ext:
        start = sum(_whole_lines(each.nbytes) for each in arrays)
        arrays.append(np.ascontiguousarray(array))
        return msgspec.msgpack.Ext(0, msgspec.msgpack.encode((array.shape, array.dtype.str, start)))

    head = msgspec.msgpack.encode(value, enc_hook=place)
    for part in (np.frombuffer(bytes(_WORD.size) + _WORD.pack(len(head)) + head, np.uint8), *arrays):
        file.writelines([part.data, bytes(-part.nbytes % _LINE)])
    file.flush()
    checksum = _checksum(np.frombuffer(_mapped(file), np.uint64))
    file.seek(0)
    file.write(_WORD.pack(checksum))
    file.flush()


def read(file: IO[bytes]) -> Any:
    """Raises `ValueError` unless the file is as it was written. Changes to the arrays stay in this process."""
    memory = _mapped(file)
    words = np.frombuffer(memory, np.uint64)
    if words.nbytes < _LINE or _checksum(words) != words.item(0):
        raise ValueError("the file is damaged")
    head_end = _HEAD_AT + words.item(1)

    def array(_: int, description: memoryview) -> Array:
        shape, dtype, start = msgspec.msgpack.decode(description)
        return np.ndarray(shape, dtype, memory, _whole_lines(head_end) + start)

    return msgspec.msgpack.decode(memoryview(memory)[_HEAD_AT:head_end], ext_hook=array)


def _mapped(file: IO[bytes]) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


def _whole_lines(size: int) -> int:
    return size + -size % _LINE


@kernel
def _checksum(words: Array) -> np.uint64:
    """Of all but the first word, and of where each stands. It reads nothing else."""
    total = np.uint64(len(words))
    for at in range(1, len(words)):
        total += scramble(scramble(words[at] + np.uint64(at)))
    return total
