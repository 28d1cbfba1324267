"""Rewriting stored codes with the live model. Nothing waits for it: replicas encode for themselves meanwhile."""

from dbn.model.model import Model
from dbn.recipe import Progress
from indexer.store import codes
from indexer.store.registry import Registry
from indexer.store.store import Store
from workers.observability import metrics


def backfill(store: Store, model: Model, progress: Progress) -> bool:
    """Returns False if another model went live first. Repeating it costs only a read of what is already done."""
    registry, total, done = Registry(store), max(store.count(), 1), 0
    for records in store.scan():
        if registry.live_name() != model.name:
            return False
        if outdated := [record for record in records if not codes.is_current(model, record)]:
            store.recode(outdated, codes.encode(model, codes.bags_of(outdated)))
        done = min(done + len(records), total)
        metrics.BACKFILL.set(done / total)
        progress("re-encoding", done, total)
    return True
