"""Neighbour fine-tuning: from part of its words, each code learns which documents of a batch are a document's kin."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dbn.model.network import INPUT_LENGTH
from dbn.training import neighbours
from dbn.training.net import Net
from dbn.training.optimizer import descend
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix

DENSE_RATE = 0.01
DROPOUT = 0.2
TEACHER_TEMPERATURE = 0.12
VECTOR_TEMPERATURE = 0.15
BITS_TEMPERATURE = 0.2


def learn_neighbours(
    run: Run, net: Net, documents: SparseMatrix, epochs: int, word_rate: float, picked: SparseMatrix | None
) -> None:
    places = run.keep("places", lambda: neighbours.places(run, documents, picked))

    def read(batch: Tensor) -> SparseMatrix:
        whole = documents[batch]
        return whole.with_values(whole.values * (run.uniform(*whole.values.shape) >= DROPOUT)).with_length(INPUT_LENGTH)

    def loss(batch: Tensor, vectors: Tensor, bits: Tensor) -> Tensor:
        wanted = _kinship(places[batch], TEACHER_TEMPERATURE).exp()
        found = _kinship(vectors, VECTOR_TEMPERATURE) + _kinship(bits.tanh(), BITS_TEMPERATURE)
        return -(wanted * found).sum(1).mean()

    descend(run, net, documents, epochs, read, loss, word_rate, DENSE_RATE)


def _kinship(points: Tensor, temperature: float) -> Tensor:
    """For each point, the log chance of picking each other one as its neighbour."""
    points = normalize(points)
    itself = 1e4 * torch.eye(len(points), device=points.device)
    return ((points @ points.T).float() / temperature - itself).log_softmax(1)
