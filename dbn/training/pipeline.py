"""From bags to a model: the order of the stages, and what is refused before and after them."""

import hashlib
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dbn.errors import ModelError, TrainingError
from dbn.kernels.compiled import Array
from dbn.model.lexicon import Lexicon
from dbn.model.model import Model
from dbn.model.network import Network
from dbn.model.ranking import Ranking
from dbn.quality.gate import find_fault
from dbn.recipe import MIN_DOCUMENTS, Progress, Recipe
from dbn.text.bags import Bags
from dbn.training import neighbours, warm
from dbn.training.autoencoder import learn_reconstruction
from dbn.training.device import on_device
from dbn.training.finetuning import learn_neighbours
from dbn.training.lessons import Embeddings
from dbn.training.meaning import learn_meaning
from dbn.training.net import Net
from dbn.training.pretraining import pretrain
from dbn.training.run import Run
from dbn.training.teacher import Download, choose_teacher
from dbn.training.vocabulary import choose_vocabulary, read

# A recipe's epochs suit this many documents. Fewer give fewer steps an epoch, and get more epochs.
FULL_SIZE = 10_000
# The first layer's rate in fine-tuning: gentle, unless there is no pretraining to preserve.
WORD_RATE, UNTRAINED_WORD_RATE = 0.01, 0.04
_CHECKED_DOCUMENTS = 2000
_OVERSAMPLING = 4


def train(
    bags: Bags,
    recipe: Recipe,
    *,
    device: str = "auto",
    teacher: str = "none",
    embeddings: Embeddings | None = None,
    pairs: Array | None = None,
    warm_start: Model | None = None,
    checkpoint: Path | None = None,
    progress: Progress | None = None,
) -> Model:
    """Block until the model is trained, or raise TrainingError.

    `progress` is called after every epoch, and may raise to stop. The same call then goes on from `checkpoint`, as it
    does after a kill. A checkpoint of other documents or another recipe is ignored. `warm_start` takes the place of
    pretraining if it had this recipe and much the same collection, and is ignored otherwise.

    `teacher` is auto, a hub name, a folder or none. If it cannot be loaded, the model's `info` says why. `pairs`
    has rows of two bags' digests, which people said are related.
    """
    started = time.monotonic()
    bags = _sample(bags, recipe)
    pairs = np.zeros((0, 2), np.uint64) if pairs is None else pairs
    settings = f"{recipe} {warm_start and warm_start.name}".encode()
    fingerprint = hashlib.sha256(bags.digests.tobytes() + pairs.tobytes() + settings).hexdigest()
    lexicon = Lexicon.fit(bags)
    download = None if teacher == "none" else Download(choose_teacher(teacher, bags))

    def learn(place: torch.device) -> tuple[Network, Ranking, dict[str, Any]]:
        run = Run(place, recipe.seed, fingerprint, checkpoint, progress)
        network, info = _learn_network(run, recipe, lexicon, bags, pairs, warm_start)
        ranking, taught = learn_meaning(run.unsaved(), Ranking.fit(lexicon, bags), bags, download, embeddings)
        run.discard_checkpoint()
        return network, ranking, info | {"losses": run.losses, "device": place.type, "teacher": taught}

    (network, ranking, info), fault = on_device(device, learn)
    info |= {"recipe": recipe.describe(), "seconds": round(time.monotonic() - started, 2), "gpu_fault": fault}
    try:
        model = Model(lexicon, network, info, ranking=ranking)
    except ModelError as error:
        raise TrainingError(f"training diverged: {error}") from error
    checked = bags.take(np.arange(min(len(bags), _CHECKED_DOCUMENTS)))
    if fault := find_fault(model.encode_bags(checked)):
        raise TrainingError(f"training failed: the {fault}")
    return model


def _learn_network(
    run: Run, recipe: Recipe, lexicon: Lexicon, bags: Bags, pairs: Array, warm_start: Model | None
) -> tuple[Network, dict[str, Any]]:
    weighted = lexicon.weigh(bags.terms)
    vocabulary = choose_vocabulary(run, lexicon, weighted, recipe)
    run.report("choosing words", 1, 1)
    documents = read(run, vocabulary, weighted)

    net = Net(run, recipe, documents.inputs)
    stretch = max(1, FULL_SIZE / len(documents)) ** 0.5
    warm_starts = 0
    if warm_start:
        sources = warm.earlier_inputs(warm_start, lexicon, vocabulary)
        if warm.suits(warm_start, recipe, documents, sources):
            warm_starts = warm_start.info["warm_starts"] + 1
            if not run.losses:  # else the checkpoint has these weights, further on
                warm.inherit(net, warm_start, documents, sources)
    if recipe.pretrain_epochs and not warm_starts:
        pretrain(run, net, documents, round(stretch * recipe.pretrain_epochs))
    if recipe.finetune_epochs:
        epochs = round(stretch * recipe.finetune_epochs)
        word_rate = WORD_RATE if recipe.pretrain_epochs else UNTRAINED_WORD_RATE
        if recipe.objective == "neighbours":
            digests = bags.digests[np.diff(vocabulary.inputs(weighted)[0]) > 0]
            learn_neighbours(run, net, documents, epochs, word_rate, neighbours.graph_of(run, pairs, digests))
        else:
            learn_reconstruction(run, net, documents, epochs, word_rate)
    if recipe.objective == "reconstruction" or not recipe.finetune_epochs:
        with torch.no_grad():
            net.centre_tops(documents)
    return net.export(vocabulary), {"documents": len(documents), "warm_starts": warm_starts}


def _sample(bags: Bags, recipe: Recipe) -> Bags:
    """Distinct bags, in order of digest or at random."""
    random = np.random.default_rng(recipe.seed)
    if len(bags) > _OVERSAMPLING * recipe.sample_size:  # finding the copies unpacks every bag
        bags = bags.take(random.choice(len(bags), _OVERSAMPLING * recipe.sample_size, replace=False))
    rows = bags.distinct()
    if len(rows) < MIN_DOCUMENTS:
        raise TrainingError(f"too little text to train on: {len(rows)} distinct documents; it takes {MIN_DOCUMENTS}")
    if len(rows) > recipe.sample_size:
        rows = random.choice(rows, recipe.sample_size, replace=False)
    return bags.take(rows)
