"""What people picked, as pairs to train on, to fit the fusion with, and to judge by. A pair always has the same use."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.model import Model
from dbn.quality import gate
from dbn.quality.gate import Picked
from dbn.recipe import Progress
from dbn.text.bags import Bags
from indexer.search.standalone import search
from indexer.store.records import Record, decode_picks
from indexer.store.store import Store

MAX_PARTNERS = 4000
MAX_QUERIES, MAX_DOCUMENTS = 400, 3000

_FITTING, _JUDGING, _USES = 0, 1, 5  # the other three fifths train
# Which of a fusion's weights to try at another size.
_TRIALS = [
    (names, by)
    for names in (("terms_meaning", "meaning"), ("terms_codes", "codes"), ("named", "names"))
    for by in (3, 0.3)
]


class Picks(NamedTuple):
    training: Array  # pairs of bags' digests
    fitting: Picked | None
    judging: Picked | None

    @classmethod
    def among(cls, records: Sequence[Record], bags: Bags) -> Self:
        """`bags` are those of the records."""
        rows = {record.id: row for row, record in enumerate(records)}
        ends = {row: decode_picks(record.picks) for row, record in enumerate(records) if record.picks}
        pairs = [
            (row, other, zlib.crc32(b"\0".join(sorted((records[row].id, id)))) % _USES)
            for row, (picked, _) in ends.items()
            for id in picked
            if (other := rows.get(id, -1)) in ends and records[row].id in ends[other][1]
        ]
        table = np.array(pairs, np.int64).reshape(-1, 3)
        found, uses = table[:, :2], table[:, 2]
        fitting, judging = (_questions(bags, found[uses == use]) for use in (_FITTING, _JUDGING))
        return cls(bags.digests[found[uses > _JUDGING]], fitting, judging)


def partners(store: Store, records: Sequence[Record]) -> list[Record]:
    """Some records with picks, and those that they picked: a sample of a large collection seldom has both."""
    ids: dict[bytes, None] = {}
    for record in records:
        if record.picks and len(ids) < MAX_PARTNERS:
            ids |= dict.fromkeys([record.id, *decode_picks(record.picks)[0]])
    return store.get(ids)


def fit_fusion(model: Model, picked: Picked, progress: Progress) -> Model:
    """A weight changes only where that is surely better."""
    best = gate.found_picks(model, picked, ranked)
    for done, (names, by) in enumerate(_TRIALS):
        progress("fitting the ranking to picks", done, len(_TRIALS))
        ranking = replace(model.ranking, fusion=model.ranking.fusion.scaled(names, by))
        trial = Model(model.lexicon, model.network, model.info, ranking=ranking)
        found = gate.found_picks(trial, picked, ranked)
        if gate.surely_below(best - found, 0):
            model, best = trial, found
    return model


def ranked(model: Model, queries: Bags, documents: Bags, k: int) -> Array:
    return search(model, queries, documents, k, ["ranked"], collapse=False)["ranked"]


def _questions(bags: Bags, pairs: Array) -> Picked | None:
    askers = np.unique(pairs[:, 0])[:MAX_QUERIES]
    if len(askers) < gate.FEWEST_TO_COMPARE:
        return None
    pairs = pairs[pairs[:, 0] <= askers[-1]]
    rows = np.union1d(pairs, np.arange(min(len(bags), MAX_DOCUMENTS)))
    return Picked(bags.take(rows), rows.searchsorted(pairs))
