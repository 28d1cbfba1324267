"""Training and test documents, and the searches that test a method on them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbn.errors import TrainingError
from dbn.evaluation import measures
from dbn.kernels.compiled import Array
from dbn.quality.halves import halve_bags, long_enough
from dbn.recipe import MIN_DOCUMENTS
from dbn.text.bags import Bags

TEST_SHARE = 0.2
MAX_TEST = 2000
MAX_HALVED = 1000
MIN_QUERIES = 20
FEWEST_DOCUMENTS = round(MIN_DOCUMENTS / (1 - TEST_SHARE))
KS = (1, 3, 7, 15, 31, 63)
HALF_K = JUDGED_K = 10
UNLABELLED = -1

_EXAMPLES = 6
_EXAMPLE_NEIGHBOURS = 5


class Task(NamedTuple):
    """Find the `k` nearest of `documents` for each of `queries`. Both are rows of `Split.bags`."""

    queries: Array
    documents: Array
    k: int


class Judged(NamedTuple):
    """A query with the rows that people chose for it. It asks by its `bag`, or else by the document in row `own`."""

    own: int  # never an answer; -1 if there is none
    bag: bytes | None
    relevant: list[int]


class Split:
    """`bags` has the documents as they were given, then the halves of test documents, then judged texts.

    Copies count once and empty documents not at all, so no test document is also a training document. `tasks` has
    "examples", and "labels" and "halves" if there are enough documents for them, and "judged" if any is given.
    """

    def __init__(
        self,
        bags: Bags,
        labels: Sequence[str | None],
        halves: Sequence[tuple[bytes, bytes]] | None,
        seed: int,
        judged: Sequence[Judged] = (),
    ) -> None:
        """Without the packed bags of each text's `halves`, the test documents' own bags are halved."""
        rows = bags.distinct()
        rows = np.random.default_rng(seed).permutation(rows[np.diff(bags.terms.indptr)[rows] > 0])
        if len(rows) < FEWEST_DOCUMENTS:
            raise TrainingError(
                f"too few documents to evaluate: {len(rows)} distinct ones with words; it takes {FEWEST_DOCUMENTS}, "
                f"to train on {MIN_DOCUMENTS} and test on the rest"
            )
        self.test, self.training = np.split(rows, [min(MAX_TEST, int(TEST_SHARE * len(rows)))])
        self.tasks = {"examples": Task(self.test[:_EXAMPLES], self.training, _EXAMPLE_NEIGHBOURS)}

        self.label_names = [name for name, _ in Counter(filter(None, (labels[row] for row in rows))).most_common()]
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(self.label_names)}
        self.labels = np.array([numbers.get(label, UNLABELLED) for label in labels])
        queries, documents = (part[self.labels[part] != UNLABELLED] for part in (self.test, self.training))
        self.ks: list[int] = []
        shared = np.isin(self.labels[queries], self.labels[documents]).any()
        if len(self.label_names) > 1 and shared and min(len(queries), len(documents)) >= MIN_QUERIES:
            self.ks = [k for k in KS if k <= len(documents)]
            self.tasks["labels"] = Task(queries, documents, self.ks[-1])

        if halves:
            firsts, seconds = (Bags.from_blobs([halves[row][side] for row in self.test]) for side in (0, 1))
        else:
            firsts, seconds = halve_bags(bags.take(self.test), seed)
        halved = long_enough(firsts, seconds)[:MAX_HALVED]
        self.bags = Bags.from_blobs(bags.blobs() + firsts.take(halved).blobs() + seconds.take(halved).blobs())
        if len(halved) >= MIN_QUERIES:
            queries, others = np.split(np.arange(len(bags), len(self.bags)), 2)
            self.tasks["halves"] = Task(queries, np.append(others, self.training), HALF_K)

        self._judged, texts = judged, [each.bag for each in judged if each.bag is not None]
        if judged:
            added = iter(range(len(self.bags), len(self.bags) + len(texts)))
            queries = np.array([each.own if each.bag is None else next(added) for each in judged])
            self.bags = Bags.from_blobs(self.bags.blobs() + texts)
            self.tasks["judged"] = Task(queries, np.arange(len(bags)), JUDGED_K + 1)

    def labels_of(self, neighbours: Array) -> tuple[Array, Array]:
        """The labels of the queries of the "labels" task, and those of their neighbours."""
        task = self.tasks["labels"]
        return self.labels[task.queries], measures.of_neighbours(self.labels[task.documents], neighbours)

    def outcomes(self, answers: dict[str, Array]) -> dict[str, Array]:
        """From a method's neighbours for each task, every query's score by each measure: "half@10", "label@7"..."""
        outcomes = {}
        if "judged" in answers:
            pairs = zip(self._judged, answers["judged"], strict=True)
            gains = [measures.ndcg(found[found != each.own], each.relevant, JUDGED_K) for each, found in pairs]
            outcomes[f"ndcg@{JUDGED_K}"] = np.array(gains)
        if "halves" in answers:
            outcomes[f"half@{HALF_K}"] = measures.found_other_half(answers["halves"])
        if "labels" in answers:
            shares = measures.label_shares(*self.labels_of(answers["labels"]), self.ks)
            outcomes |= {f"label@{k}": column for k, column in zip(self.ks, shares.T, strict=True)}
        return outcomes

    def chance(self) -> dict[str, float]:
        """What neighbours that are picked at random would score."""
        chance = {}
        if task := self.tasks.get("judged"):
            sizes = [len(each.relevant) for each in self._judged]
            chance[f"ndcg@{JUDGED_K}"] = measures.chance_ndcg(sizes, len(task.documents), JUDGED_K)
        if task := self.tasks.get("halves"):
            chance[f"half@{HALF_K}"] = task.k / len(task.documents)
        if task := self.tasks.get("labels"):
            share = measures.chance_share(self.labels[task.queries], self.labels[task.documents])
            chance |= {f"label@{k}": share for k in self.ks}
        return chance
