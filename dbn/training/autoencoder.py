"""The published fine-tuning: unroll the stack into a deep autoencoder that reconstructs word frequencies."""

import torch
from torch import Tensor

from dbn.training.net import Dense, Net, climb
from dbn.training.optimizer import descend
from dbn.training.pretraining import word_shares
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix

DENSE_RATE = 0.002
NOISE = 4.0  # drawn once for each document; only a code that is nearly binary gets through it


def learn_reconstruction(run: Run, net: Net, documents: SparseMatrix, epochs: int, word_rate: float) -> None:
    words = _follower(run, "words", net.weight, word_shares(documents).log(), 0.5)
    vector_decoder = unroll(run, "vector", net.vector_tower, 0.0)
    bits_decoder = unroll(run, "bits", net.bits_tower, 0.5)
    noise = run.keep("noise", lambda: NOISE * run.normal(len(documents), len(net.bits_tower[-1].bias)))

    def loss(batch: Tensor, vectors: Tensor, bits: Tensor) -> Tensor:
        counts = documents[batch].dense()
        frequencies = counts / counts.sum(1, keepdim=True)
        decoded = torch.stack([climb(vector_decoder, vectors), climb(bits_decoder, (bits + noise[batch]).sigmoid())])
        logits = words(decoded.sigmoid().flatten(0, 1)).float().unflatten(0, (2, -1))
        return -(frequencies * logits.log_softmax(2)).sum() / len(batch)

    decoder = [words, *vector_decoder, *bits_decoder]
    descend(run, net, documents, epochs, documents.__getitem__, loss, word_rate, DENSE_RATE, decoder)


def unroll(run: Run, name: str, tower: list[Dense], code_middle: float) -> list[Dense]:
    """Each RBM run downwards, with its own copy of the weights."""
    middles = [0.5] * (len(tower) - 1) + [code_middle]
    return [
        _follower(run, f"{name}.{depth}", tower[depth].weight, tower[depth].visible_bias, middles[depth])
        for depth in reversed(range(len(tower)))
    ]


def _follower(run: Run, name: str, weight: Tensor, bias: Tensor, middle: float) -> Dense:
    return Dense.keep(run, f"decoder.{name}", lambda: weight.detach().T.clone(), bias.clone(), middle)
