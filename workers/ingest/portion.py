"""Events from Kafka, gathered to be stored in one write together with the positions that they reach."""

import logging
import time

from indexer.store.records import Record
from indexer.store.store import Span, Store
from nearkin.kafka import topics
from nearkin.kafka.records import Damaged, Headers, Message
from nearkin.readers.topic import is_native
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event
from workers.ingest import positions
from workers.ingest.batches import Batches
from workers.ingest.dead_letters import DeadLetter, DeadLetterWriter
from workers.observability import metrics

MOST_EVENTS = 4000
MOST_BYTES = 16 << 20

log = logging.getLogger(__name__)


class Portion:
    """`next` has the stored position of each partition that is being read. Add one partition's events after another's.

    Whatever adds may store, and so raise as `Store.write` does. Dead letters are acknowledged before a position moves.
    """

    def __init__(self, store: Store, batches: Batches, letters: DeadLetterWriter, topic: str, topic_id: str) -> None:
        self._store, self._batches, self._letters = store, batches, letters
        self.topic, self.topic_id = topic, topic_id
        self.writes_origin = ""  # the name and id of the topic that `topics.WRITES` stands for
        self.next: dict[int, int] = {}
        self.clear()

    def clear(self) -> None:
        self._events: list[Event | None] = []
        self._sources: list[tuple[int, Message]] = []
        self._offsets: dict[int, list[int]] = {}
        self._ends: dict[int, int] = {}
        self._reasons: dict[int, str] = {}
        self._bags: dict[int, bytes] = {}
        self._ids: set[str] = set()
        self._bytes = self._ids_taken = 0
        self._started = 0.0
        self._headers: Headers = {}

    def add(self, partition: int, message: Message, event: Event | None) -> None:
        offset, _, key, value, headers = message
        self._started = self._started or time.perf_counter()
        self._events.append(event)
        self._sources.append((partition, message))
        self._offsets.setdefault(partition, []).append(offset)
        self._ends[partition] = offset + 1
        self._bytes += (len(value) if type(value) is bytes else 0) + len(key or b"")
        if headers is not self._headers:  # most messages share theirs
            self._headers = headers
            self._bytes += sum(len(n) + len(v or b"") + 100 for n, v in headers.items())
        if len(self._events) >= MOST_EVENTS or self._bytes >= MOST_BYTES:
            self.store()

    def add_together(self, partition: int, message: Message, events: list[Event], bag: bytes | None) -> None:
        """Events of one message and one id, which are stored at once. The first takes the bag, if there is one."""
        if bag is not None:
            self._bags[len(self._events)] = bag
        self._events += events[:-1]
        self._sources += [(partition, message)] * (len(events) - 1)
        self._offsets.setdefault(partition, []).extend([message[0]] * (len(events) - 1))
        self.add(partition, message, events[-1])

    def refuse(self, partition: int, message: Message, error: BadInput) -> None:
        if isinstance(error, Damaged):
            positions.report(self._store, f"{self.topic} partition {partition}: {error}")
        self._reasons[len(self._events)] = str(error)
        self.add(partition, message, None)

    def reach(self, partition: int, offset: int) -> None:
        """Tell that the partition has no other event before the offset."""
        self._offsets.setdefault(partition, [])
        self._ends[partition] = max(offset, self._ends.get(partition, self.next[partition]))

    def stored(self, id: str) -> Record | None:
        """The document as it is after all that has been added."""
        self._ids.update(event.id for event in self._events[self._ids_taken :] if event)
        self._ids_taken = len(self._events)
        if id in self._ids:
            self.store()
        return next(iter(self._store.get([id.encode()])), None)

    def store(self) -> None:
        if not self._ends:
            return
        if self._started:
            metrics.STAGE_SECONDS.labels("decode").observe(time.perf_counter() - self._started)
        self._write_letters(self._reasons)
        spans = [Span(self.topic, self.topic_id, p, self.next[p], self._ends[p], o) for p, o in self._offsets.items()]
        published = min((message[1] for _, message in self._sources), default=0) / 1000
        self._batches.apply(self._events, spans, max(published, 0), self._write_letters, self._bags)
        self.next |= self._ends
        self.clear()

    def _write_letters(self, reasons: dict[int, str]) -> None:
        if letters := [self._letter(*self._sources[at], reason) for at, reason in sorted(reasons.items())]:
            self._letters.write(letters)
            log.warning("refused %d events, the first at %s: %s", len(letters), letters[0].origin, letters[0].reason)

    def _letter(self, partition: int, message: Message, reason: str) -> DeadLetter:
        offset, timestamp, key, value, headers = message
        place = f"{self.writes_origin}:0" if partition == topics.WRITES else f"{self.topic}:{self.topic_id}:{partition}"
        kept = None if isinstance(value, BadInput) else value
        return DeadLetter(f"{place}:{offset}", reason, key, kept, is_native(headers), timestamp, kept is value)
