"""When to train. Times are passed in, so that nothing here waits."""

from dataclasses import dataclass

from dbn.recipe import MIN_DOCUMENTS
from indexer.store.coordination import Attempt


@dataclass(frozen=True, kw_only=True)
class Situation:
    now: float
    has_model: bool
    documents: int
    changes: int
    drifting: bool
    rolled_back_at: float
    last: Attempt

    @property
    def new_changes(self) -> int:
        return abs(self.changes - self.last.changes)  # the count falls when Redis is restored


@dataclass(frozen=True)
class Policy:
    interval_seconds: float = 24 * 3600  # zero turns the schedule off
    hold_after_rollback_seconds: float = 24 * 3600
    growth: float = 1.5
    rest: float = 1.0  # times the length of the last training

    def cause(self, situation: Situation) -> str | None:
        """Why to train now, or None."""
        last, new = situation.last, situation.new_changes
        if situation.documents < MIN_DOCUMENTS:
            return None
        overdue = bool(self.interval_seconds) and situation.now >= last.finished + self.interval_seconds
        if not situation.has_model:  # after a failure, only more text or much time is worth another try
            lost = last.made_live or last.had_model
            return "first model" if lost or new >= last.documents // 5 or overdue else None
        if not new or situation.now < last.finished + self.rest * last.seconds:
            return None
        held = situation.now < situation.rolled_back_at + self.hold_after_rollback_seconds
        if held and not (last.made_live and last.finished > situation.rolled_back_at):
            return None
        # While a drift lasts, each retrain waits for more new documents than the one before.
        if situation.drifting and new >= last.drifted // 4:
            return "drift"
        if situation.documents >= self.growth * last.documents or new >= 2 * last.documents:
            return "growth"
        return "schedule" if overdue else None
