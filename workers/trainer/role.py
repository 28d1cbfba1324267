"""The trainer role: watch the collection, and train, switch and backfill when that is called for."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from dbn.errors import TrainingError
from dbn.model.model import Model
from dbn.quality import drift
from indexer.store.codes import bags_of
from indexer.store.coordination import Coordination, Outcome, Progress, Request, recipe_of, setting, teacher_of
from indexer.store.live import usable_live_model
from indexer.store.registry import ModelRecord, Registry
from indexer.store.store import Store
from nearkin.schema.errors import NearkinError, Unavailable
from nearkin.settings import Settings
from workers.observability import metrics
from workers.trainer.backfill import backfill
from workers.trainer.lease import Lease
from workers.trainer.policy import Policy, Situation
from workers.trainer.refresh import Refresh, lacks_teacher, unseen_by

_DRIFT_WINDOW = 1000
_PROGRESS_SECONDS = 0.25
_FAILURE_REST_SECONDS = 60
_TICKS_BETWEEN_READS = 12

log = logging.getLogger(__name__)


class _Interrupted(Exception):
    pass


class Trainer:
    """Any number may run: the lease lets one work at a time. Whatever one leaves undone, the next finds to do.

    Setting `stopping` ends a training at its next step. Its checkpoint stays for the next one on this machine.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        stopping: threading.Event | None = None,
        on_progress: Callable[[Progress], None] = lambda progress: None,
    ) -> None:
        self._settings, self._store, self._on_progress = settings, store, on_progress
        self._stopping = stopping or threading.Event()
        self._registry, self._coordination = Registry(store), Coordination(store)
        self._own = Request(recipe_of(settings), teacher_of(settings))
        self.policy = Policy(interval_seconds=settings.retrain_hours * 3600)
        self._live: Model | None = None
        self._drift: tuple[object, drift.Drift | None] = (None, None)
        self._reported_at = self._reread_at = 0.0
        self.last_turn, self.ready = time.monotonic(), False
        for verdict in ("accepted", "rejected", "failed"):
            metrics.VERDICTS.labels(verdict)

    def run(self) -> None:
        """Blocks until `stopping` is set."""
        announcer = threading.Thread(target=self._announce, name="announcer", daemon=True)
        announcer.start()
        complaint = ""
        while not self._stopping.is_set():
            self.last_turn = time.monotonic()
            try:
                self.tick()
                self.ready, complaint = True, ""
                self._await_request()
            except Unavailable as error:
                if complaint != str(error):
                    log.warning("%s; trying again", complaint := str(error))
                self.ready = False
                self._stopping.wait(1)
            except Exception:
                log.exception("the trainer failed, and will try again")
                metrics.VERDICTS.labels("failed").inc()
                self.ready = False
                self._stopping.wait(_FAILURE_REST_SECONDS)
        announcer.join()

    def tick(self, may_train: bool = True) -> bool:
        """Do whatever is due. Returns False if something is, but another trainer holds the lease."""
        if not ((may_train and self._due()) or self._needs_backfill()):
            return True
        with Lease(self._store, self._settings.lease_seconds) as lease, contextlib.suppress(_Interrupted):
            if not lease.held:
                return False
            if may_train and (due := self._due()):  # asked again: the last holder may have just done it
                self._train(lease, *due)
            if self._needs_backfill() and self._live and backfill(self._store, self._live, self._reporter(lease)):
                self._store.compact()
                name = self._live.name
                self._registry.guarded(lease.guards | {"live": name}, [setting("backfilled", name)])
        return True

    def _due(self) -> tuple[str, Request, Situation] | None:
        situation = self._observe()
        if requested := self._coordination.pending()[1]:
            if requested.teacher == "auto":  # no choice was made, so this trainer's own holds
                requested.teacher = self._own.teacher
            return "request", requested, situation
        cause = self.policy.cause(situation)
        return (cause, self._own, situation) if cause else None

    def _observe(self) -> Situation:
        live, last = self._live_model(), self._coordination.last_attempt()
        record = next((record for record in self._registry.records() if live and record.name == live.name), None)
        changes = self._store.state().total("changes")
        measured = self._measure_drift(live, record, changes) if live and record else None
        situation = Situation(
            now=time.time(),
            has_model=live is not None,
            documents=self._store.count(),
            changes=changes,
            drifting=bool(measured and measured.calls_for_training),
            rolled_back_at=self._registry.rolled_back_at(),
            last=last,
        )
        metrics.use_model("trainer", live.name if live else None)
        metrics.MODEL_CREATED.set(record.created if record else 0)
        metrics.UNTRAINED_CHANGES.set(situation.new_changes)
        return situation

    def _measure_drift(self, live: Model, record: ModelRecord, changes: int) -> drift.Drift | None:
        if self._drift[0] != (live.name, changes):
            measured = drift.measure(live, record.profile, bags_of(unseen_by(self._store, record, _DRIFT_WINDOW)))
            self._coordination.post("drift", {"model": live.name, **measured._asdict()})
            self._drift = (live.name, changes), measured
            enough = measured.documents >= drift.MIN_DOCUMENTS
            metrics.DRIFT.labels("unknown_words").set(measured.unknown_words * enough)
            metrics.DRIFT.labels("code_shift").set(measured.code_shift * enough)
        return self._drift[1]

    def _live_model(self) -> Model | None:
        """A damaged one counts as none, so that it is replaced. Damage shows only on reading it again."""
        name, now = self._registry.live_name(), time.monotonic()
        if name != (self._live.name if self._live else None) or now > self._reread_at:
            self._live = usable_live_model(self._store)
            self._reread_at = now + _TICKS_BETWEEN_READS * self._settings.trainer_tick_seconds
        return self._live

    def _needs_backfill(self) -> bool:
        live = self._live_model()
        needed = live is not None and self._coordination.read("backfilled", str) != live.name
        if not needed:
            metrics.BACKFILL.set(1)
        return needed

    def _train(self, lease: Lease, cause: str, wanted: Request, situation: Situation) -> None:
        request, refresh = self._coordination.pending()[0], Refresh(self._store)
        log.info("training on a collection of %s documents (%s)", f"{refresh.documents:,}", cause)
        checkpoint = self._settings.home_path / "checkpoints" / self._settings.collection
        checkpoint.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            device, topics = self._settings.device, self._settings.topics
            record, model = refresh.train(wanted, device, checkpoint, cause, self._reporter(lease), topics)
        except (Unavailable, _Interrupted):
            raise
        except (TrainingError, NearkinError) as error:
            return self._fail(lease, request, refresh, str(error))
        except Exception as error:  # such as a full disk or GPU: whoever asked must hear, and the policy tries again
            self._registry.guarded(lease.guards, [setting("outcome", Outcome(request, error=repr(error)))])
            raise
        drifted = (
            min(situation.last.drifted + situation.new_changes, 4 * wanted.recipe.sample_size) * situation.drifting
        )
        notes = [setting("outcome", Outcome(request, record)), setting("attempt", refresh.attempt(record, drifted))]
        if not self._registry.publish(record, model, lease.guards, notes):
            return self._fail(lease, request, refresh, "the live model or the lease changed during the training")
        metrics.VERDICTS.labels("accepted" if record.accepted else "rejected").inc()
        metrics.TRAINING_SECONDS.observe(record.seconds)
        if lacks_teacher(record):
            log.warning("teacher: %s", record.teacher)
        return log.info("%s", describe(record))

    def _fail(self, lease: Lease, request: int, refresh: Refresh, reason: str) -> None:
        notes = [setting("outcome", Outcome(request, error=reason)), setting("attempt", refresh.attempt(None))]
        lease.held = self._registry.guarded(lease.guards, notes)
        metrics.VERDICTS.labels("failed").inc()
        log.warning("no model was made: %s", reason)

    def _reporter(self, lease: Lease) -> Callable[[str, int, int], None]:
        def report(stage: str, done: int, total: int) -> None:
            if self._stopping.is_set() or not lease.held:
                raise _Interrupted
            self.last_turn, progress = time.monotonic(), Progress(stage, done, total)
            self.ready = True  # a first turn that trains can be long
            self._on_progress(progress)
            if self.last_turn > self._reported_at + _PROGRESS_SECONDS:
                self._reported_at = self.last_turn
                with contextlib.suppress(Unavailable):  # a short outage need not cost the training
                    self._coordination.post("progress", progress, self._settings.lease_seconds)

        return report

    def _announce(self) -> None:
        """Tell `nearkin train` that a trainer is here, also while it is busy, and then that it has gone."""
        seconds, stopped = self._settings.lease_seconds, False
        while not stopped:
            stopped = self._stopping.is_set()
            with contextlib.suppress(Unavailable):
                self._coordination.post("trainer", not stopped, seconds)
            self._stopping.wait(seconds / 4)

    def _await_request(self) -> None:
        deadline = time.monotonic() + self._settings.trainer_tick_seconds
        while not self._stopping.wait(min(0.5, self._settings.trainer_tick_seconds)) and time.monotonic() < deadline:
            if self._coordination.pending()[1]:
                return


def describe(record: ModelRecord) -> str:
    return f"model {record.name} {'is live' if record.accepted else 'was turned down'}: {record.reason}"
