import numpy as np
import pytest

from dbn.kernels.heap import SPARE_SCORES, new_heap, offer, rows_in


@pytest.mark.parametrize("seed", range(60))
def test_offered_rows_are_those_that_sorting_gives(seed):
    chance = np.random.default_rng(seed)
    count, size = chance.choice([0, 1, 63, 64, 65, 255, 256, 257, 5000]), chance.choice([1, 10, 64, 300])
    scores = chance.integers(chance.choice([1, 2, 130, 1 << 16]), size=count).astype(np.uint16)
    scores[:: chance.choice([7, 256])] = 0xFFFF * (seed % 2)  # the best may all be in one group
    ties, allowed = chance.permutation(count).astype(np.uint32), chance.random(count) < chance.choice([0.01, 0.5, 1])
    heap, cut = new_heap(size), chance.integers(count + 1)
    for first, end in ((0, cut), (cut, count)):
        offer(heap, np.append(scores[first:end], np.zeros(SPARE_SCORES, np.uint16)), first, ties, allowed)
    ranked = sorted(np.flatnonzero(allowed & (scores > 0)), key=lambda row: (scores[row], ties[row]), reverse=True)
    assert sorted(rows_in(heap)) == sorted(ranked[:size])
