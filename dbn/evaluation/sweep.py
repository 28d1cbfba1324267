"""Where a larger code stops paying, from small quick models and without labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbn.errors import TrainingError
from dbn.evaluation import measures
from dbn.model.model import Model
from dbn.quality.halves import MIN_TERMS, halve_bags, long_enough
from dbn.recipe import Progress, Recipe
from dbn.text.bags import Bags

# A model has both codes, so each one tries a size of each.
SIZES = ((2, 8), (4, 16), (6, 32), (10, 64), (16, 128), (32, 256))
MAX_TRAINING = 2000
MAX_HELD_OUT = 1000
MIN_HELD_OUT = 100
# So wide a net asks for the right topic. A narrow one would ask for the very document, and reward any size.
NEIGHBOURHOOD = 0.05
MIN_SCORE = 3 * NEIGHBOURHOOD
SATURATED = 0.9


class Point(NamedTuple):
    """The share of held-out halves that have their other half in their neighbourhood, by each code."""

    dimensions: int
    vector_score: float
    bits: int
    bits_score: float


def sweep(bags: Bags, device: str, seed: int, progress: Progress) -> list[Point]:
    """Raises TrainingError if there is too little text, and ModuleNotFoundError without torch."""
    rows = np.random.default_rng(seed).permutation(bags.distinct())
    held = min(MAX_HELD_OUT, len(rows) // 3)
    firsts, seconds = halve_bags(bags.take(rows[:held]), seed)
    usable = long_enough(firsts, seconds)
    if len(usable) < MIN_HELD_OUT:
        raise TrainingError(f"it takes {3 * MIN_HELD_OUT} distinct documents of well over {2 * MIN_TERMS} words")
    firsts, seconds, points = firsts.take(usable), seconds.take(usable), []
    progress("trying code sizes", 0, len(SIZES))
    for model in quick_models(bags.take(rows[held : held + MAX_TRAINING]), device, seed):
        points.append(_score(model, firsts, seconds))
        progress("trying code sizes", len(points), len(SIZES))
    return points


def quick_models(bags: Bags, device: str, seed: int) -> Iterator[Model]:
    from dbn.training import train

    quick = Recipe(vocabulary=5000, layers=(128, 128), pretrain_epochs=1, seed=seed)
    return (train(bags, replace(quick, dimensions=size, bits=bits), device=device) for size, bits in SIZES)


def saturation(sizes: Sequence[int], scores: Sequence[float]) -> int:
    """The smallest size that has nearly all of the best size's lead over chance."""
    enough = min(max(scores), NEIGHBOURHOOD + SATURATED * (max(scores) - NEIGHBOURHOOD))
    return next(size for size, score in zip(sizes, scores, strict=True) if score >= enough)


def _score(model: Model, firsts: Bags, seconds: Bags) -> Point:
    queries, documents = (model.encode_bags(half) for half in (firsts, seconds))
    k = round(NEIGHBOURHOOD * len(firsts))
    by_vector, by_bits = (
        round(float(measures.found_other_half(measures.nearest(one, other, k)).mean()), 3)
        for one, other in ((queries.vectors, documents.vectors), (queries.signs(), documents.signs()))
    )
    return Point(model.dimensions, by_vector, model.bits, by_bits)
