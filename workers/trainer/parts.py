"""Fitting a model's topics and classifier. Neither changes its codes, and it can go live without either."""

import logging
from collections.abc import Iterable

from dbn.model.model import Model
from dbn.recipe import Progress
from dbn.text.bags import Bags
from indexer.store.codes import bags_of
from indexer.store.records import Record, decode_info
from indexer.store.store import Store

MAX_SCANNED = 500_000


log = logging.getLogger(__name__)


def find_labelled(store: Store, at_hand: Iterable[Record], progress: Progress) -> list[Record]:
    """Labels may be too rare for a sample to have them, so the store is scanned too, up to a bound."""
    from dbn.training.classifier import MAX_EXAMPLES

    found = {record.id: record for record in at_hand if _label(record)}
    scanned, total = 0, min(store.count(), MAX_SCANNED)
    for page in store.scan():
        if scanned >= MAX_SCANNED or len(found) >= MAX_EXAMPLES:
            break
        found |= {record.id: record for record in page if _label(record)}
        scanned += len(page)
        progress("finding labels", min(scanned, total), total)
    return list(found.values())


def with_parts(
    model: Model, bags: Bags, labelled: list[Record], topics: int | None, device: str, seed: int, progress: Progress
) -> tuple[Model, list[str]]:
    """The model with whichever parts could be fitted, and what went wrong with the others."""
    from dbn.training.classifier import fit_classifier
    from dbn.training.topics import fit_topics

    def add_topics(model: Model) -> Model:
        progress("finding topics", 0, 1)
        return model.with_parts(model.classifier, fit_topics(model, bags, topics, seed))

    def add_classifier(model: Model) -> Model:
        examples, labels = bags_of(labelled), list(map(_label, labelled))
        classifier = fit_classifier(model, examples, labels, device=device, seed=seed, progress=progress)
        return model.with_parts(classifier, model.topics)

    model, failures = model.with_parts(None, None), []
    for part, add in [("topics", add_topics), *[("classifier", add_classifier)] * bool(labelled)]:
        try:
            # Read back, since a part that replicas refuse would take the whole model with it.
            model = Model.from_bytes(add(model).to_bytes())
        except (RuntimeError, ValueError, LookupError, ArithmeticError, MemoryError) as error:  # not a call to stop
            log.warning("the %s could not be fitted", part, exc_info=True)
            failures.append(f"it has no {part} ({error})")
    return model, failures


def _label(record: Record) -> str:
    return (b'"label":' in record.info and decode_info(record.info).label) or ""
