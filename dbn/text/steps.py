"""What the analyzer's kernels share: a decorator for their steps, and a span of characters as one number."""

from typing import cast

import numba
import numpy as np

from dbn.kernels.compiled import F, inlined, int64


def step(function: F) -> F:
    """It may not allocate, and so counts no references. LLVM inlines it; numba's own inliner is slow on branches."""
    return cast(F, numba.njit(forceinline=True, error_model="numpy", _nrt=False)(function))


@inlined
def span_of(start: int, end: int) -> np.uint64:
    return np.uint64(end << 32 | start)


@inlined
def ends_of(span: np.uint64) -> tuple[int, int]:
    return int64(np.uint32(span)), int64(span >> np.uint64(32))
