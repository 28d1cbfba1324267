"""Layer-by-layer pretraining with one step of contrastive divergence."""

import math

import torch
from torch import Tensor

from dbn.training.net import Dense, Net
from dbn.training.optimizer import Adam
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix

BATCH = 128
WORD_RATE = 0.9  # divided by a document's mean length, since every word's step adds to the same hidden units
DENSE_RATE = 0.003
WEIGHT_COST = 0.0002
CANDIDATES = 2048  # words that the negative phase chooses among
DRAWS = 128  # words in a reconstructed document


def pretrain(run: Run, net: Net, documents: SparseMatrix, epochs: int) -> None:
    _replicated_softmax(run, net, documents, epochs)
    hidden = net.hidden(documents)
    for name, tower in (("vector", net.vector_tower), ("bits", net.bits_tower)):
        below = hidden
        for depth, layer in enumerate(tower, 2):
            linear = layer is net.vector_tower[-1]
            dense_rbm(run, f"pretraining {name} layer {depth}", layer, below, epochs, linear)
            with run.mixed_precision():
                below = layer(below).float().sigmoid()


def word_shares(documents: SparseMatrix) -> Tensor:
    totals = documents.totals() + 1e-3
    return totals / totals.sum()


def _replicated_softmax(run: Run, net: Net, documents: SparseMatrix, epochs: int) -> None:
    """The first RBM. Its visible bias is fixed at the words' log shares of the collection.

    A softmax over the whole vocabulary would be most of the cost of training. Candidates drawn by those same shares
    stand in for it, and the reconstruction is a few words drawn from them, so that it is as sparse as a document.
    The hidden bias, which grows with a document's length, is the part that all rows of the weights have in common.
    """
    shares = word_shares(documents)
    cumulative, everything = shares.cumsum(0)[None], torch.arange(documents.inputs, device=run.device)
    sampled = documents.inputs > CANDIDATES
    prior = -math.log(CANDIDATES) if sampled else shares.log()
    squares = run.keep("pretraining.squares", lambda: torch.ones(documents.inputs))
    rate = WORD_RATE * len(documents) / documents.values.sum().item()

    def step(batch: Tensor, steps_done: int, share: float) -> Tensor:
        data = documents[batch]
        sums, lengths = data.times(net.weight), data.values.sum(1)
        hidden = sums.sigmoid()
        states = _flip_coins(run, hidden)
        candidates = _draw(run, cumulative, CANDIDATES)[0] if sampled else everything
        with run.mixed_precision():
            logits = ((states - 0.5) @ net.weight.index_select(0, candidates).T).float() + prior
        words = candidates[_draw(run, logits.softmax(1).cumsum(1), DRAWS)].int()
        dream = SparseMatrix(words, (lengths[:, None] / DRAWS).repeat(1, DRAWS), documents.inputs)
        dreamt = net.hidden(dream)
        _stack(data, dream).descend(net.weight, squares, torch.cat([0.5 - hidden, dreamt - 0.5]), rate * share)
        # The loss: nats a word that the reconstruction costs, less what the shares alone would.
        fit = ((states - 0.5) * sums).sum(1) / lengths
        return (logits.logsumexp(1) - fit).mean()

    run.stage("pretraining layer 1", len(documents), BATCH, epochs, step)


def dense_rbm(run: Run, stage: str, layer: Dense, below: Tensor, epochs: int, linear: bool) -> None:
    """A centred RBM with binary visible units, and hidden units that are binary or linear with unit Gaussian noise."""
    adam = Adam(run, stage, [layer.weight, layer.bias, layer.visible_bias])
    middle = 0.0 if linear else 0.5

    def infer(visible: Tensor) -> Tensor:
        return layer(visible).float() if linear else layer(visible).float().sigmoid()

    def step(batch: Tensor, steps_done: int, share: float) -> Tensor:
        if steps_done == 0:
            layer.centre.copy_(below.mean(0))
            layer.visible_bias.copy_(layer.centre.logit(1e-4))
        data = below[batch]
        with run.mixed_precision():
            hidden = infer(data)
            states = hidden + run.normal(*hidden.shape) if linear else _flip_coins(run, hidden)
            dream = torch.addmm(layer.visible_bias, states - middle, layer.weight.T).float().sigmoid()
            dreamt = infer(dream)
            correlations = (torch.cat([dream, data]) - layer.centre).T @ torch.cat([dreamt - middle, middle - hidden])
        of_weight = correlations.float() / len(batch) + WEIGHT_COST * layer.weight
        adam.step([of_weight, (dreamt - hidden).mean(0), (dream - data).mean(0)], DENSE_RATE * share, steps_done)
        return (dream - data).square().mean()

    run.stage(stage, len(below), BATCH, epochs, step)


def _flip_coins(run: Run, chances: Tensor) -> Tensor:
    return (run.uniform(*chances.shape) < chances).float()


def _draw(run: Run, cumulative: Tensor, draws: int) -> Tensor:
    """Places in each row of a cumulative distribution, one from each of `draws` equal strata."""
    points = (torch.arange(draws, device=run.device) + run.uniform(len(cumulative), draws)) / draws
    return torch.searchsorted(cumulative, points).clamp_max_(cumulative.shape[1] - 1)


def _stack(top: SparseMatrix, bottom: SparseMatrix) -> SparseMatrix:
    width = max(top.values.shape[1], bottom.values.shape[1])

    def join(*parts: Tensor) -> Tensor:
        return torch.cat([torch.nn.functional.pad(part, (0, width - part.shape[1])) for part in parts])

    return SparseMatrix(join(top.columns, bottom.columns), join(top.values, bottom.values), top.inputs)
