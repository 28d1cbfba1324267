"""An index that keeps itself current in the background, and is replaced whole when following is not enough."""

import ctypes
import logging
import threading
import time
from collections.abc import Callable
from typing import Self

from indexer.replica.follower import LEXICON_SAMPLE, Compaction, Follower
from indexer.search.searcher import Searcher
from indexer.store import changelog, replay
from indexer.store.live import LiveModel
from indexer.store.store import State, Store
from nearkin.schema.errors import Unavailable

# A rewound Redis holds documents that have since been deleted. The old index serves until Kafka has replayed those.
# If the replay stands still for this long, nothing does.
REPLAY_PATIENCE_SECONDS = 600.0
_LOADING = "the index is still loading"
_MANY_DEAD = "many documents were replaced or deleted"
_IDLE_SECONDS = 0.5
_RETRY_SECONDS = 0.25
_FAILURE_REST_SECONDS = 10.0
_MOST_DEAD_SHARE, _MOST_DEAD_SHARE_IN_A_FLOOD = 0.3, 0.55  # rows that are copied amid a flood may soon be dead too
_FLOOD_IDS, _FLOOD_SECONDS = 500, 1.0
_DROPPED_BEFORE_A_LOAD = 4  # times the collection's size
_FEWEST_DEAD_WORTH_A_REBUILD = 1000
_LEXICON_GROWTH = 1.25
_LINKS_PER_STEP = 100
_LINKING_SECONDS = 0.005
_LINKS_BESIDE_QUERIES = 500
_GIVE_WAY_SECONDS = 0.0005
_ROWS_BETWEEN_TRIMS = 20_000

log = logging.getLogger(__name__)
# glibc keeps what outgrown arrays and replaced indexes have freed, until it is asked to give it back.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)


