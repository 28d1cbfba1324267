"""Whether a candidate model may replace the live one. It needs no labels.

The yardstick comes from the sample alone, so it favours neither model: link each document to the few that share most
terms with it, and call two documents kin as far as one or two links join them. A code's *agreement* is the kinship of
the neighbours that it picks, from 0 for neighbours picked at random to 1 for the yardstick's own.

The whole ranking is judged by how high it puts a document's other half, asked with one half or with a few words of it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, kernel
from dbn.model.model import Codes, Model
from dbn.quality.halves import halve_bags, long_enough, openings
from dbn.text.bags import Bags

MAX_DOCUMENTS = 2000
MIN_DOCUMENTS = 20  # fewer show nothing either way
TOLERANCE = 0.04  # the share of the live model's agreement that a candidate may lose
MIN_AGREEMENT = 0.05
FEWEST_TO_COMPARE = 50  # below this, the standard error itself is too unsure

_STANDARD_ERRORS = 2
_MIN_SPREAD = 1e-4
_LINKS = 5
_NEIGHBOUR_SHARE = 0.02
_MAX_HALVED, _PLACES = 1000, 10
_NAMES = {
    "vector": "vector neighbours",
    "bits": "bits neighbours",
    "ranked": "answers to documents",
    "ranked_short": "answers to short texts",
    "picked": "answers, by what people picked,",
}

# From a model, queries, documents and k, to the rows that each query is answered with.
Search = Callable[[Model, Bags, Bags, int], Array]


class Picked(NamedTuple):
    """Documents, and pairs of their rows: people who had the first picked the second."""

    bags: Bags
    pairs: Array


class Verdict(NamedTuple):
    accepted: bool
    reason: str
    figures: dict[str, float]


def judge(
    candidate: Model, live: Model | None, bags: Bags, search: Search | None = None, picked: Picked | None = None
) -> Verdict:
    """Refuse a candidate whose codes are broken, or whose codes or ranking are surely worse than the live model's.

    It sees only what `bags` show: a topic that they lack can be forgotten unnoticed. Without `search` it sees only
    the codes.
    """
    bags = bags.take(bags.distinct()[:MAX_DOCUMENTS])
    figures = {"documents": float(len(bags))}
    if len(bags) < MIN_DOCUMENTS:
        return Verdict(True, f"{len(bags)} documents are too few to judge by", figures)
    codes = candidate.encode_bags(bags)
    figures["known"] = round(float(codes.known.mean()), 4)
    if fault := find_fault(codes):
        return Verdict(False, f"the candidate's {fault}", figures)
    yardstick = _yardstick(bags)
    if yardstick is None:
        return Verdict(True, "too few documents share words to judge by", figures)

    questions, seconds = _questions(bags) if search else ({}, bags)

    def measure(model: Model) -> dict[str, Array]:
        found = {name: _places(search(model, each, seconds, _PLACES)) for name, each in questions.items() if search}
        if picked and search:
            found["picked"] = found_picks(model, picked, search)
        return _agreements(model.encode_bags(bags), yardstick) | found

    ours, theirs = measure(candidate), measure(live) if live else {}
    for prefix, agreements in (("", ours), ("live_", theirs)):
        figures |= {f"{prefix}{code}": round(float(each.mean()), 4) for code, each in agreements.items()}
    for code, each in ours.items():
        if live and surely_below(each - theirs[code], -TOLERANCE * abs(theirs[code].mean())):
            scores = f"{each.mean():.3f} against {theirs[code].mean():.3f}"
            return Verdict(False, f"the candidate's {_NAMES[code]} are worse than the live model's: {scores}", figures)
    if not live and all(surely_below(each, MIN_AGREEMENT) for each in (ours["vector"], ours["bits"])):
        return Verdict(False, "the candidate's neighbours are close to random", figures)
    return Verdict(True, "no worse than the live model" if live else "no live model, and the codes are sound", figures)


def found_picks(model: Model, picked: Picked, search: Search) -> Array:
    """For each document that has picks, the discounted gain of those among its answers, over how many they are."""
    askers, queries, counts = np.unique(picked.pairs[:, 0], return_inverse=True, return_counts=True)
    answers = search(model, picked.bags.take(askers), picked.bags, _PLACES + 1)
    gains = 1 / np.log2(1 + (answers != askers[:, None]).cumsum(axis=1).clip(1))
    return np.bincount(queries, ((answers[queries] == picked.pairs[:, 1:]) * gains[queries]).sum(axis=1)) / counts


def find_fault(codes: Codes) -> str | None:
    """What makes the codes of some distinct documents useless, if anything does."""
    vectors, bits = codes.vectors[codes.known], codes.bits[codes.known]
    if not np.isfinite(vectors).all():
        return "vectors are not finite"
    if len(vectors) < MIN_DOCUMENTS:
        return None
    if vectors.var(axis=0).sum() < _MIN_SPREAD:
        return "vectors have collapsed to one point"
    if (bits == bits[0]).all():
        return "bits have collapsed to one code"
    return None


def _questions(bags: Bags) -> tuple[dict[str, Bags], Bags]:
    """Each kind of query, and the other halves, row by row."""
    firsts, seconds = halve_bags(bags, 0)
    rows = long_enough(firsts, seconds)[:_MAX_HALVED]
    if len(rows) < FEWEST_TO_COMPARE:
        return {}, seconds
    firsts, seconds = firsts.take(rows), seconds.take(rows)
    return {"ranked": firsts, "ranked_short": openings(firsts)}, seconds


def _places(answers: Array) -> Array:
    """For each query, one over the place of its other half, or 0."""
    return (answers == np.arange(len(answers))[:, None]) @ (1 / np.arange(1, answers.shape[1] + 1))


def surely_below(samples: Array, bound: float) -> bool:
    return bool(samples.mean() + _STANDARD_ERRORS * samples.std() / np.sqrt(len(samples)) < bound)


def _neighbour_count(documents: int) -> int:
    return max(5, round(_NEIGHBOUR_SHARE * documents))


def _yardstick(bags: Bags) -> Array | None:
    """The kinship of all pairs, scaled so that a random pair scores 0 and the nearest pairs 1 on average."""
    count = len(bags)
    cosines = _term_cosines(bags)
    links = np.zeros_like(cosines)
    nearest = np.argpartition(cosines, -_LINKS)[:, -_LINKS:]
    np.put_along_axis(links, nearest, np.take_along_axis(cosines, nearest, axis=1) > 0, axis=1)
    if links.any(axis=1).sum() < FEWEST_TO_COMPARE:
        return None
    links = links + links.T
    damping = links.sum(axis=1).clip(1) ** -0.5  # or a document that many link to would be everyone's kin
    links *= np.outer(damping, damping)
    kinship = np.sqrt(links + links @ links)
    np.fill_diagonal(kinship, 0)
    kinship -= kinship.sum(axis=1, keepdims=True) / (count - 1)
    best = _neighbour_count(count)
    return kinship / np.partition(kinship, -best)[:, -best:].mean()


def _term_cosines(bags: Bags) -> Array:
    """By TF-IDF over the words that some documents share and most lack; zero on the diagonal."""
    indptr, hashes, counts = bags.terms[:3]
    _, words, frequencies = np.unique(hashes, return_inverse=True, return_counts=True)
    entries = np.argsort(words, kind="stable")
    entries = entries[((frequencies > 1) & (frequencies <= len(bags) / 2))[words[entries]]]
    rows, words = np.repeat(np.arange(len(bags)), np.diff(indptr))[entries], words[entries]
    weights = (1 + np.log(counts[entries])) * np.log(len(bags) / frequencies[words])
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    upper = _add_shared_words(words, rows, weights, len(bags))
    np.fill_diagonal(upper, 0)  # two spellings of a word in one document
    return upper + upper.T


@kernel
def _add_shared_words(words: Array, rows: Array, weights: Array, documents: int) -> Array:
    """The entries are in order of word, and every row is below `documents`. A word costs its documents squared."""
    sums = np.zeros((documents, documents), np.float32)
    for first in range(len(words)):
        second = first + 1
        while second < len(words) and words[second] == words[first]:
            sums[rows[first], rows[second]] += weights[first] * weights[second]
            second += 1
    return sums


def _agreements(codes: Codes, yardstick: Array) -> dict[str, Array]:
    """For each code, every document's agreement. A document that the model cannot read scores as chance does."""
    nearest = _neighbour_count(len(yardstick))
    agreements = {}
    for code, points in (("vector", codes.vectors), ("bits", codes.signs())):
        scores = points @ points.T
        scores[:, ~codes.known] = -np.inf
        np.fill_diagonal(scores, -np.inf)
        neighbours = np.argpartition(scores, -nearest)[:, -nearest:]
        agreements[code] = np.take_along_axis(yardstick, neighbours, axis=1).mean(axis=1) * codes.known
    return agreements
