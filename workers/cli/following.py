"""Keeping a running role in step with the topic and the mapping that are recorded with its collection."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from nearkin.schema.errors import BadInput, Unavailable
from nearkin.settings import Settings

if TYPE_CHECKING:
    from indexer.store.store import Store

_EVERY_SECONDS = 1.0


@contextmanager
def following_source(given: Settings, store: "Store", stop: Callable[[], None], reads: bool = False) -> Iterator[None]:
    """Keep `store.settings` current. If the given settings come to contradict it, call `stop` and raise at the end.

    For a role that `reads` the topic, the mapping must agree too, and any change calls `stop`.
    """
    from indexer.store import source

    checked, done, refusals = source.NAMES if reads else ("topic",), threading.Event(), []

    def follow() -> None:
        if reads:
            source.record(store.redis, store.settings)  # a restored Redis may be from before it was recorded
        elif not source.recorded(store.redis, given.collection):
            return
        before, store.settings = store.settings, source.agreed(store.redis, given, checked)
        if reads and store.settings != before:
            stop()

    def watch() -> None:
        try:
            while not done.wait(_EVERY_SECONDS):
                with suppress(Unavailable):
                    follow()
        except BadInput as error:
            refusals.append(error)
            stop()

    if given.kafka:
        store.settings = source.agreed(store.redis, given, checked)
        threading.Thread(target=watch, name="source", daemon=True).start()
    try:
        yield
    finally:
        done.set()  # not joined: a shutdown must not wait for a server that hangs
    if refusals:
        raise refusals[0]
