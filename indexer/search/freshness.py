"""Preferring newer documents."""

import numpy as np

from dbn.kernels.compiled import Array
from indexer.index.meta import Kind
from indexer.index.snapshot import Snapshot
from nearkin.schema.conditions import Condition
from nearkin.schema.errors import BadInput

_KEPT_SHARE = 0.4  # of its score, by the oldest document: a good old match must stay above a poor new one
_LATEST_SECONDS = 1e11  # a larger number counts milliseconds


def factors(snapshot: Snapshot, rows: Array, key: str, half_life: float, now: float) -> Array:
    """What to multiply the rows' scores by. The key holds a date, or the time since 1970; without one a row is oldest.

    The tail is long, so that of two old documents the newer one still comes first.
    """
    numbers = snapshot.filters.largest(Kind.NUMBER, key, rows)
    numbers[numbers > _LATEST_SECONDS] /= 1000
    moments = np.maximum(snapshot.filters.largest(Kind.DATE, key, rows), numbers)
    if len(rows) and moments.max() == -np.inf and not snapshot.within([Condition(key, "exists", ())]):
        raise BadInput(f"`fresh` names {key!r:.80}, which no document has in its meta")
    ages = (now - moments).clip(0)
    return _KEPT_SHARE + (1 - _KEPT_SHARE) / (1 + ages / half_life)
