"""nearkin's stack of RBMs on scikit-learn's 8 by 8 digits, unrolled into an autoencoder with a 2-D code."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from benchmarks.reproductions.common import Row, new_run
from dbn.evaluation.measures import label_shares
from dbn.evaluation.split import KS
from dbn.kernels.compiled import Array
from dbn.training.autoencoder import DENSE_RATE, unroll
from dbn.training.net import Dense, climb, new_tower
from dbn.training.optimizer import Adam
from dbn.training.pretraining import BATCH, dense_rbm
from dbn.training.run import Run

PRETRAIN_EPOCHS, FINETUNE_EPOCHS = 30, 150
GAUSSIAN_RATE = 0.001


def planes(
    layers: Sequence[int], pretrain_epochs: int = PRETRAIN_EPOCHS, finetune_epochs: int = FINETUNE_EPOCHS
) -> tuple[dict[str, Array], Array]:
    """The test images on a plane by each method, and their digits."""
    images, digits = load_digits(return_X_y=True)
    learnt, tested, _, labels = train_test_split(
        torch.tensor(images / 16).float(), digits, test_size=0.4, random_state=0
    )
    found = {"PCA": PCA(2).fit(learnt.numpy()).transform(tested.numpy())}
    standardised = [(part - learnt.mean(0)) / (learnt - learnt.mean(0)).std() for part in (learnt, tested)]
    for units, (data, test) in {"Binary": (learnt, tested), "Gaussian": standardised}.items():
        run, gaussian = new_run(), units == "Gaussian"
        tower = new_tower(run, "image", [data.shape[1], *layers, 2])
        below = data
        for depth, layer in enumerate(tower):
            if gaussian and not depth:
                _gaussian_rbm(run, layer, below, pretrain_epochs)
            else:
                dense_rbm(run, f"layer {depth}", layer, below, pretrain_epochs, layer is tower[-1])
            below = layer(below).sigmoid()
        found[f"{units} units, pretrained"] = climb(tower, test).numpy()
        _reconstruct(run, tower, data, finetune_epochs, gaussian)
        found[f"{units} units, fine-tuned"] = climb(tower, test).detach().numpy()
    return found, labels


def accuracies(found: dict[str, Array], labels: Array) -> Iterator[Row]:
    """By Euclidean distance: an angle on a plane would keep just one of its two dimensions."""
    for method, points in found.items():
        neighbours = NearestNeighbors(n_neighbors=max(KS)).fit(points).kneighbors(return_distance=False)
        shares = label_shares(labels, labels[neighbours], KS).mean(0)
        yield {"2-D code": method} | {f"k={k}": share for k, share in zip(KS, shares, strict=True)}


def draw(found: dict[str, Array], labels: Array, path: Path) -> None:
    shown = [method for method in found if not method.endswith("pretrained")]
    figure = Figure((9, 3), layout="constrained")
    for axes, method in zip(figure.subplots(1, len(shown)), shown, strict=True):
        dots = axes.scatter(*found[method].T, c=labels, cmap="tab10", s=5)
        axes.set(title=method, xticks=[], yticks=[])
    figure.legend(*dots.legend_elements(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


def _gaussian_rbm(run: Run, layer: Dense, pixels: Tensor, epochs: int) -> None:
    """Visible units of mean 0 and variance 1, which nearkin lacks since text has no use for them."""
    layer.centre.zero_()
    adam = Adam(run, "gaussian", [layer.weight, layer.bias])

    def step(batch: Tensor, steps_done: int, share: float) -> Tensor:
        data = pixels[batch]
        hidden = layer(data).sigmoid() - 0.5
        dream = 0.5 * (hidden + 0.5 - run.uniform(*hidden.shape)).sign() @ layer.weight.T
        dreamt = layer(dream).sigmoid() - 0.5
        of_weight = (dream.T @ dreamt - data.T @ hidden) / len(batch)
        adam.step([of_weight, (dreamt - hidden).mean(0)], GAUSSIAN_RATE * share, steps_done)
        return mse_loss(dream, data)

    run.stage("gaussian", len(pixels), BATCH, epochs, step)


def _reconstruct(run: Run, tower: list[Dense], pixels: Tensor, epochs: int, gaussian: bool) -> None:
    decoder = unroll(run, "image", tower, 0.0)
    parameters = [tensor.requires_grad_() for layer in tower + decoder for tensor in (layer.weight, layer.bias)]
    adam = Adam(run, "fine-tuning", parameters)
    error = mse_loss if gaussian else binary_cross_entropy_with_logits

    def step(batch: Tensor, steps_done: int, share: float) -> Tensor:
        with run.mixed_precision():
            loss = error(climb(decoder, climb(tower, pixels[batch])).float(), pixels[batch])
        adam.step(torch.autograd.grad(loss, parameters), DENSE_RATE * share, steps_done)
        return loss.detach()

    run.stage("fine-tuning", len(pixels), BATCH, epochs, step)
