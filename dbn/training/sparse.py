"""Sparse rows of one fixed width, so that no shape depends on the data and a GPU never waits for the host.

Each product has two forms. A GPU multiplies dense blocks; a CPU cannot afford that, and skips the zeros in numba.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from dbn.kernels.compiled import Array, reordered

_DENSE_BLOCK = 4096


@dataclass(frozen=True)
class SparseMatrix:
    """A matrix with `inputs` columns. Unused places have the value 0; a column may occur twice in a row."""

    columns: Tensor  # int32
    values: Tensor  # float32
    inputs: int

    @classmethod
    def from_compressed(cls, indptr: Array, columns: Array, values: Array, inputs: int, most: int) -> Self:
        """Keeps the `most` largest values of each row."""
        width = max(1, min(most, int(np.diff(indptr).max())))
        kept_columns, kept_values = _pad_strongest(indptr, columns, values, width)
        return cls(torch.from_numpy(kept_columns), torch.from_numpy(kept_values), inputs)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return replace(self, columns=self.columns[rows].contiguous(), values=self.values[rows].contiguous())

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def compiled(self) -> bool:
        return self.device.type == "cpu"

    def to(self, device: torch.device) -> Self:
        return replace(self, columns=self.columns.to(device), values=self.values.to(device))

    def with_values(self, values: Tensor) -> Self:
        return replace(self, values=values)

    def with_length(self, length: float) -> Self:
        return self.with_values(self.values * (length / self.values.norm(dim=1, keepdim=True).clamp_min(1e-12)))

    def with_emphasis(self, emphasis: Tensor) -> Self:
        return self.with_values(self.values * emphasis[self.columns])

    def beside(self, other: Self) -> Self:
        """Their sum."""
        columns, values = torch.cat([self.columns, other.columns], 1), torch.cat([self.values, other.values], 1)
        return replace(self, columns=columns, values=values)

    def strongest(self, most: int) -> Self:
        values, kept = self.values.topk(min(most, self.values.shape[1]))
        return replace(self, columns=self.columns.gather(1, kept), values=values)

    def totals(self) -> Tensor:
        """The sum of each column."""
        return self.transposed_times(self.values.new_ones(len(self), 1))[:, 0]

    def frequencies(self) -> Tensor:
        return self.with_values(self.values.sign()).totals()

    def dense(self) -> Tensor:
        return self.values.new_zeros(len(self), self.inputs).scatter_add_(1, self.columns.long(), self.values)

    def times(self, matrix: Tensor) -> Tensor:
        _require_rows(matrix, self.inputs)
        if self.compiled:
            return torch.from_numpy(_times(*_arrays(self.columns, self.values, matrix)))
        return torch.cat([self[block].dense() @ matrix for block in self._blocks()]).float()

    def transposed_times(self, matrix: Tensor) -> Tensor:
        _require_rows(matrix, len(self))
        product = matrix.new_zeros(self.inputs, matrix.shape[1])
        if self.compiled:
            _add_transposed(*_arrays(self.columns, self.values, matrix, product))
        else:
            for block in self._blocks():
                product += self[block].dense().T @ matrix[block]
        return product

    def descend(self, weight: Tensor, squares: Tensor, gradient: Tensor, rate: float) -> None:
        """One Adagrad step on `weight`, given the gradient of `self.times(weight)`.

        `squares` has one sum a row, not one a weight, and only the rows of words that occur are touched.
        """
        if self.compiled:
            _descend(rate, *_arrays(self.columns, self.values, weight, squares, gradient))
        else:
            step = self.transposed_times(gradient)
            squares += step.square().mean(1)
            weight.addcmul_(step, squares.rsqrt()[:, None], value=-rate)

    def _blocks(self) -> Iterator[slice]:
        return (slice(start, start + _DENSE_BLOCK) for start in range(0, len(self), _DENSE_BLOCK))


def _require_rows(matrix: Tensor, rows: int) -> None:
    if len(matrix) != rows:
        raise ValueError(f"the matrix has {len(matrix)} rows where {rows} belong")


def _arrays(*tensors: Tensor) -> list[Array]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@reordered
def _pad_strongest(indptr: Array, columns: Array, values: Array, width: int) -> tuple[Array, Array]:
    """A row gives at most `width` entries."""
    kept_columns = np.zeros((len(indptr) - 1, width), np.int32)
    kept_values = np.zeros((len(indptr) - 1, width), np.float32)
    for row in range(len(kept_values)):
        order = np.argsort(-values[indptr[row] : indptr[row + 1]])
        for place in range(min(width, len(order))):
            at = indptr[row] + order[place]
            kept_columns[row, place], kept_values[row, place] = columns[at], values[at]
    return kept_columns, kept_values


@reordered
def _times(columns: Array, values: Array, matrix: Array) -> Array:
    """`matrix` has a row for each column."""
    product = np.zeros((len(values), matrix.shape[1]), np.float32)
    for row in range(len(values)):
        for place in range(values.shape[1]):
            value, column = values[row, place], columns[row, place]
            if value:
                for j in range(matrix.shape[1]):
                    product[row, j] += value * matrix[column, j]
    return product


@reordered
def _add_transposed(columns: Array, values: Array, matrix: Array, product: Array) -> None:
    """`matrix` has a row for each of `values`, and `product` one as wide for each column."""
    for row in range(len(values)):
        for place in range(values.shape[1]):
            value, column = values[row, place], columns[row, place]
            if value:
                for j in range(matrix.shape[1]):
                    product[column, j] += value * matrix[row, j]


@reordered
def _descend(rate: float, columns: Array, values: Array, weight: Array, squares: Array, gradient: Array) -> None:
    """`weight` and `squares` have a row for each column, `gradient` one for each of `values`: under 2^31 in all."""
    # Chain the entries of each column, so that a row of `weight` is read and written once.
    entries, width = values.reshape(-1), values.shape[1]
    last, previous = np.full(len(weight), -1, np.int32), np.empty(len(entries), np.int32)
    for at, column in enumerate(columns.reshape(-1)):
        if entries[at]:
            previous[at], last[column] = last[column], at
    step = np.zeros(weight.shape[1], np.float32)
    for column in range(len(weight)):
        at = last[column]
        if at < 0:
            continue
        while at >= 0:
            value, row = entries[at], at // width
            for j in range(len(step)):
                step[j] += value * gradient[row, j]
            at = previous[at]
        total = np.float32(0)
        for j in range(len(step)):
            total += step[j] * step[j]
        squares[column] += total / len(step)
        scale = np.float32(rate / np.sqrt(squares[column]))
        for j in range(len(step)):
            weight[column, j] -= scale * step[j]
            step[j] = 0
