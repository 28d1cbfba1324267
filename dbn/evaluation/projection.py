"""Documents on a plane, before the network and after it."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from dbn.kernels.compiled import Array
from dbn.model.lexicon import Weighted
from dbn.model.model import Model


def network_input(model: Model, weighted: Weighted) -> Any:
    """Sparse rows of unit length: raw counts would show little but how long each document is."""
    indptr, columns, values = model.network.vocabulary.inputs(weighted)
    return normalize(csr_matrix((values, columns, indptr), (len(indptr) - 1, len(model.network.rows))))


def plane(points: Any) -> Array:
    """Three or more dense or sparse rows, along their first two principal components."""
    solver = "full" if isinstance(points, np.ndarray) else "arpack"
    return np.asarray(PCA(2, svd_solver=solver, random_state=0).fit_transform(points))
