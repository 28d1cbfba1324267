"""Distilling the teacher into a table with a vector for each word, whose weighted sum stands for a document."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dbn.training import neighbours
from dbn.training.optimizer import Adam
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix

WIDTH = 192
BATCH, STEPS = 700, 80
DROPOUT = 0.15
NEIGHBOURS, NEIGHBOURS_WEIGHT, TERMS_WEIGHT = 4, 1.6, 2


def distil(run: Run, documents: SparseMatrix, targets: Tensor, priors: Tensor, common: int) -> Tensor:
    """A row for each of the documents' columns. `priors` has what the teacher makes of each word alone, or zeros.

    All priors are reshaped and weighed by one rule, which serves words that no document has. Only the first `common`
    words learn anything of their own, since a rare word's vector could give its document away.
    """
    # A document's neighbours tell which part of the teacher's answer is its subject, and which its wording.
    graph = neighbours.nearest(run, targets, NEIGHBOURS, documents.strongest(neighbours.MATCHED_TERMS), TERMS_WEIGHT)
    targets = normalize(targets + NEIGHBOURS_WEIGHT / graph.values.shape[1] * graph.times(targets))
    axes = torch.linalg.eigh(targets.T @ targets).eigenvectors.flip(1)[:, :WIDTH]
    targets, priors = normalize(targets @ axes), priors @ axes

    used, columns = documents.columns.unique(return_inverse=True)
    learning = used[used < common].long()
    documents = SparseMatrix(columns.int(), documents.values, len(used))
    table, own, gains = fit(run, documents, targets, priors[used], len(learning))
    with torch.no_grad():
        own, gains = (each.new_zeros(common, each.shape[1]).index_copy(0, learning, each) for each in (own, gains))
        return table(priors, own, gains)


def fit(
    run: Run, documents: SparseMatrix, targets: Tensor, priors: Tensor, learning: int
) -> tuple[Callable[[Tensor, Tensor, Tensor], Tensor], Tensor, Tensor]:
    """The rule that makes a table, and the own vectors and gains of the first `learning` words."""
    width = targets.shape[1]
    own, gains = (priors.new_zeros(learning, size) for size in (width, 1))
    reshaping, weighing = torch.eye(width, device=run.device), priors.new_zeros(width, 1)
    # Each with its rate of learning, and the rate at which it shrinks.
    schedule = ((own, 0.035, 0.5), (gains, 0.08, 0.3), (reshaping, 0.005, 0), (weighing, 0.05, 0))
    optimizers = [Adam(run, f"distilling {i}", [each.requires_grad_()], 1e-4) for i, (each, *_) in enumerate(schedule)]

    def table(priors: Tensor, own: Tensor, gains: Tensor) -> Tensor:
        rest = (0, 0, 0, len(priors) - len(own))
        return (priors @ reshaping + pad(own, rest)) * (priors @ weighing + pad(gains, rest)).exp()

    def step(batch: Tensor, steps_done: int, share: float) -> Tensor:
        whole, rows = documents[batch], table(priors, own, gains)
        inputs = whole.with_values(whole.values * (run.uniform(*whole.values.shape) >= DROPOUT))
        sums = inputs.times(rows.detach()).requires_grad_()
        loss = 1 - (normalize(sums, eps=1e-3) * targets[batch]).sum(1).mean()
        of_rows = inputs.transposed_times(torch.autograd.grad(loss, sums)[0])
        gradients = torch.autograd.grad(rows, [each for each, *_ in schedule], of_rows)
        for optimizer, gradient, (each, rate, shrinking) in zip(optimizers, gradients, schedule, strict=True):
            each.detach().mul_(1 - share * rate * shrinking)
            optimizer.step([gradient], share * rate, steps_done)
        return loss.detach()

    run.stage("distilling", len(targets), BATCH, max(3, STEPS // math.ceil(len(targets) / BATCH)), step)
    return table, own, gains
