"""Finds topics: clusters the codes, joins the clusters that use the same words, and picks the words of each."""

import warnings

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2

from dbn.errors import TrainingError
from dbn.kernels.compiled import Array
from dbn.model.lexicon import Lexicon, Weighted
from dbn.model.model import Model
from dbn.model.topics import Topics, places
from dbn.text.bags import Bags

DEFAULT_COUNT = 20
MAX_COUNT = 200
DOCUMENTS_PER_TOPIC = 40  # a small collection gets fewer topics by default
SAMPLE_SIZE = 20_000
TOPIC_WORDS = 20

STARTS, ROUNDS = 4, 12  # of k-means
ALIKE = 0.5  # the cosine between two clusters' word scores from which they are one subject
MAX_SPARE_CLUSTERS = 10
RARITY_POWER = 1.25
CANDIDATE_WORDS = 60
COMPANY_LIFT = 3  # two words keep company if they meet this many times as often as by chance
ECHO_OVERLAP = 0.7  # of two words' documents, the share that have both


def fit_topics(model: Model, bags: Bags, count: int | None = None, seed: int = 0) -> Topics:
    """There are fewer than `count` only if the documents have fewer distinct codes. Raises TrainingError."""
    if count is not None and not 2 <= count <= MAX_COUNT:
        raise TrainingError(f"the number of topics must be from 2 to {MAX_COUNT}, not {count}")
    chance = np.random.default_rng(seed)
    distinct = bags.distinct()
    weighted = model.lexicon.weigh(bags.take(chance.permutation(distinct)[:SAMPLE_SIZE]).terms)
    codes = model.encode(weighted)
    points = places(codes)[codes.known]
    if not len(points):
        raise TrainingError(f"there are no topics to find: none of the {len(bags)} documents has a word of the model")
    uses = _uses(model.lexicon, weighted)[codes.known]
    count = count or min(DEFAULT_COUNT, max(2, len(points) // DOCUMENTS_PER_TOPIC))

    seeds = min(count, len(np.unique(points.round(4), axis=0)))
    trials = [_cluster(points, seeds, chance) for _ in range(STARTS)]
    centres, clusters, closeness = max(trials, key=lambda trial: trial[2])
    # k-means cuts a large subject into parts that a reader could not tell apart. They become one topic, and the
    # place that this frees goes to a new cluster.
    for spare in range(MAX_SPARE_CLUSTERS + 1):
        if spare and (odds := (1 - (centres @ points.T).max(0)).astype(float).clip(0)).max() > 1e-5:
            added = points[chance.choice(len(points), p=odds / odds.sum())]
            centres, clusters, closeness = _cluster(points, np.vstack([centres, added]), chance)
        groups, likeness = _join(_tellingness(uses, clusters), count)
        if likeness < ALIKE:
            break
    groups.sort(key=lambda group: -np.isin(clusters, group).sum())
    order, lengths = np.concatenate(groups), [len(group) for group in groups]
    topic_of = np.repeat(np.arange(len(groups)), lengths)[order.argsort()]
    by_word = uses.tocsc()
    chosen = [_choose_words(scores, by_word) for scores in _tellingness(uses, topic_of[clusters])]
    return Topics(
        centres[order],
        np.cumsum([0, *lengths[:-1]], dtype=np.int64),
        max(1 - closeness, 0.01),  # the mean distance from a document to its centre
        [[model.lexicon.words[position] for position in positions] for positions in chosen],
    )


def _uses(lexicon: Lexicon, weighted: Weighted) -> sparse.csr_array:
    """Which document has which word. Numbers and single Latin letters name no topic, and are left out."""
    fit = [any(map(str.isalpha, word)) and not (len(word) == 1 and word.isascii()) for word in lexicon.words]
    present = np.array([*fit, False], np.float32)[weighted.positions]
    shape = len(weighted.indptr) - 1, len(lexicon)
    uses = sparse.csr_array((present, weighted.positions.clip(0), weighted.indptr.copy()), shape)
    uses.eliminate_zeros()
    return uses


def _membership(clusters: Array) -> sparse.csc_array:
    return sparse.csc_array((np.ones(len(clusters), np.float32), clusters, np.arange(len(clusters) + 1)))


def _unit(rows: Array) -> Array:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def _cluster(points: Array, start: Array | int, chance: np.random.Generator) -> tuple[Array, Array, float]:
    """k-means from these centres, or from so many: unit centres, each point's one, and their mean cosine."""
    with warnings.catch_warnings(action="ignore"):  # of an empty cluster, which goes
        found = kmeans2(points, start, ROUNDS, minit="++" if isinstance(start, int) else "matrix", rng=chance)[1]
    clusters = np.unique(found, return_inverse=True)[1]
    centres = _unit(_membership(clusters) @ points)
    return centres, clusters, float((points * centres[clusters]).sum(1).mean())


def _tellingness(uses: sparse.csr_array, clusters: Array) -> Array:
    """For each cluster and word, a score that grows with how common the word is inside and how rare outside."""
    sizes = np.bincount(clusters).astype(np.float32)
    inside = (_membership(clusters).tocsr() @ uses).toarray() / sizes[:, None]
    # Other clusters count alike whatever their size, or the words of a dominant subject would seem ordinary.
    outside = (inside.sum(0) - inside).clip(0) / max(len(sizes) - 1, 1) + 1 / len(clusters)
    return inside * np.log((inside / outside).clip(1)) ** RARITY_POWER


def _join(scores: Array, count: int) -> tuple[list[list[int]], float]:
    """At most `count` groups of clusters with like words, and how alike the two closest groups still are."""
    groups = [[cluster] for cluster in range(len(scores))]
    scores = _unit(scores[:, (scores > scores.max(axis=1, keepdims=True) / 20).any(axis=0)] ** 0.5)
    while True:
        profiles = _unit(np.array([scores[group].sum(0) for group in groups]))
        likeness = profiles @ profiles.T - 2 * np.eye(len(groups))
        if len(groups) <= count:
            return groups, float(likeness.max())
        kept, gone = sorted(divmod(int(likeness.argmax()), len(groups)))
        groups[kept] += groups.pop(gone)


def _choose_words(scores: Array, uses: sparse.csc_array) -> list[int]:
    """The most telling words, favouring those that occur with the others, so that the list reads as one subject.

    Of words that nearly always come together, as those of a signature do, one stands for all.
    """
    words = np.argsort(-scores, kind="stable")[:CANDIDATE_WORDS]
    words = words[scores[words] > 0]
    together = (uses[:, words].T @ uses[:, words]).toarray()
    alone = together.diagonal()
    echoes = np.tril(together > ECHO_OVERLAP * (np.add.outer(alone, alone) - together), -1).any(axis=1)
    company = (together * uses.shape[0] > COMPANY_LIFT * np.outer(alone, alone)) @ (scores[words] * ~echoes)
    return words[np.lexsort((-scores[words], -scores[words] * company, echoes))[:TOPIC_WORDS]].tolist()
