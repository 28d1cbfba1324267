"""Learning what stems mean: from the collection alone, and from a teacher as far as it proves good on it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dbn.errors import TeacherError
from dbn.kernels.compiled import Array
from dbn.model.fusion import Fusion
from dbn.model.lexicon import MIN_FREQUENCY
from dbn.model.meaning import DIMENSIONS, Meaning
from dbn.model.network import quantize
from dbn.model.ranking import Ranking, trust_in_size
from dbn.model.stemmed import Stemmed
from dbn.text.analyzer import analyze
from dbn.text.bags import Bags
from dbn.training.lessons import Embeddings, Lessons, take_lessons
from dbn.training.neighbours import latent_axes
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix
from dbn.training.student import distil
from dbn.training.teacher import Download, Teacher

MAX_OWN_KEYS = 40_000
MAX_TERMS = 512  # of a training document
WHITENING = 0.2  # at a half, every direction would count alike

# How well the teacher does beside shared terms. An encoder with random weights reaches about the first.
_UNTRAINED_TO_TRUSTED = (0.55, 1.15)


def learn_meaning(
    run: Run, ranking: Ranking, bags: Bags, download: Download | None, embeddings: Embeddings | None
) -> tuple[Ranking, dict[str, Any] | None]:
    """The whole ranking, and what became of the teacher."""
    bags = bags.take(bags.distinct())
    stemmed = ranking.weigh(bags)
    distinct, frequencies = np.unique(stemmed.keys, return_counts=True)
    common = min(MAX_OWN_KEYS, int((frequencies >= MIN_FREQUENCY).sum()))
    keys = distinct[np.argsort(-frequencies, kind="stable")[:common]]
    run.report("finding meanings", 0, 1)
    documents = _rows(run, stemmed, keys)
    table, trust = latent_axes(run, documents, DIMENSIONS)[:, 1 : DIMENSIONS + 1], 0.0
    taught: dict[str, Any] | None = None
    if download:
        try:
            lessons = take_lessons(run, Teacher(download.folder(run), run), ranking, bags, embeddings or Embeddings())
        except TeacherError as error:
            taught = {"name": download.name, "error": str(error)}
        else:
            trust = _trust(run, ranking, lessons)
            taught = {"name": download.name, "documents": len(lessons.documents), "trust": round(trust, 2)}
            keys, priors = _priors(ranking, keys, lessons)
            documents, table = _rows(run, stemmed, keys), pad(table, (0, 0, 0, len(keys) - common))
            student = distil(run, documents[: len(lessons.documents)], lessons.documents, priors, common)
            share = min(1.0, 2 * trust)
            table = torch.cat([_sized(documents, student, share), _sized(documents, table, 1 - share)], dim=1)
    meaning = Meaning(keys, *quantize(_reduced(run, documents, table).cpu().numpy()))
    own = trust_in_size(len(bags))
    return replace(ranking, meaning=meaning, fusion=Fusion.trusting(own, max(own, min(1.0, 2 * trust)), trust)), taught


def _rows(run: Run, stemmed: Stemmed, keys: Array) -> SparseMatrix:
    """Of unit length, with a column for each key."""
    order = keys.argsort()
    columns = order.take(keys[order].searchsorted(stemmed.keys), mode="clip").astype(np.int32)
    known = keys[columns] == stemmed.keys
    indptr = np.append(0, known.cumsum())[stemmed.indptr]
    rows = SparseMatrix.from_compressed(indptr, columns[known], stemmed.values()[known], len(keys), MAX_TERMS)
    return rows.to(run.device).with_length(1)


def _priors(ranking: Ranking, own: Array, lessons: Lessons) -> tuple[Array, Tensor]:
    """The keys with those of general words added, and for each the teacher's vector of its commonest word."""
    stemmed = ranking.weigh(analyze(lessons.words))
    words = np.repeat(np.arange(len(lessons.words)), np.diff(stemmed.indptr))
    wanted = ~stemmed.spelt | np.isin(stemmed.keys, own)
    found, first = np.unique(stemmed.keys[wanted], return_index=True)
    keys = np.append(own, np.setdiff1d(found, own))
    places = found.searchsorted(keys).clip(max=len(found) - 1)
    rows = np.where(found[places] == keys, words[wanted][first][places], len(lessons.words))
    return keys, pad(lessons.of_words, (0, 0, 0, 1))[torch.from_numpy(rows).to(lessons.of_words.device)]


def _trust(run: Run, ranking: Ranking, lessons: Lessons) -> float:
    """From 0 to 1, by how well the teacher finds one half of a document from a few words of the other."""
    firsts, seconds = map(ranking.weigh, lessons.halves)
    keys = np.union1d(firsts.keys, seconds.keys)
    if len(firsts.indptr) < 3 or not len(keys):
        return 0.0
    by_terms = _found(_rows(run, firsts, keys).times(_rows(run, seconds, keys).dense().T))
    by_teacher = _found(lessons.of_halves[0] @ lessons.of_halves[1].T)
    return float(np.interp(by_teacher / max(by_terms, 0.05), _UNTRAINED_TO_TRUSTED, (0, 1)))


def _found(scores: Tensor) -> float:
    """The mean reciprocal rank of the diagonal."""
    return float((1 / (scores >= scores.diagonal()[:, None]).sum(1)).mean())


def _sized(documents: SparseMatrix, table: Tensor, share: float) -> Tensor:
    """So that it has this share of a typical cosine."""
    return table * share**0.5 / documents.times(table).norm(dim=1).mean().clamp_min(1e-9)


def _reduced(run: Run, documents: SparseMatrix, table: Tensor) -> Tensor:
    """To the directions in which documents differ most, turned at random so that each dimension has an equal part."""
    points = normalize(documents.times(table))
    mean = normalize(points.mean(0, keepdim=True))
    points, table = (each - each @ mean.T @ mean for each in (points, table))
    variances, axes = (each.flip(-1)[..., :DIMENSIONS] for each in torch.linalg.eigh(points.T @ points))
    axes = axes * variances.clamp_min(1e-3 * variances[0] + 1e-9) ** -WHITENING
    return table @ (axes @ torch.linalg.qr(run.normal(DIMENSIONS, DIMENSIONS)).Q[: axes.shape[1]])
