"""What the collection says about itself: which words tell topics apart, and which documents belong together."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dbn.kernels.compiled import Array
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix

LATENT_SIZES = (20, 50)
BROAD_SIZE = 20
BROAD_POWER = 0.15  # flattens the weights nearly to presence or absence
BROAD_SHARE = 0.45
NEIGHBOURS = 15
PICK_WEIGHT = 4  # of a picked document, beside a neighbour
MATCHED_TERMS = 64  # a document's strongest, for finding its neighbours
LATENT_WEIGHT = 0.15  # beside their cosine
SPREADING_STEPS = 4
SPREAD_SHARE = 0.4
TOPICALITY_ROUNDS = 2
TOPICALITY_POWER = 0.35  # turns a word's topicality into its emphasis

_BLOCK = {"cpu": 128, "cuda": 2048}


def topicality(run: Run, documents: SparseMatrix) -> Tensor:
    """For each word, how alike two documents that share it are, from near 0 to 1.

    Function words, stray numbers and boilerplate score near 0 in any language.
    """
    documents = documents.with_length(1)
    totals, squares = documents.totals(), documents.with_values(documents.values.square()).totals()
    frequencies = documents.frequencies()
    trust = (frequencies + 0.01) / (frequencies + 3)  # a few documents can be alike by chance
    scores = torch.ones_like(totals)
    for _ in range(TOPICALITY_ROUNDS):
        latent = _latent(run, documents.with_emphasis(scores**TOPICALITY_POWER), LATENT_SIZES)
        places = _spread(latent, nearest(run, latent, NEIGHBOURS, None, 0))
        # The mean cosine over pairs of different documents, from the length of their sum.
        pairs = documents.transposed_times(places).square().sum(1) - squares
        scores = (pairs / (totals.square() - squares).clamp_min(1e-9)).clamp(0.002, 1) * trust
    return scores


def places(run: Run, documents: SparseMatrix, picked: SparseMatrix | None = None) -> Tensor:
    """A unit vector a document, whose cosines the codes learn to reproduce.

    It starts from two latent semantic spaces: one of the weighted words, which follows the subject, and one with the
    weights flattened, which follows the kind of document. To that it adds the average over a walk among the nearest
    neighbours, which brings in the rare words that neither space can hold. What people `picked` are neighbours too.
    """
    broad = _latent(run, documents.with_values(documents.values**BROAD_POWER), (BROAD_SIZE,))
    latent = _blend(_latent(run, documents, LATENT_SIZES), broad, BROAD_SHARE)
    strongest = documents.with_length(1).strongest(MATCHED_TERMS)
    graph = nearest(run, latent, NEIGHBOURS, strongest, 1 / LATENT_WEIGHT)
    spread = _spread(latent, graph.beside(picked) if picked else graph)
    return _blend(latent, spread, SPREAD_SHARE)


def graph_of(run: Run, pairs: Array, digests: Array) -> SparseMatrix | None:
    """Pairs of digests as a graph over the documents that have these, or None if it would be empty."""
    order = digests.argsort()
    rows = order.take(digests[order].searchsorted(pairs), mode="clip")
    if not len(rows := np.unique(rows[(digests[rows] == pairs).all(axis=1)], axis=0)):
        return None
    indptr, weights = rows[:, 0].searchsorted(np.arange(len(digests) + 1)), np.full(len(rows), PICK_WEIGHT, np.float32)
    return SparseMatrix.from_compressed(indptr, rows[:, 1].astype(np.int32), weights, len(digests), NEIGHBOURS).to(
        run.device
    )


def _blend(first: Tensor, second: Tensor, share: float) -> Tensor:
    """Unit vectors whose cosines owe `share` to the second's."""
    return torch.cat([first * (1 - share) ** 0.5, second * share**0.5], dim=1)


def latent_axes(run: Run, documents: SparseMatrix, size: int) -> Tensor:
    """Latent semantic analysis of unit rows by subspace iteration: a row a word, and a few more columns than `size`."""
    basis = run.normal(len(documents), min(size + 14, documents.inputs))
    for _ in range(3):
        basis = torch.linalg.qr(documents.times(documents.transposed_times(basis))).Q
    across = documents.transposed_times(basis)
    return normalize(across @ torch.linalg.eigh(across.T @ across).eigenvectors.flip(1), dim=0)


def _latent(run: Run, documents: SparseMatrix, sizes: tuple[int, ...]) -> Tensor:
    """At each of `sizes` side by side."""
    documents = documents.with_length(1)
    components = documents.times(latent_axes(run, documents, max(sizes)))
    return normalize(torch.cat([centre(components[:, :size]) for size in sizes], dim=1))


def nearest(run: Run, points: Tensor, count: int, terms: SparseMatrix | None, terms_weight: float) -> SparseMatrix:
    """The neighbour graph, a block at a time so that no all-pairs matrix exists."""
    size = _BLOCK[run.device.type]
    # Made first: small results that are kept from block to block would stop the heap from reusing the large ones.
    neighbours = points.new_empty(len(points), max(1, min(count, len(points) // 40)), dtype=torch.int32)
    for start in range(0, len(points), size):
        block = slice(start, start + size)
        with run.mixed_precision():
            scores = (points[block] @ points.T).float()
            if terms is not None:
                scores.add_(terms.times(terms[block].dense().T).T, alpha=terms_weight)
        scores.diagonal(start).fill_(-torch.inf)
        neighbours[block] = scores.topk(neighbours.shape[1], sorted=False).indices
    return SparseMatrix(neighbours, torch.ones_like(neighbours, dtype=torch.float32), len(points))


def _spread(points: Tensor, graph: SparseMatrix) -> Tensor:
    for _ in range(SPREADING_STEPS):
        points = centre(graph.times(points) + graph.transposed_times(points))
    return points


def centre(points: Tensor) -> Tensor:
    points = normalize(points)
    return normalize(points - points.mean(0))
