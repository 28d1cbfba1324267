"""Fits a classifier: a copy of part of the DBN's first layer, fine-tuned on the labels, beside a direct path."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from dbn.kernels.compiled import Array
from dbn.model.classifier import Classifier, Scorer, confidence, inputs, padded
from dbn.model.model import Model
from dbn.model.network import quantize
from dbn.recipe import Progress
from dbn.text.bags import Bags
from dbn.training.device import on_device
from dbn.training.optimizer import Adam
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix

MIN_EXAMPLES = 3  # of a category
MAX_CATEGORIES = 256
MAX_EXAMPLES = 30_000
MAX_WEIGHTS = 24_000_000  # a byte each; past this the rarest words go
MAX_TERMS = 1024  # of a training document
CATEGORY_WORDS = 20

UNITS = 64
SPREAD = 0.75  # of a hidden unit's input at the start
INFORMATION_POWER = 0.25
LEAST_INFORMATION = 1e-4
EPOCHS, FULL_SIZE, BATCH = 5, 8000, 128  # fewer documents than the full size get more epochs
DROPOUT, UNIT_DROPOUT = 0.15, 0.15
DEEP_RATE, DIRECT_RATE, TOP_RATE = 0.125, 0.06, 0.004

_FOLDS = 5
_ENOUGH_HELD_OUT = 600
_EXPLAINED_EXAMPLES = 100


def fit_classifier(
    model: Model,
    bags: Bags,
    labels: Sequence[str],
    *,
    device: str = "auto",
    seed: int = 0,
    progress: Progress | None = None,
) -> Classifier | None:
    """`labels` has one for each bag. None unless two categories have `MIN_EXAMPLES` distinct documents each.

    Blocks until it is done. `progress` is called after every epoch, and may raise to stop. The model is not changed.
    """
    if len(labels) != len(bags):
        raise ValueError(f"there are {len(bags)} documents and {len(labels)} labels")
    bags, names, categories = _choose_examples(model, bags, labels, seed)
    if len(names) < 2:
        return None
    return on_device(device, lambda place: _fit(place, model, bags, names, categories, seed, progress))[0]


def _fit(
    place: torch.device,
    model: Model,
    bags: Bags,
    names: list[str],
    categories: Array,
    seed: int,
    progress: Progress | None,
) -> Classifier:
    lexicon = model.lexicon
    plain = np.ones(min(len(lexicon), MAX_WEIGHTS // padded(UNITS + len(names))), np.float32)
    documents = SparseMatrix.from_compressed(*inputs(lexicon.weigh(bags.terms), plain), len(plain), MAX_TERMS).to(place)
    targets = one_hot(torch.from_numpy(categories)).float().to(place)

    def learn(stage: str, rows: Array) -> Scorer:
        run = Run(place, seed, "", None, progress)
        return _learn(run, stage, model, documents, targets, torch.from_numpy(rows).to(place))

    # Examples are sorted by category, so every fold has its share of each. Only a small set needs several folds.
    rows, evidence, right = np.arange(len(bags)), [], []
    for fold in range(min(_FOLDS, -(-_ENOUGH_HELD_OUT * _FOLDS // len(rows)))):
        held_out = rows % _FOLDS == fold
        trial = learn(f"testing categories, fold {fold + 1}", rows[~held_out])
        best, found = trial.rank(lexicon.weigh(bags.take(rows[held_out]).terms))
        evidence.append(found[best >= 0])
        right.append((best == categories[held_out])[best >= 0])
    scorer = learn("learning categories", rows)

    words = []
    for category in range(len(names)):
        examples = lexicon.weigh(bags.take(rows[categories == category][:_EXPLAINED_EXAMPLES]).terms)
        words.append([lexicon.words[position] for position in scorer.strongest(examples, category, CATEGORY_WORDS)])
    calibration = _calibrate(np.concatenate(evidence), np.concatenate(right))
    accuracy = np.concatenate(right).sum() / (rows % _FOLDS < len(right)).sum()  # no answer is a wrong one
    return Classifier(lexicon, scorer, calibration, names, words, float(accuracy))


def _choose_examples(model: Model, bags: Bags, labels: Sequence[str], seed: int) -> tuple[Bags, list[str], Array]:
    """The examples, the categories' names and each example's category, whatever the order in which they came.

    Copies count once, or they would be tested on themselves.
    """
    distinct = {example: row for row, example in enumerate(zip(bags.digests.tolist(), labels, strict=True))}
    rows = np.random.default_rng(seed).permutation([distinct[example] for example in sorted(distinct)])[:MAX_EXAMPLES]
    weighted = model.lexicon.weigh(bags.take(rows).terms)
    rows = rows[np.diff(inputs(weighted, model.lexicon.idf)[0]) > 0]  # those with a known word
    sizes = Counter(labels[row] for row in rows)
    names = sorted(name for name, size in sizes.most_common(MAX_CATEGORIES) if size >= MIN_EXAMPLES)
    numbers = {name: number for number, name in enumerate(names)}
    kept = sorted((row for row in rows if labels[row] in numbers), key=labels.__getitem__)
    return bags.take(kept), names, np.array([numbers[labels[row]] for row in kept], np.int64)


def _learn(run: Run, stage: str, model: Model, documents: SparseMatrix, targets: Tensor, rows: Tensor) -> Scorer:
    """Each path has a loss of its own, so that they make different mistakes. Their scores are added afterwards."""
    information, seen = _information(documents[rows], targets[rows])
    telling = information**INFORMATION_POWER
    documents = documents.with_emphasis(telling).with_length(1)
    emphasis = telling.cpu().numpy()
    deep = torch.from_numpy(_first_layer(model, emphasis)).to(run.device)
    known = (seen | deep.any(1)).cpu().numpy()
    sums = documents[rows[:: 1 + len(rows) // 2000]].times(deep)
    gain = SPREAD / sums.std(0).clamp_min(1e-3 * sums.std() + 1e-9)
    deep *= gain
    units, categories = deep.shape[1], targets.shape[1]
    direct, top = deep.new_zeros(len(deep), categories), deep.new_zeros(units, categories)
    unit_bias, score_biases = -sums.mean(0) * gain, deep.new_zeros(2, 1, categories)
    parameters = [parameter.requires_grad_() for parameter in (unit_bias, top, score_biases)]
    adam = Adam(run, stage, parameters)
    deep_squares, direct_squares = deep.new_full((2, len(deep)), 1e-12)

    def drop(values: Tensor, share: float) -> Tensor:
        return values * (run.uniform(*values.shape) >= share) / (1 - share)

    def step(batch: Tensor, steps_done: int, share: float) -> Tensor:
        words, wanted = documents[rows[batch]], targets[rows[batch]]
        words = words.with_values(drop(words.values, DROPOUT))
        to_units, to_scores = words.times(deep).requires_grad_(), words.times(direct).requires_grad_()
        scores = torch.stack([drop((to_units + unit_bias).tanh(), UNIT_DROPOUT) @ top, to_scores]) + score_biases
        # A squared hinge for each category: its own examples score 1 or more, and the others 0 or less.
        loss = ((wanted - scores) * (2 * wanted - 1)).relu().square().sum() / len(batch)
        *gradients, of_units, of_scores = torch.autograd.grad(loss, [*parameters, to_units, to_scores])
        adam.step(gradients, TOP_RATE * share, steps_done)
        words.descend(deep, deep_squares, of_units, DEEP_RATE * share)
        words.descend(direct, direct_squares, of_scores, DIRECT_RATE * share)
        return loss.detach()

    run.stage(stage, len(rows), BATCH, round(EPOCHS * max(1, FULL_SIZE / max(len(rows), BATCH)) ** 0.5), step)
    learnt = torch.cat([deep, direct], 1), torch.cat([unit_bias, score_biases.sum((0, 1))])
    padding = 0, padded(units + categories) - units - categories
    weights, bias = (pad(tensor.detach(), padding).cpu().numpy() for tensor in learnt)
    return Scorer(emphasis * known, *quantize(weights), bias, top.detach().cpu().numpy())


def _information(documents: SparseMatrix, targets: Tensor) -> tuple[Tensor, Tensor]:
    """How far each word's spread over the categories is from that of all words, in nats, and whether it occurs."""
    counts = documents.with_values(documents.values.sign()).transposed_times(targets)
    usual = (counts.sum(0) + 1) / (counts.sum() + counts.shape[1])
    spread = counts + 3 * usual  # a word in few documents is taken for an ordinary one
    spread /= spread.sum(1, keepdim=True)
    return (spread * (spread / usual).log()).sum(1).clamp_min(LEAST_INFORMATION), counts.any(1)


def _first_layer(model: Model, emphasis: Array) -> Array:
    """The DBN's weights into its first hidden units, rescaled for input that has this emphasis in place of its own."""
    network, words = model.network, len(emphasis)
    columns = network.vocabulary.columns[:words]
    own_emphasis = (network.vocabulary.emphasis * model.lexicon.idf)[:words]
    scales = (columns >= 0) * network.scales[columns] * own_emphasis / emphasis
    return network.rows[columns, :UNITS] * scales[:, None]


def _calibrate(evidence: Array, right: Array) -> Array:
    """Logistic regression by Newton's method. Platt's softened targets keep a few lucky answers from meaning 100%."""
    wanted = np.where(right, 1 - 1 / (right.sum() + 2), 1 / ((~right).sum() + 2))
    features = np.column_stack([evidence, np.ones(len(evidence))])
    calibration, ridge = np.zeros(3), 0.1
    for _ in range(30):
        chance = confidence(evidence, calibration)
        curvature = (features.T * (chance * (1 - chance))) @ features + ridge * np.eye(3)
        calibration -= np.linalg.solve(curvature, features.T @ (chance - wanted) + ridge * calibration)
    return calibration.astype(np.float32)
