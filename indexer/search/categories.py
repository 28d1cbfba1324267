"""Answers about categories, for the command line and the HTTP service alike."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import groupby

from dbn.model.classifier import Classifier
from dbn.model.model import Model
from dbn.text.analyzer import terms_of
from dbn.text.bags import Bags
from indexer.index.prepared import predicted
from indexer.search.searcher import Searcher
from indexer.store.codes import bags_of
from nearkin.schema.classification import Categories, Category, CategoryQuery, Prediction
from nearkin.schema.errors import BadInput, Unavailable

_REASONS = 8


def classifier_of(model: Model | None) -> tuple[str, Classifier]:
    """With the model's name. Raises `BadInput`, which says how to get one."""
    if not model or not model.classifier:
        raise BadInput(
            "there is no classifier: give a `label` to 3 or more documents of each of 2 or more categories, "
            "then run `nearkin train`"
        )
    return model.name, model.classifier


def classify(searcher: Searcher, queries: Sequence[CategoryQuery]) -> Iterator[Prediction]:
    """Texts that follow one another are classified together."""
    for (by_id, why), alike in groupby(queries, lambda query: (query.text is None, query.why)):
        if by_id:
            yield from (_classify_document(searcher, query) for query in alike)
        else:
            yield from classify_texts(searcher.snapshot.model, [query.text or "" for query in alike], why)


def _classify_document(searcher: Searcher, query: CategoryQuery) -> Prediction:
    name, classifier = classifier_of(searcher.snapshot.model)
    document = searcher.document(str(query.id))
    prediction = Prediction(name, document.category, document.confidence or 0.0)
    if query.why:
        with contextlib.suppress(Unavailable):  # words are in Redis alone
            bags = bags_of(searcher.store.get([document.id.encode()]))
            prediction.why = _reasons(classifier, bags, document.category)
    return prediction


def classify_texts(model: Model | None, texts: Sequence[str], why: bool) -> list[Prediction]:
    """It needs no index."""
    name, classifier = classifier_of(model)
    weighted = classifier.lexicon.weigh(terms_of(texts))
    return [
        Prediction(name, label, confidence or 0.0, classifier.reasons(weighted, row, _REASONS) if why else None)
        for row, (label, confidence) in enumerate(predicted(classifier, weighted))
    ]


def list_categories(searcher: Searcher) -> Categories:
    name, classifier = classifier_of(searcher.snapshot.model)
    sizes = searcher.snapshot.categories.counts(searcher.snapshot.alive)
    pairs = zip(classifier.labels, classifier.words, strict=True)
    found = [Category(label, sizes.get(label, 0), words) for label, words in pairs]
    return Categories(name, round(classifier.accuracy, 4), sorted(found, key=lambda category: -category.size))


def _reasons(classifier: Classifier, bags: Bags, label: str | None) -> list[str]:
    """For a document's own label too, which need not be the predicted one, or even one that was learnt."""
    if label not in classifier.labels:
        return []
    weighted = classifier.lexicon.weigh(bags.terms)
    positions = classifier.scorer.strongest(weighted, classifier.labels.index(label), _REASONS)
    return [classifier.lexicon.words[position] for position in positions]
