import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dbn.kernels.compiled import kernel
from dbn.kernels.table import ABSENT, capacity, get, new_table, put, resized

keys = (
    st.sampled_from([0, 1, 2**31, 2**32 - 1]) | st.integers(0, 2**32 - 1) | st.integers(0, 255).map(lambda n: n << 24)
)


@kernel
def filled(pairs):
    table = new_table(0)
    for count, (key, value) in enumerate(pairs):
        if count >= capacity(table):
            table = resized(table, count + 1)
        put(table, key, value)
    return table


@kernel
def values(table, keys):
    return [get(table, key) for key in keys]


@given(st.lists(st.tuples(keys, st.integers(0, 2**32 - 2)), max_size=200), st.lists(keys, max_size=20))
def test_a_table_behaves_as_a_dict(pairs, others):
    asked = [key for key, _ in pairs] + others
    found = values(filled(np.array(pairs, np.int64).reshape(-1, 2)), np.array(asked, np.uint32))
    assert found == [dict(pairs).get(key, ABSENT) for key in asked]


def test_keys_with_equal_low_bits_do_not_crowd():
    keys = np.arange(4096) << 20
    runs = [np.diff(np.flatnonzero(filled(np.c_[keys, keys >> 20]) == 0)).max() for _ in range(9)]
    assert np.median(runs) < 100
