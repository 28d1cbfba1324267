"""Writing events from a command or an HTTP request: through Kafka if there is one, else straight to the store."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Protocol

from indexer.store.changes import Kind, bare_change
from indexer.store.store import State, Store
from nearkin.schema.errors import BadInput, NearkinError, Unavailable
from nearkin.schema.events import Event
from nearkin.settings import Settings

if TYPE_CHECKING:
    from indexer.replica.replica import Replica


class Written(NamedTuple):
    """`refused` has the error for each event that was not written, by its position. The others were.

    Without Kafka, `stale` counts those that changed nothing, as the store had a later word on their document.
    """

    receipt: str
    refused: dict[int, NearkinError]
    stale: int = 0


class Writer(Protocol):
    """Thread-safe. `write` returns once the events are durable, and raises `Unavailable` if a server is."""

    def write(self, events: Sequence[Event]) -> Written: ...

    def close(self) -> None: ...


class _ToStore:
    def __init__(self, store: Store) -> None:
        from workers.ingest.batches import Batches

        self._batches, self._lock = Batches(store), threading.Lock()

    def write(self, events: Sequence[Event]) -> Written:
        reasons: dict[int, str] = {}
        with self._lock:
            outcomes = self._batches.apply(events, on_refused=reasons.update)
        return Written("", {at: BadInput(why) for at, why in reasons.items()}, outcomes["stale"])

    def close(self) -> None:
        pass


class _ToKafka:
    """It follows the collection to another topic."""

    def __init__(self, store: Store) -> None:
        from nearkin.publisher import Publisher

        self._store, self._publishers = store, {store.settings: Publisher(store.settings)}

    def write(self, events: Sequence[Event]) -> Written:
        from nearkin.publisher import NotDelivered, Publisher

        settings = self._store.settings
        publisher = self._publishers.get(settings) or self._publishers.setdefault(settings, Publisher(settings))
        refused = self._doomed(events)
        sent = {at: event for at, event in enumerate(events) if at not in refused}
        try:
            return Written(publisher.deliver(list(sent.values())), refused)
        except NotDelivered as error:
            refused |= {at: error.errors[event.id] for at, event in sent.items() if event.id in error.errors}
            return Written(error.receipt, refused)

    def close(self) -> None:
        for publisher in self._publishers.values():
            publisher.close()

    def _doomed(self, events: Sequence[Event]) -> dict[int, NearkinError]:
        """Patches that the store would refuse, so that their sender hears. What this misses becomes a dead letter."""
        replaced = {event.id for event in events if event.text is not None or event.deleted}
        patches = [at for at, event in enumerate(events) if event.patch and event.id not in replaced]
        with suppress(Unavailable):
            reasons = self._store.would_refuse([bare_change(events[at]) for at in patches]) if patches else {}
            return {patches[number]: BadInput(why) for number, why in reasons.items()}
        return {}


def open_writer(settings: Settings, store: Store) -> Writer:
    """Each kind imports only what it needs: numba and kafka-python both take a while."""
    return _ToKafka(store) if settings.kafka else _ToStore(store)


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
        return current and state.has_reached(replica.store.settings.events_topic, offsets)

    return replica.wait_until(reached, seconds)
