"""The network while it learns: the torch twin of `dbn.model.network`."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from torch import Tensor

from dbn.kernels.compiled import Array
from dbn.model.network import Layer, Network, Vocabulary, quantize
from dbn.recipe import Recipe
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix


class Dense(NamedTuple):
    """A layer that sees its input less that input's mean, which makes both RBMs and sigmoid stacks learn faster."""

    weight: Tensor
    bias: Tensor
    centre: Tensor
    visible_bias: Tensor  # for running the layer downwards, as an RBM

    @classmethod
    def keep(cls, run: Run, name: str, make_weight: Callable[[], Tensor], bias: Tensor, centre: float) -> Self:
        weight = run.keep(f"{name}.weight", make_weight)
        return cls(
            weight,
            run.keep(f"{name}.bias", lambda: bias),
            run.keep(f"{name}.centre", lambda: torch.full((len(weight),), centre)),
            run.keep(f"{name}.visible_bias", lambda: torch.zeros(len(weight))),
        )

    def __call__(self, below: Tensor) -> Tensor:
        return torch.addmm(self.bias, below - self.centre.to(below.dtype), self.weight)

    def export(self) -> Layer:
        return Layer(_array(self.weight), _array(self.bias - self.centre @ self.weight))


class Net:
    def __init__(self, run: Run, recipe: Recipe, inputs: int) -> None:
        width = recipe.layers[0]
        self.weight = run.keep("first.weight", lambda: 0.01 * run.normal(inputs, width))
        self.bias = run.keep("first.bias", lambda: torch.zeros(width))
        self.vector_tower = new_tower(run, "vector", [*recipe.layers, recipe.dimensions])
        self.bits_tower = new_tower(run, "bits", [width, *recipe.bits_layers, recipe.bits])

    def hidden(self, documents: SparseMatrix) -> Tensor:
        return documents.times(self.weight).add_(self.bias).sigmoid_()

    def tops(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """The vector before it is scaled to unit length, and the values whose signs are the bits."""
        return climb(self.vector_tower, hidden).float(), climb(self.bits_tower, hidden).float()

    def centre_tops(self, documents: SparseMatrix) -> None:
        """Codes are compared by angle and by sign, which only neighbour fine-tuning trains them for."""
        vectors, bits = self.tops(self.hidden(documents))
        self.vector_tower[-1].bias.sub_(vectors.mean(0))
        self.bits_tower[-1].bias.sub_(bits.median(0).values)

    def export(self, vocabulary: Vocabulary) -> Network:
        vector_tower, bits_tower = (tuple(map(Dense.export, tower)) for tower in (self.vector_tower, self.bits_tower))
        return Network(vocabulary, *quantize(_array(self.weight)), _array(self.bias), vector_tower, bits_tower)


def climb(tower: Sequence[Dense], activations: Tensor) -> Tensor:
    for layer in tower[:-1]:
        activations = layer(activations).sigmoid()
    return tower[-1](activations)


def new_tower(run: Run, name: str, sizes: list[int]) -> list[Dense]:
    def layer(key: str, inputs: int, outputs: int) -> Dense:
        return Dense.keep(run, key, lambda: run.normal(inputs, outputs) / inputs**0.5, torch.zeros(outputs), 0.5)

    return [layer(f"{name}.{depth}", *shape) for depth, shape in enumerate(pairwise(sizes))]


def _array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()
