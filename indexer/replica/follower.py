"""An index that is loaded from the store and then follows its change log."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, compress, islice
from typing import Self

import numpy as np

from dbn.model.lexicon import Lexicon
from dbn.model.model import Model
from dbn.model.ranking import Ranking
from indexer.index.prepared import Prepared, from_rows, records_at, reusable_rows
from indexer.index.vocabulary import Vocabulary
from indexer.index.writer import IndexWriter
from indexer.replica import saved
from indexer.search.searcher import Searcher
from indexer.store import changelog, damage, replay
from indexer.store.codes import bags_of
from indexer.store.live import usable_live_model
from indexer.store.records import Record
from indexer.store.store import State, Store

LEXICON_SAMPLE = 20_000
_ROWS_PER_STEP = 500  # keeps the stretches short in which queries cannot have the GIL
_IDS_PER_FETCH = 4000  # the memory that a larger reply takes is never given back
_PAGE, _GENTLE_PAGE = 2000, 15
_PAGES_BETWEEN_FOLLOWS = 200

_Page = tuple[list[Record], Prepared]
Compaction = Callable[[Callable[[], None]], "Follower"]

log = logging.getLogger(__name__)


class Follower:
    """The index's one writer. Other threads take a `searcher`, or read `snapshot`.

    That has all that the store had at `state`, and nothing later than `seen`.
    """

    def __init__(self, store: Store, writer: IndexWriter, state: State, documents_at_start: int) -> None:
        self._store, self._writer, self.documents_at_start = store, writer, documents_at_start
        self.state = self.seen = state
        self._cursors = state.heads
        self.dropped = 0  # dead rows that were left out by compaction, though the vocabulary still has their words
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
            source = model or _fitted_ranking(store)
            # The state is taken before the documents are read, so that no change falls between the two.
            state, count = store.state(), store.count()
            follower = cls(store, IndexWriter(source, count), state, count)
            pages = store.scan(_GENTLE_PAGE if gently else _PAGE)
            try:
                # Nothing is read ahead past a catch-up, or an older record could come after a newer one.
                for first in pages:
                    some = chain([first], islice(pages, _PAGES_BETWEEN_FOLLOWS))
                    for records, prepared in (map if gently else _overlapped)(follower._prepare, some):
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

    @classmethod
    def current(cls, store: Store) -> Self:
        """For a command that answers once. Raises `Behind` while a restored Redis has yet to be caught up."""
        replay.require_caught_up(store, store.state)
        if not (model := usable_live_model(store)):
            return cls.load(store, None)
        if restored := saved.restore(store, model):
            with suppress(changelog.LostTrack):
                follower = cls(store, *restored, store.count())
                follower.catch_up()
                return follower
        before, follower = store.state(), cls.load(store, model)
        saved.save(store, model, follower._writer, before)
        return follower

    def compaction(self) -> Compaction:
        """Work for another thread, which is given its `pause`: the index as it is now, without its dead rows.

        It reads nothing from the store, so the new follower has yet to catch up.
        """
        old, vocabulary = self.snapshot, Vocabulary.from_parts(self.snapshot.vocabulary.parts())
        state, seen, cursors, dropped = self.state, self.seen, self._cursors, self.dropped + old.dead

        def compacted(pause: Callable[[], None]) -> Follower:
            writer, live = IndexWriter(old.model or old.ranking, len(old), vocabulary), np.flatnonzero(old.alive)
            for start in range(0, len(live), _ROWS_PER_STEP):
                pause()
                records = records_at(old, rows := live[start : start + _ROWS_PER_STEP])
                writer.add(records, from_rows(old, rows, records))
            new = Follower(self._store, writer, state, self.documents_at_start)
            new.seen, new._cursors, new.dropped = seen, cursors, dropped
            return new

        return compacted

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

    def catch_up(self) -> State:
        while not self.follow().state:
            pass
        return self.state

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
        gone = set(ids)
        for start in range(0, len(records), _ROWS_PER_STEP):
            for step, prepared in self._prepare_changed(records[start : start + _ROWS_PER_STEP]):
                self._writer.add(step, prepared)
                gone.difference_update([record.id for record in step])
        if gone:
            self._writer.remove(gone)

    def _prepare_changed(self, records: list[Record]) -> Iterator[_Page]:
        """After a patch or a pick, most of the work is in the document's last row."""
        rows = reusable_rows(self.snapshot, records)
        if same := list(compress(records, (rows >= 0).tobytes())):
            yield same, from_rows(self.snapshot, rows[rows >= 0], same)
        if others := list(compress(records, (rows < 0).tobytes())):
            yield self._prepare(others)

    def _prepare(self, records: list[Record]) -> _Page:
        intact = damage.intact(self._store, records, bags := bags_of(records))
        return intact, self._writer.prepare(intact, bags if intact is records else None)


def _fitted_ranking(store: Store) -> Ranking:
    bags = bags_of(store.sample(LEXICON_SAMPLE))
    return Ranking.fit(Lexicon.fit(bags), bags)


def _overlapped(prepare: Callable[[list[Record]], _Page], pages: Iterator[list[Record]]) -> Iterator[_Page]:
    """Each page is prepared in another thread, while this one adds the page before and reads the next."""
    with ThreadPoolExecutor(1) as pool:
        waiting = deque[Future[_Page]]()
        for page in chain(pages, [None]):
            if page:
                waiting.append(pool.submit(prepare, page))
            while len(waiting) > bool(page):
                yield waiting.popleft().result()
