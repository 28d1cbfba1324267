"""What the collection says about itself: which words tell topics apart, and which documents belong together."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix

LATENT_SIZES = (20, 50)
BROAD_SIZE = 20
BROAD_POWER = 0.15  # flattens the weights nearly to presence or absence
BROAD_SHARE = 0.45
NEIGHBOURS = 15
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
        places = _spread(latent, _nearest(run, latent))
        # The mean cosine over pairs of different documents, from the length of their sum.
        pairs = documents.transposed_times(places).square().sum(1) - squares
        scores = (pairs / (totals.square() - squares).clamp_min(1e-9)).clamp(0.002, 1) * trust
    return scores


def places(run: Run, documents: SparseMatrix) -> Tensor:
    """A unit vector a document, whose cosines the codes learn to reproduce.

    It starts from two latent semantic spaces: one of the weighted words, which follows the subject, and one with the
    weights flattened, which follows the kind of document. To that it adds the average over a walk among the nearest
    neighbours, which brings in the rare words that neither space can hold.
    """
    broad = _latent(run, documents.with_values(documents.values**BROAD_POWER), (BROAD_SIZE,))
    latent = _blend(_latent(run, documents, LATENT_SIZES), broad, BROAD_SHARE)
    spread = _spread(latent, _nearest(run, latent, documents.with_length(1).strongest(MATCHED_TERMS)))
    return _blend(latent, spread, SPREAD_SHARE)


def _blend(first: Tensor, second: Tensor, share: float) -> Tensor:
    """Unit vectors whose cosines owe `share` to the second's."""
    return torch.cat([first * (1 - share) ** 0.5, second * share**0.5], dim=1)


def _latent(run: Run, documents: SparseMatrix, sizes: tuple[int, ...]) -> Tensor:
    """Latent semantic analysis by subspace iteration, at each of `sizes` side by side."""
    documents = documents.with_length(1)
    basis = run.normal(len(documents), min(max(sizes) + 14, documents.inputs))
    for _ in range(3):
        basis = torch.linalg.qr(documents.times(documents.transposed_times(basis))).Q
    across = documents.transposed_times(basis)
    rotation = torch.linalg.eigh(across.T @ across).eigenvectors.flip(1)
    components = documents.times(normalize(across @ rotation, dim=0))
    return normalize(torch.cat([_centre(components[:, :size]) for size in sizes], dim=1))


def _nearest(run: Run, latent: Tensor, terms: SparseMatrix | None = None) -> SparseMatrix:
    """The neighbour graph, a block at a time so that no all-pairs matrix exists."""
    size = _BLOCK[run.device.type]
    # Made first: small results that are kept from block to block would stop the heap from reusing the large ones.
    neighbours = latent.new_empty(len(latent), min(NEIGHBOURS, len(latent) // 40), dtype=torch.int32)
    for start in range(0, len(latent), size):
        block = slice(start, start + size)
        with run.mixed_precision():
            scores = (latent[block] @ latent.T).float()
            if terms is not None:
                scores.add_(terms.times(terms[block].dense().T).T, alpha=1 / LATENT_WEIGHT)
        scores.diagonal(start).fill_(-torch.inf)
        neighbours[block] = scores.topk(neighbours.shape[1], sorted=False).indices
    return SparseMatrix(neighbours, torch.ones_like(neighbours, dtype=torch.float32), len(latent))


def _spread(points: Tensor, graph: SparseMatrix) -> Tensor:
    for _ in range(SPREADING_STEPS):
        points = _centre(graph.times(points) + graph.transposed_times(points))
    return points


def _centre(points: Tensor) -> Tensor:
    points = normalize(points)
    return normalize(points - points.mean(0))