class Replica:
    """`start` returns at once; `searcher` raises `Unavailable` until the first index is whole, and after that only
    while Redis lacks events that it once had and no replay is mending that.

    While Redis is down it answers from what it has, and `staleness` grows. `stop` waits for its threads.
    """

    def __init__(self, store: Store, on_searchable: Callable[[float], None] = lambda published: None) -> None:
        self.store, self._live, self._on_searchable = store, LiveModel(store), on_searchable
        self._follower: Follower | None = None
        self._successor: Follower | None = None
        self._builder: threading.Thread | None = None
        self._thread = threading.Thread(target=self._run, name="follower", daemon=True)
        self._stopping = threading.Event()
        self._advanced = threading.Condition()
        self._lost_at: float | None = None
        self._refusal: str | None = _LOADING
        self._may_step_back = False
        self._trimmed_at: tuple[int, int] | None = None
        self._asked_at = self._flood_until = 0.0
        self.rebuilds = 0
        self.last_turn = time.monotonic()

    def start(self) -> Self:
        self._thread.start()
        return self

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        if self._builder:
            self._builder.join()

    def searcher(self) -> Searcher:
        if (refusal := self._refusal) or not self._follower:
            raise Unavailable(refusal)
        self._asked_at = time.monotonic()
        return self._follower.searcher()

    @property
    def ready(self) -> bool:
        return not self._refusal

    @property
    def entries_behind(self) -> int:
        return self._follower.entries_behind if self._follower else 0

    @property
    def revision(self) -> int:
        """Changes whenever a document does, and is the same on replicas that hold the same."""
        return sum(self._follower.state.entries) if self._follower else 0

    @property
    def staleness(self) -> float:
        """Seconds since the index was last known to hold all that the store did."""
        return max(0.0, time.time() - self._follower.current_at) if self._follower else float("inf")

    def wait_until(self, reached: Callable[[State], bool], seconds: float) -> bool:
        """Block until queries see a state of the store that satisfies `reached`. False if that took too long."""
        with self._advanced:
            return self._advanced.wait_for(lambda: bool(self._follower and reached(self._follower.state)), seconds)

    def _run(self) -> None:
        pulse, complaint = b"0", ""
        while not self._stopping.is_set():
            self.last_turn = time.monotonic()
            try:
                if not self._turn():
                    self._give_back_memory()
                    pulse = changelog.wait(self.store, pulse, 0.02 if self._builder else _IDLE_SECONDS)
                complaint = ""
            except Unavailable as error:
                if str(error) != complaint:
                    log.warning("%s; answering from what is already loaded", complaint := str(error))
                self._stopping.wait(_RETRY_SECONDS)
            except Exception:
                log.exception("the index could not be updated, and will be rebuilt")
                self._lost_at = self._lost_at or time.monotonic()
                self._stopping.wait(_RETRY_SECONDS)

    def _turn(self) -> bool:
        """Do the next piece of work. Returns whether more is waiting."""
        if self._builder and not self._builder.is_alive():
            self._builder = None
            self._take_successor()
        if not self._builder and (cause := self._cause_to_rebuild()):
            work = cause, self._compaction() if cause == _MANY_DEAD else None
            self._builder = threading.Thread(target=self._build, args=work, name="builder", daemon=True)
            self._builder.start()
        follower = self._follower
        if not follower or self._lost_at:
            return False
        try:
            changes = follower.follow()
        except changelog.LostTrack:
            self._lost_at = time.monotonic()
            return True
        with self._advanced:
            self._advanced.notify_all()
        if len(changes.ids) >= _FLOOD_IDS:
            self._flood_until = time.monotonic() + _FLOOD_SECONDS
        for published in changes.published:
            self._on_searchable(published)
        # Linking keeps pace with what arrives, and works off any backlog in the time left.
        target, deadline = follower.unlinked - len(changes.ids), time.monotonic() + _LINKING_SECONDS
        while (left := follower.unlinked) >= _LINKS_PER_STEP and (left > target or time.monotonic() < deadline):
            follower.link(_LINKS_PER_STEP)
        return not changes.state or follower.unlinked >= _LINKS_PER_STEP

    def _give_back_memory(self) -> None:
        rows = len(self._follower.snapshot.alive) if self._follower else 0
        if (now := (self.rebuilds, rows // _ROWS_BETWEEN_TRIMS)) != self._trimmed_at:
            self._trimmed_at = now
            _malloc_trim(0)

    def _cause_to_rebuild(self) -> str | None:
        if not self._follower:
            return "starting"
        if self._lost_at:
            return "the change log has a gap, or Redis was rewound"
        snapshot = self._follower.snapshot
        if self._live.differs_from(snapshot.model_name):
            return "model switch"
        share = _MOST_DEAD_SHARE_IN_A_FLOOD if time.monotonic() < self._flood_until else _MOST_DEAD_SHARE
        if snapshot.dead > max(_FEWEST_DEAD_WORTH_A_REBUILD, share * len(snapshot.alive)):
            return _MANY_DEAD
        fitted = self._follower.documents_at_start
        if not snapshot.model and fitted < LEXICON_SAMPLE and len(snapshot) > _LEXICON_GROWTH * fitted:
            return "term weights have changed"
        return None

    def _compaction(self) -> Compaction | None:
        """None where only a load will do: to fit term weights again, or to be rid of many old words."""
        old = self._follower
        if old and old.snapshot.model and old.dropped < _DROPPED_BEFORE_A_LOAD * len(old.snapshot):
            return old.compaction()
        return None

    def _build(self, cause: str, compaction: Compaction | None) -> None:
        log.debug("building an index: %s", cause)
        try:
            model = self._live.get()
            if not self._follower:
                follower = Follower.load(self.store, model, pause=self._yield)
                follower.searcher().warm_up()
            elif model is self._follower.snapshot.model and cause == "model switch":  # it is damaged
                return
            else:
                follower = (
                    compaction(self._yield)
                    if compaction
                    else Follower.load(self.store, model, self._yield, gently=True)
                )
                follower.catch_up()
                while follower.unlinked and not self._lost_at:
                    follower.link(_LINKS_BESIDE_QUERIES)
                    follower.follow()
                    self._yield()
            if self._lost_at or not self._follower:
                self._await_replay(follower)
            self._successor = follower
        except (Unavailable, changelog.LostTrack, InterruptedError):
            self._stopping.wait(_RETRY_SECONDS)
        except Exception:
            log.exception("the index could not be built")
            self._stopping.wait(_FAILURE_REST_SECONDS)

    def _await_replay(self, new: Follower) -> None:
        acceptance, progress = replay.acceptance(self.store), None
        while True:
            try:
                replay.require_caught_up(self.store, new.catch_up)
                self._may_step_back |= replay.acceptance(self.store) != acceptance
                if not self._would_step_back(new):
                    return
                raise replay.Behind(
                    "Redis lacks events that this replica has shown: `nearkin ingest` must replay them or, if Kafka "
                    "has lost them, `nearkin accept-loss` goes on without"
                )
            except replay.Behind as reason:
                if self._lost_at and progress not in (None, new.state.entries):
                    self._lost_at = time.monotonic()
                progress = new.state.entries
                patient = self._lost_at and time.monotonic() < self._lost_at + REPLAY_PATIENCE_SECONDS
                if self._refusal or not patient or isinstance(reason, replay.Lost):
                    if not self._refusal or self._refusal == _LOADING:
                        log.warning("not ready: %s", reason)
                    self._refusal = str(reason)
            self._stopping.wait(_RETRY_SECONDS)
            self._yield()

    def _would_step_back(self, new: Follower) -> bool:
        return bool(self._follower and not (self._may_step_back or new.state.covers(self._follower.seen)))

    def _take_successor(self) -> None:
        successor, self._successor = self._successor, None
        if not successor:
            return
        try:
            successor.catch_up()  # so that no answer steps back in time
        except changelog.LostTrack:
            return
        if self._would_step_back(successor):  # built for another cause, amid a rewind
            self._lost_at = self._lost_at or time.monotonic()
            return
        if not self._follower or successor.snapshot.model_name != self._follower.snapshot.model_name:
            log.info("serving %d documents with model %s", len(successor.snapshot), successor.snapshot.model_name)
        self._follower, self._lost_at = successor, None
        self._refusal, self._may_step_back = None, False
        self.rebuilds += 1

    def _yield(self) -> None:
        if self._stopping.is_set():
            raise InterruptedError
        # Let a search finish: it gives up the GIL at every long kernel, and would have to win it back each time.
        time.sleep(max(0.0, self._asked_at + _GIVE_WAY_SECONDS - time.monotonic()))
