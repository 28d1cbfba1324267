import os
import subprocess
import sys

import numpy as np
import pytest

from dbn.model.layers import Dense, activate, padded, row_sums


@pytest.mark.parametrize("width", [16, 80, 336, 512])
def test_row_sums_are_a_sparse_product(width):
    chance = np.random.default_rng(width)
    indptr, columns = np.array([0, 0, 1, 40]), chance.integers(50, size=40, dtype=np.int32)
    values, scales, bias = (chance.standard_normal(size, np.float32) for size in (40, 50, width))
    rows, documents = chance.integers(-127, 128, (50, width), np.int8), np.zeros((3, 50))
    np.add.at(documents, (np.repeat(range(3), np.diff(indptr)), columns), values)
    assert np.allclose(
        row_sums(indptr, columns, values, rows, scales, bias), documents * scales @ rows + bias, atol=1e-3
    )


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 2), (500, 250), (4096, 10)])
def test_a_dense_layer_is_close_to_floats_and_cannot_overflow(inputs, outputs):
    chance = np.random.default_rng(inputs)
    weight, bias = chance.standard_normal((inputs, outputs), np.float32), chance.standard_normal(outputs, np.float32)
    weight[:, 0] = 0
    sums = 3 * chance.standard_normal((7, inputs), np.float32)
    sums[0], sums[1] = 99 * np.sign(weight[:, 1]), -99 * np.sign(weight[:, 1])  # the largest sums there can be
    exact, activations = 1 / (1 + np.exp(-sums.astype(float))), activate(padded(sums, 1))
    assert np.allclose(activations[:7, :inputs] / 8192 + 0.5, exact, atol=1e-4)
    found = Dense.of(weight, bias).sums(activations)[:7, :outputs]
    assert np.allclose(found, exact @ weight + bias, atol=2e-4 * inputs)
    assert np.array_equal(Dense.of(weight, bias).sums(activations[1:2])[0, :outputs], found[1])  # alone, or among four


def test_the_same_holds_on_a_cpu_without_wide_vectors():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not without_wide_vectors"]
    assert "7 passed" in subprocess.check_output(command, env=environment, text=True)
