import numpy as np
import pytest

from indexer.index import mapped

ARRAYS = [np.arange(6, dtype=np.int8).reshape(2, 3).T, np.zeros((0, 4)), np.ones(9, np.bool_), np.zeros(0, np.uint64)]


@pytest.fixture
def path(tmp_path):
    with (tmp_path / "file").open("w+b") as file:
        mapped.write(file, {"plain": (1, b"two", {3: None}), "arrays": ARRAYS})
    return tmp_path / "file"


def read(path):
    with path.open("rb") as file:
        return mapped.read(file)


def test_values_come_back_and_changes_to_them_stay_out_of_the_file(path):
    read(path)["arrays"][0][:] = 7
    value = read(path)
    assert value["plain"] == [1, b"two", {3: None}]
    for ours, theirs in zip(value["arrays"], ARRAYS, strict=True):
        assert ours.dtype == theirs.dtype and np.array_equal(ours, theirs)


def test_any_changed_byte_and_any_other_length_is_refused(path):
    data = path.read_bytes()
    changed = [data[:at] + bytes([data[at] ^ 128]) + data[at + 1 :] for at in range(len(data))]
    swapped = data[:-128] + data[-64:] + data[-128:-64]
    for damaged in [*changed, *(data[:end] for end in range(len(data))), data + bytes(64), bytes(len(data)), swapped]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged|empty|multiple"):
            read(path)


def test_the_checksum_is_as_in_plain_python():
    def scrambled(word):
        return (word ^ word >> 29) * 0xBF58476D1CE4E5B9 % 2**64

    words = [5, 0, 2**64 - 1, 77]
    expected = len(words) + sum(scrambled(scrambled((word + at) % 2**64)) for at, word in enumerate(words) if at)
    assert mapped._checksum(np.array(words, np.uint64)) == expected % 2**64
