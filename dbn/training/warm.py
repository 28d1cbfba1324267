"""Starting from an earlier model's weights in place of pretraining, where that is as good."""

import numpy as np
import torch

from dbn.kernels.compiled import Array
from dbn.model.lexicon import Lexicon
from dbn.model.model import Model
from dbn.model.network import Vocabulary
from dbn.recipe import Recipe
from dbn.training.net import Net
from dbn.training.sparse import SparseMatrix

MAX_NEW_SHARE = 0.05  # of the input, in words that the earlier network has no weights for
MAX_GROWTH = 1.1
MAX_IN_A_ROW = 3  # then a fresh start sheds what older collections left in the weights


def earlier_inputs(earlier: Model, lexicon: Lexicon, vocabulary: Vocabulary) -> Array:
    """For each input, the same word's input in the earlier network, or -1."""
    positions = earlier.lexicon.find([lexicon.words[position] for position in np.flatnonzero(vocabulary.columns >= 0)])
    return np.append(earlier.network.vocabulary.columns, -1)[positions].astype(np.int64)


def suits(earlier: Model, recipe: Recipe, documents: SparseMatrix, sources: Array) -> bool:
    """Whether the earlier model had this recipe and much the same collection."""
    if earlier.info.get("recipe") != recipe.describe() or not recipe.finetune_epochs:
        return False
    network = earlier.network  # an imported model's description need not be true
    sizes = [len(network.bias), *(len(layer.bias) for layer in network.vector_tower + network.bits_tower)]
    if sizes != [*recipe.layers, recipe.dimensions, *recipe.bits_layers, recipe.bits]:
        return False
    energy = documents.with_length(1)
    energy_by_input = energy.with_values(energy.values.square()).totals().cpu().numpy()
    return bool(
        earlier.info.get("warm_starts", MAX_IN_A_ROW) < MAX_IN_A_ROW
        and len(documents) <= MAX_GROWTH * earlier.info.get("documents", 0)
        and energy_by_input[sources < 0].sum() <= MAX_NEW_SHARE * len(documents)
    )


def inherit(net: Net, earlier: Model, documents: SparseMatrix, sources: Array) -> None:
    """New words start at zero."""
    network = earlier.network
    rows = network.rows[sources] * (network.scales[sources] * (sources >= 0))[:, None]
    net.weight.copy_(torch.from_numpy(rows))
    net.bias.copy_(torch.tensor(network.bias))
    hidden = net.hidden(documents)
    for tower, layers in ((net.vector_tower, network.vector_tower), (net.bits_tower, network.bits_tower)):
        below = hidden
        for layer, (weight, bias) in zip(tower, layers, strict=True):
            layer.weight.copy_(torch.tensor(weight))
            layer.centre.copy_(below.mean(0))
            layer.bias.copy_(torch.tensor(bias)).add_(layer.centre @ layer.weight)
            below = layer(below).sigmoid()
