"""Gradient descent: Adam for the dense layers, sparse Adagrad for the first, and the loop of fine-tuning."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from dbn.training.net import Dense, Net
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix

BATCH = 256

_MOMENTUM, _MEMORY = 0.9, 0.99


class Adam:
    """torch.optim takes longer to import than a small collection takes to train."""

    def __init__(self, run: Run, stage: str, parameters: Sequence[Tensor], epsilon: float = 1e-8) -> None:
        self._parameters, self._epsilon = list(parameters), epsilon
        self._sizes = [parameter.numel() for parameter in parameters]
        self._mean, self._square = run.keep(f"{stage}.moments", lambda: torch.zeros(2, sum(self._sizes)))

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float, steps_done: int) -> None:
        gradient = torch.cat([part.reshape(-1).float() for part in gradients])
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(gradient.square_(), 1 - _MEMORY)
        rate *= math.sqrt(1 - _MEMORY ** (steps_done + 1)) / (1 - _MOMENTUM ** (steps_done + 1))
        change = self._mean / self._square.sqrt().add_(self._epsilon)
        for parameter, part in zip(self._parameters, change.split(self._sizes), strict=True):
            parameter.sub_(part.view_as(parameter), alpha=rate)


def descend(
    run: Run,
    net: Net,
    documents: SparseMatrix,
    epochs: int,
    read: Callable[[Tensor], SparseMatrix],
    loss_of: Callable[[Tensor, Tensor, Tensor], Tensor],
    word_rate: float,
    dense_rate: float,
    decoder: Sequence[Dense] = (),
) -> None:
    """Fine-tune the whole network. `read` gives a batch's input, and `loss_of` takes the batch and its two tops."""
    layers = [*net.vector_tower, *net.bits_tower, *decoder]
    parameters = [net.bias, *(layer.weight for layer in layers), *(layer.bias for layer in layers)]
    for parameter in parameters:
        parameter.requires_grad_()
    adam = Adam(run, "fine-tuning", parameters)
    squares = run.keep("fine-tuning.squares", lambda: torch.full((documents.inputs,), 1e-12))

    def step(batch: Tensor, steps_done: int, share: float) -> Tensor:
        inputs = read(batch)
        with run.mixed_precision():
            sums = inputs.times(net.weight).requires_grad_()
            loss = loss_of(batch, *net.tops((sums + net.bias).sigmoid()))
        *gradients, of_sums = torch.autograd.grad(loss, [*parameters, sums])
        adam.step(gradients, dense_rate * share, steps_done)
        inputs.descend(net.weight, squares, of_sums, word_rate * share)
        return loss.detach()

    run.stage("fine-tuning", len(documents), BATCH, epochs, step)
