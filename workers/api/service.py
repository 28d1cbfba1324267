"""What the routes share: the replica, the writer, and threads for whatever may block."""

import asyncio
import os
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Generic, TypeVar

import anyio

from indexer.replica.replica import Replica
from indexer.search.searcher import Searcher
from indexer.store.store import Store
from nearkin.schema.conditions import Where
from nearkin.schema.errors import Unavailable
from nearkin.schema.messages import MAX_BODY_BYTES
from nearkin.settings import Settings
from workers.api.budget import QUEUE_SECONDS, Budget
from workers.api.collection_map import CollectionMap
from workers.api.siblings import Siblings
from workers.api.titles import Titles
from workers.ingest.writer import open_writer
from workers.observability import metrics
from workers.observability.status import status_of

T = TypeVar("T")

_BUDGET_BYTES = 2 * MAX_BODY_BYTES
_MAPS = 32
_BULK_THREADS = min(4, os.cpu_count() or 1)


class Pool:
    """A few threads for one kind of work, so that a dead server or a flood of one kind holds up no other."""

    def __init__(self, threads: int) -> None:
        self._free, self._limiter = asyncio.Semaphore(threads), anyio.CapacityLimiter(threads)

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Raises `Unavailable` rather than queue without end. At shutdown, work that still blocks is left behind."""
        try:
            async with asyncio.timeout(QUEUE_SECONDS):
                await self._free.acquire()
        except TimeoutError:
            raise Unavailable(f"too busy: the request waited {QUEUE_SECONDS} s for its turn") from None
        try:
            return await anyio.to_thread.run_sync(work, *arguments, abandon_on_cancel=True, limiter=self._limiter)
        except asyncio.CancelledError as error:
            if "shutdown" in str(error):  # by uvicorn, which would answer with a 500 and log a traceback
                raise Unavailable("the server is stopping") from None
            raise
        finally:
            self._free.release()


class Probe(Generic[T]):
    """A question for a server that may hang. Callers share the attempt under way, and wait for it only so long."""

    def __init__(self, ask: Callable[[], T], servers: str, seconds: float) -> None:
        self._ask, self._servers, self._seconds, self._pool = ask, servers, seconds, Pool(1)
        self._attempt: asyncio.Task[T | Unavailable] | None = None

    async def result(self) -> T | Unavailable:
        if not self._attempt or self._attempt.done():
            self._attempt = asyncio.create_task(self._try())
        done, _ = await asyncio.wait([self._attempt], timeout=self._seconds)
        return done.pop().result() if done else Unavailable(f"no answer from {self._servers} in {self._seconds:g} s")

    async def _try(self) -> T | Unavailable:
        try:
            return await self._pool.run(self._ask)
        except Unavailable as error:
            return error


class Service:
    """Starts loading the index at once. `close` flushes the writer and waits for the replica's threads."""

    def __init__(self, settings: Settings, store: Store, siblings: Siblings | None = None) -> None:
        self.settings, self.store, self.siblings = settings, store, siblings or Siblings()
        self.writer = open_writer(settings, store)
        self.map_of = lru_cache(_MAPS)(lambda scope: CollectionMap())  # a shared layout would tell of hidden documents
        self.searching, self._explaining, self.surveying, self.checking = Pool(4), Pool(8), Pool(1), Pool(1)
        self.writing, self.waiting, self.mapping = Pool(8), Pool(256), Pool(2)
        self.parsing, self._searching_in_bulk, self._explaining_in_bulk = Pool(2), Pool(_BULK_THREADS), Pool(2)
        self.titles, self.suggesting, self.monitoring = Titles(), Pool(1), Pool(4)
        self.bodies, self.replies = Budget(_BUDGET_BYTES), Budget(_BUDGET_BYTES)
        self.status = Probe(lambda: status_of(settings, store), "Redis or Kafka" if settings.kafka else "Redis", 2)
        self.redis_info = Probe(store.redis.server_info, "Redis", 1)
        self.replica = Replica(store, _note_searchable).start()
        self.siblings.answer_with(self)

    def searcher(self, where: Where | None) -> Searcher:
        """On the documents that a key with these conditions may read."""
        searcher = self.replica.searcher()
        return searcher.within(where) if where else searcher

    def pool_for(self, bulky: bool, reads_redis: bool) -> Pool:
        """A small query waits neither behind batches nor behind queries that wait for Redis."""
        if bulky:
            return self._explaining_in_bulk if reads_redis else self._searching_in_bulk
        return self._explaining if reads_redis else self.searching

    def close(self) -> None:
        self.siblings.close()
        try:
            self.writer.close()
        finally:
            self.replica.stop()


def _note_searchable(published: float) -> None:
    metrics.SEARCHABLE_SECONDS.observe(max(0.0, time.time() - published))
