import numba
import numpy as np
import pytest

from dbn.kernels.compiled import kernel
from dbn.kernels.simd import flags_from, load, store


@kernel
def move(items, source, target):
    store(items, target, load(items, source, 8))


@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 200])
def test_flags_stop_at_the_end(size):
    flags = np.random.default_rng(size).integers(2, size=size, dtype=np.uint8)
    for start in range(0, size + 1, 64):
        assert flags_from(flags, start) == sum(int(flag) << i for i, flag in enumerate(flags[start : start + 64]))


@pytest.mark.parametrize(("source", "target"), [(9, 0), (0, 9), (-1, 0)])
def test_vectors_are_checked_when_indexes_are(source, target):
    memory = np.arange(32, dtype=np.uint8)
    move(memory[8:24], 8, 0)
    assert memory[8:16].tolist() == list(range(16, 24))
    if numba.config.BOUNDSCHECK:
        with pytest.raises(IndexError):
            move(memory[8:24], source, target)
