"""Publish documents to Kafka from an application."""

import os
import re
from collections.abc import Callable, Iterable
from multiprocessing.util import Finalize
from typing import Any, NamedTuple, Self
from uuid import UUID

import msgspec

from nearkin.kafka.broker import client_options
from nearkin.kafka.delivery import Delivery, NotDelivered
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event, from_record
from nearkin.settings import Settings

__all__ = ["NotDelivered", "Publisher", "parse_receipt"]

Id = str | int | UUID
_RECEIPT_PART = re.compile(r"([0-9]{1,9}):([0-9]{1,18})")


class _Opened(NamedTuple):
    delivery: Delivery
    close_once: Callable[[], object]


class Publisher:
    """Writes events to the collection's topic, creating it if need be. Make one and share it between threads.

    `Publisher()` reads the `NEARKIN_*` variables; any setting may be given by name, as in `Publisher(kafka="a:9092")`.

    A write returns once the event is buffered, and blocks only while 32 MiB are unacknowledged, for the first event, or
    for one that may be over the topic's size limit. It raises `BadInput` for an invalid event and `Unavailable` if it
    has to connect and cannot. Whatever fails later is raised as `NotDelivered`, by the next `flush` of the thread that
    wrote it or else by `close`. A publisher left open is closed when the interpreter exits, and failures are then
    printed to standard error.

    After a fork, the child gets a connection of its own, and what the parent had buffered stays the parent's.
    """

    def __init__(self, settings: Settings | None = None, **overrides: Any) -> None:
        self.settings = msgspec.structs.replace(settings, **overrides) if settings else Settings.load(**overrides)
        client_options(self.settings)  # bad settings fail here, not at the first write
        self._by_process: dict[int, _Opened] = {}

    def add(
        self,
        id: Id,
        text: str,
        *,
        title: str | None = None,
        meta: dict[str, Any] | None = None,
        label: str | None = None,
        version: int | None = None,
    ) -> None:
        """Add a document, or replace the one that has this id."""
        record = {"id": id, "text": text, "title": title, "meta": meta, "label": label, "version": version}
        self.send(from_record(record))

    def patch(self, id: Id, meta: dict[str, Any], *, version: int | None = None) -> None:
        """Change some keys of a document's `meta`. None removes a key."""
        self.send(from_record({"id": id, "patch": True, "meta": meta, "version": version}))

    def delete(self, id: Id, *, version: int | None = None) -> None:
        self.send(from_record({"id": id, "deleted": True, "version": version}))

    def picked(self, id: Id, picked: Iterable[Id]) -> None:
        """Tell that a reader of this document went on to these."""
        self.send(from_record({"id": id, "picked": picked if isinstance(picked, str | bytes) else list(picked)}))

    def send(self, event: Event) -> None:
        """Publish an event that `nearkin.schema.events` has already checked."""
        self._opened().delivery.send(event)

    def deliver(self, events: Iterable[Event]) -> str:
        """`send` and `flush` in one, raising for these events alone: for requests that share a thread."""
        return self._opened().delivery.deliver(events)

    def flush(self) -> str:
        """Block until Kafka has acknowledged every earlier write, and return a receipt for all written so far.

        Raises `NotDelivered`, with each id and its reason, if Kafka refused an event of this thread or stayed silent
        for 30 seconds. The publisher remains usable.
        """
        return self._opened().delivery.flush()

    def close(self) -> None:
        """Flush, raising the failures of every thread that no `flush` has raised, and disconnect."""
        self._opened().close_once()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _opened(self) -> _Opened:
        process = os.getpid()
        if process not in self._by_process:
            delivery = Delivery(self.settings)
            # Unlike atexit, this also runs at the end of a multiprocessing child, and only in its own process.
            self._by_process.setdefault(process, _Opened(delivery, Finalize(None, delivery.close, exitpriority=0)))
        return self._by_process[process]


def parse_receipt(receipt: str) -> dict[int, int]:
    """For each partition, the offset after the last one written."""
    offsets: dict[int, int] = {}
    for part in receipt.split(",") if receipt else ():
        match = _RECEIPT_PART.fullmatch(part)
        if not match or int(match[1]) in offsets:
            raise BadInput(f"not a receipt: {receipt!r:.80} (one looks like 0:12,3:7)")
        offsets[int(match[1])] = int(match[2])
    return offsets
