"""Answers about topics, for the command line and the HTTP service alike."""

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.model import Codes, Model
from dbn.model.topics import Topics
from dbn.text.analyzer import terms_of
from indexer.search.searcher import Searcher
from indexer.store import codes
from indexer.store.records import decode_info
from nearkin.schema.classification import Distribution, Share, Subject, TopicList, TopicSummary, Typical
from nearkin.schema.errors import BadInput

_TYPICAL_DOCUMENTS = 3
_ROWS_AT_ONCE = 50_000


def list_topics(searcher: Searcher) -> TopicList:
    """Reads the codes of every document."""
    snapshot = searcher.snapshot
    model, topics = _topics_of(snapshot.model)
    rows = np.flatnonzero(snapshot.alive)
    rows = rows[np.argsort(snapshot.rows.ties[rows])]  # the same order in every process
    parts = [topics.nearest(snapshot.codes(part)) for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)]
    main, typicality = map(np.concatenate, zip(*parts, strict=True))
    summaries = []
    for topic, words in enumerate(topics.words):
        own = main == topic
        summaries.append(TopicSummary(topic, int(own.sum()), words, _typical(searcher, rows[own], typicality[own])))
    return TopicList(model.name, summaries)


def distribution(searcher: Searcher, subject: Subject) -> Distribution:
    snapshot = searcher.snapshot
    if subject.text is not None:
        return distribution_of_text(snapshot.model, subject.text)
    model, topics = _topics_of(snapshot.model)
    row = snapshot.row(str(subject.id))
    return Distribution(model.name, _shares(topics, snapshot.codes([row])))


def distribution_of_text(model: Model | None, text: str) -> Distribution:
    """It needs no index."""
    model, topics = _topics_of(model)
    return Distribution(model.name, _shares(topics, codes.of_terms(model, model.lexicon.weigh(terms_of([text])))))


def _topics_of(model: Model | None) -> tuple[Model, Topics]:
    if not model or not model.topics:
        raise BadInput("there are no topics yet: run `nearkin train`")
    return model, model.topics


def _shares(topics: Topics, document: Codes) -> list[Share]:
    (shares,) = topics.distribution(document)
    order = np.argsort(-shares, kind="stable").tolist() if document.known[0] else []
    return [Share(topic, round(float(shares[topic]), 4), topics.name(topic)) for topic in order]


def _typical(searcher: Searcher, rows: Array, typicality: Array) -> list[Typical]:
    """Copies are equally typical, so one document stands for each figure."""
    best = rows[np.unique(-typicality.round(5), return_index=True)[1][:_TYPICAL_DOCUMENTS]]
    return [
        Typical(searcher.snapshot.ids[row].decode(), decode_info(searcher.snapshot.infos[row]).title) for row in best
    ]
