"""The costly part of adding records, and how a row that a snapshot has already is spared it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array
from dbn.kernels.table import ABSENT
from dbn.model.classifier import Classifier
from dbn.model.lexicon import Weighted
from dbn.model.model import Model
from dbn.model.ranking import Ranking
from dbn.text.bags import Bags, hash_words
from indexer.index.meta import MetaBatch
from indexer.index.rows import Rows, make_rows, taken
from indexer.index.snapshot import Snapshot
from indexer.store import codes
from indexer.store.records import Info, Record, decode_info

# A category and the confidence in it. A document with no label and no known word has neither.
Guess = tuple[str | None, float | None]


class Prepared(NamedTuple):
    rows: Rows
    meta: MetaBatch
    rare_words: list[str]
    guesses: list[Guess]  # empty without a classifier
    fingerprints: Array


def from_bags(model: Model | None, ranking: Ranking, records: Sequence[Record], bags: Bags) -> Prepared:
    classifier, stemmed = model and model.classifier, ranking.weigh(bags)
    found = codes.of_records(model, records, bags) if model else None
    rows = make_rows(ranking, stemmed, found, hash_words([record.id.decode() for record in records]))
    infos = [decode_info(record.info) for record in records]
    guesses = predicted(classifier, ranking.lexicon.weigh(bags.terms)) if classifier else []
    guesses = [(info.label, 1.0) if info.label else guess for info, guess in zip(infos, guesses, strict=False)]
    return Prepared(rows, meta_of(infos), stemmed.unknown, guesses, _fingerprints(records))


def from_rows(snapshot: Snapshot, rows: Array, records: Sequence[Record]) -> Prepared:
    """For an index with the snapshot's model and vocabulary. The records' bags are not read."""
    guesses = list(zip(snapshot.categories.of(rows), snapshot.confidences.of(rows), strict=True))
    meta = meta_of(decode_info(record.info) for record in records)
    return Prepared(taken(snapshot.rows, rows), meta, [], guesses, snapshot.fingerprints[rows])


def reusable_rows(snapshot: Snapshot, records: Sequence[Record]) -> Array:
    """For each record, a row that was prepared from the same id, bag and label, or `ABSENT`."""
    rows = snapshot.ids.likely_rows([record.id for record in records])
    known = np.flatnonzero((rows != ABSENT) & (rows < len(snapshot.alive)))
    same = known[snapshot.fingerprints[rows[known]] == _fingerprints([records[at] for at in known.tolist()])]
    if snapshot.model and snapshot.model.classifier:
        labels = ((decode_info(records[at].info).label, decode_info(snapshot.infos[rows[at]]).label) for at in same)
        same = same[np.array([new == old for new, old in labels], np.bool_)]
    reusable = np.full(len(rows), ABSENT)
    reusable[same] = rows[same]
    return reusable


def records_at(snapshot: Snapshot, rows: Array) -> list[Record]:
    """As much of them as an index keeps."""
    ids, infos, picks = snapshot.ids, snapshot.infos, snapshot.picks.stored
    return [
        Record(bytes(ids[row]), b"", b"", bytes(infos[row]), b"", b"", picks.get(row, b"")) for row in rows.tolist()
    ]


def meta_of(infos: Iterable[Info]) -> MetaBatch:
    return MetaBatch([(i.meta or {}) if i.label is None else {"label": i.label} | (i.meta or {}) for i in infos])


def predicted(classifier: Classifier, weighted: Weighted) -> list[Guess]:
    """Confidence is rounded, so that a condition on it agrees with the figure that is shown."""
    numbers, confidences = classifier.predict(weighted)
    pairs = zip(numbers.tolist(), confidences.astype(float).round(3).tolist(), strict=True)
    return [(classifier.labels[number], confidence) if number >= 0 else (None, None) for number, confidence in pairs]


def _fingerprints(records: Sequence[Record]) -> Array:
    """64-bit hashes with this process's secret key. The digest alone would miss which terms are the title's."""
    return np.array([hash((record.id, record.digest, record.bag)) for record in records], np.int64)
