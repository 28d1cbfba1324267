"""Writing events from a command or an HTTP request: through Kafka if there is one, else straight to the store."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from indexer.store.store import Kind, State, Store
from nearkin.schema.errors import NearkinError
from nearkin.schema.events import Event
from nearkin.settings import Settings

if TYPE_CHECKING:
    from indexer.replica.replica import Replica


@dataclass
class Written:
    """`refused` has the error for each event that was not written, by its position. The others were."""

    receipt: str
    refused: dict[int, NearkinError]
    _events: Sequence[Event] = ()

    def __iter__(self) -> Iterator[Any]:
        return iter((self.receipt, {self._events[at].id: error for at, error in self.refused.items()}))


class Writer(Protocol):
    """Thread-safe. `write` returns once the events are durable, and raises `Unavailable` if a server is."""

    def write(self, events: Sequence[Event]) -> Written: ...

    def close(self) -> None: ...


class _ToStore:
    def __init__(self, store: Store) -> None:
        from workers.ingest.batches import Batches

        self._batches, self._lock = Batches(store), threading.Lock()

    def write(self, events: Sequence[Event]) -> Written:
        with self._lock:
            self._batches.apply(events)
        return Written("", {})

    def close(self) -> None:
        pass


class _ToKafka:
    def __init__(self, settings: Settings) -> None:
        from nearkin.publisher import Publisher

        self._publisher = Publisher(settings)

    def write(self, events: Sequence[Event]) -> Written:
        from nearkin.publisher import NotDelivered

        for event in events:
            self._publisher.send(event)
        try:
            return Written(self._publisher.flush(), {})
        except NotDelivered as error:
            refused = {at: error.errors[event.id] for at, event in enumerate(events) if event.id in error.errors}
            return Written(error.receipt, refused, events)

    def close(self) -> None:
        self._publisher.close()


def open_writer(settings: Settings, store: Store) -> Writer:
    """Each kind imports only what it needs: numba and kafka-python both take a while."""
    return _ToKafka(settings) if settings.kafka else _ToStore(store)


def count_refusals(store: Store, count: int) -> None:
    """Add records that never became events to the count that `status` shows."""
    if count:
        store.write([(Kind.REFUSAL, b"", b"")] * count)


def wait_until_searchable(replica: "Replica", settings: Settings, receipt: str, seconds: float) -> bool:
    """Block until the replica has the writes of the receipt, and all that the store has now. False if too slow."""
    from nearkin.publisher import parse_receipt

    offsets, entries = parse_receipt(receipt), replica.store.state().entries

    def reached(state: State) -> bool:
        current = all(has >= wanted for has, wanted in zip(state.entries, entries, strict=True))
        return current and state.has_reached(settings.events_topic, offsets)

    return replica.wait_until(reached, seconds)
