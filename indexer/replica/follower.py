"""An index that is loaded from the store and then follows its change log."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Self

from dbn.errors import ModelError
from dbn.model.lexicon import Lexicon
from dbn.model.model import Model
from indexer.index.writer import IndexWriter, Prepared
from indexer.search.searcher import Searcher
from indexer.store import changelog
from indexer.store.codes import bags_of
from indexer.store.records import Record
from indexer.store.registry import Registry
from indexer.store.store import Store

LEXICON_SAMPLE = 20_000
_ROWS_PER_STEP = 500  # keeps the stretches short in which queries cannot have the GIL
_IDS_PER_FETCH = 4000  # the memory that a larger reply takes is never given back
_PAGE, _GENTLE_PAGE = 2000, 50
_PAGES_BETWEEN_FOLLOWS = 200

log = logging.getLogger(__name__)


class Follower:
    """The index's one writer. Other threads take a `searcher`, or read `snapshot`.

    That has all that the store had at `state`, and nothing later than `seen`.
    """

    def __init__(self, store: Store, source: Model | Lexicon) -> None:
        self._store = store
        # Taken before the documents are read, so that no change falls between the two.
        self.state = self.seen = store.state()
        self._cursors = self.state.heads
        self.documents_at_start = store.count()
        self._writer = IndexWriter(source, self.documents_at_start)
        self.snapshot = self._writer.publish()
        self.current_at = time.time()
        self.entries_behind = 0

    @classmethod
    def load(
        cls, store: Store, model: Model | None, pause: Callable[[], None] = lambda: None, gently: bool = False
    ) -> Self:
        """Blocks until the index is whole. Without a model, term weights come from the collection itself.

        `gently` takes small steps on one core, so that queries of another index go on beside it.
        """
        while True:
            follower = cls(store, model or Lexicon.fit(bags_of(store.sample(LEXICON_SAMPLE))))
            pages = store.scan(_GENTLE_PAGE if gently else _PAGE)
            try:
                # Nothing is read ahead past a catch-up, or an older record could come after a newer one.
                for first in pages:
                    some = chain([first], islice(pages, _PAGES_BETWEEN_FOLLOWS))
                    prepare = follower._writer.prepare
                    for records, prepared in ((p, prepare(p)) for p in some) if gently else _overlapped(prepare, some):
                        pause()
                        follower._writer.add(records, prepared)
                        pause()
                    follower.catch_up()
                follower.catch_up()
                follower._publish()
            except changelog.LostTrack:
                log.warning("the change log moved on while the index was loading; loading it again")
            else:
                return follower

    def follow(self) -> changelog.Changes:
        """Apply the next few changes. Raises `LostTrack` if they can no longer be known."""
        started = time.time()
        changes = changelog.read(self._store, self._cursors)
        if ids := list(changes.ids):
            try:
                for start in range(0, len(ids), _IDS_PER_FETCH):
                    self._refresh(ids[start : start + _IDS_PER_FETCH])
            finally:  # what was deleted goes, even if Redis fails before the rest is read
                self._publish()
        elif changes.state:
            if changes.state.heads != self.seen.heads:
                raise changelog.LostTrack
            self.seen = changes.state
        self._cursors, self.entries_behind = changes.cursors, changes.entries_behind
        if changes.state:
            self.state, self.current_at = changes.state, started
        return changes

    def catch_up(self) -> None:
        while not self.follow().state:
            pass

    def searcher(self) -> Searcher:
        return Searcher(self._store, lambda: self.snapshot)

    @property
    def unlinked(self) -> int:
        return self._writer.unlinked

    def link(self, rows: int) -> None:
        """Bring up to this many more rows into the graph."""
        self._writer.link(rows)
        self._publish()

    def _publish(self) -> None:
        self.snapshot = self._writer.publish()

    def _refresh(self, ids: list[bytes]) -> None:
        records, self.seen = changelog.fetch(self._store, ids, self.seen)
        if len(records) < len(ids):
            self._writer.remove(set(ids).difference(record.id for record in records))
        for start in range(0, len(records), _ROWS_PER_STEP):
            self._writer.add(records[start : start + _ROWS_PER_STEP])


def _overlapped(
    prepare: Callable[[list[Record]], Prepared], pages: Iterator[list[Record]]
) -> Iterator[tuple[list[Record], Prepared]]:
    """Each page is prepared in another thread, while this one adds the page before and reads the next."""
    with ThreadPoolExecutor(1) as pool:
        waiting = deque[tuple[list[Record], Future[Prepared]]]()
        for page in chain(pages, [None]):
            if page:
                waiting.append((page, pool.submit(prepare, page)))
            while len(waiting) > bool(page):
                records, prepared = waiting.popleft()
                yield records, prepared.result()


def usable_live_model(store: Store) -> Model | None:
    """A damaged model must not stop the work: terms serve until the trainer has replaced it."""
    try:
        return Registry(store).live()
    except ModelError as error:
        log.error("going on without the live model: %s", error)
        return None
