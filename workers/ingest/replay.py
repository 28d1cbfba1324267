"""Reading dead letters again, after the mapping that refused them has been mended."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from kafka import TopicPartition
from msgspec.structs import replace

from nearkin.kafka import broker, topics
from nearkin.kafka.records import Message, until_end
from nearkin.readers.mapping import Partial, Truncate, as_event
from nearkin.readers.topic import TopicReader, is_native
from nearkin.schema import events
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event
from nearkin.settings import Settings
from workers.ingest.dead_letters import DeadLetter, DeadLetterWriter
from workers.ingest.own_writes import place_of
from workers.ingest.rows import NO_DOCUMENT

_SKEW_MS = 60_000
_UNCHECKED = "Kafka no longer has all that followed it, so replaying it could undo a later event: send it again"


class _Step(NamedTuple):
    """An event and its place. `after` is where the other topic ended, for one of nearkin's own writes beside it."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    after: dict[int, int] | None
    event: Event
    letter: DeadLetter | None = None

    def precedes(self, other: "_Step") -> bool:
        if (self.topic, self.partition) == (other.topic, other.partition):
            return self.offset < other.offset
        if other.after is not None:
            return self.offset < other.after.get(self.partition, 0)
        return not other.precedes(self) if self.after is not None else self.timestamp <= other.timestamp


class Replay:
    """A replayed event arrives last, so it could undo a later one. It is left out, or later patches are repeated."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._reader = settings, TopicReader(settings)
        self.unreadable: list[DeadLetter] = []
        self.superseded = 0

    def events(self, letters: Iterable[DeadLetter]) -> Iterator[Event]:
        readable: dict[str, _Step] = {}
        whole: set[str] = set()
        for letter in letters:
            try:
                if not letter.whole:
                    raise BadInput(letter.reason)
                event = as_event(change := self._reader.read(letter.key, letter.value, letter.native))
                if isinstance(change, Partial) and letter.reason == NO_DOCUMENT and event.id not in whole:
                    raise BadInput(NO_DOCUMENT)
                if event.text is not None:
                    whole.add(event.id)
                topic, _, partition, offset = letter.place
                readable[letter.origin] = _Step(topic, partition, offset, letter.published, None, event, letter)
            except BadInput as error:
                self.unreadable.append(letter._replace(reason=str(error)))
        if not readable:
            return
        found, others, truncates = self._read_on(readable)
        by_id: dict[str, list[_Step]] = {}
        for origin, step in readable.items():
            step, later = found.get(origin, step), others.get(step.event.id, [])
            if any(step.precedes(t) for t in truncates) or any(_overtakes(other, step) for other in later):
                self.superseded += 1
            elif origin in found:
                by_id.setdefault(step.event.id, []).append(step)
            elif step.letter:
                self.unreadable.append(step.letter._replace(reason=_UNCHECKED))
        for id, steps in by_id.items():
            patches = [other for other in others.get(id, ()) if other.event.patch]
            ordered = _in_order([*steps, *patches])
            first = next(at for at, step in enumerate(ordered) if step.letter)
            yield from (step.event for step in ordered[first:])

    def keep_unreadable(self) -> None:
        with closing(DeadLetterWriter(self._settings)) as writer, broker.reaching(self._settings):
            writer.write(self.unreadable)

    def _read_on(self, letters: dict[str, _Step]) -> tuple[dict[str, _Step], dict[str, list[_Step]], list[_Step]]:
        """The letters that are still in their topic, the other events of their ids since, and the truncates."""
        ids = {step.event.id for step in letters.values()}
        found: dict[str, _Step] = {}
        others: dict[str, list[_Step]] = {}
        truncates: list[_Step] = []
        for topic, partition, message in self._since(min(step.timestamp for step in letters.values()) - _SKEW_MS):
            offset, timestamp, _, _, headers = message
            after = place_of(headers)[1] if topic.name != self._settings.events_topic else None
            if letter := letters.get(origin := f"{topic.name}:{topic.id}:{partition}:{offset}"):
                found[origin] = letter._replace(after=after)
            elif isinstance(event := self._event_of(message), Truncate):
                truncates.append(_Step(topic.name, partition, offset, timestamp, after, Event("")))
            elif event and event.id in ids and event.picked is None:
                brief = event if event.patch else replace(event, text=None, title=None, label=None, meta=None)
                others.setdefault(event.id, []).append(_Step(topic.name, partition, offset, timestamp, after, brief))
        return found, others, truncates

    def _event_of(self, message: Message) -> Event | Truncate | None:
        _, _, key, value, headers = message
        with suppress(BadInput):
            change = self._reader.read(key, value, is_native(headers))
            return (change.patch if change.text else change.event) if isinstance(change, Partial) else change
        with suppress(BadInput):  # it may have been stored before there was a mapping
            return None if isinstance(value, BadInput) else events.decode(value, key)
        return None

    def _since(self, timestamp: int) -> Iterator[tuple[broker.Topic, int, Message]]:
        settings = self._settings
        with broker.connect_admin(settings) as admin, broker.reaching(settings), broker.consumer(settings) as consumer:
            described = broker.describe(admin, settings.events_topic), topics.describe_writes(admin, settings)
            for topic in filter(None, described):
                starts = topics.offsets(admin, topic, max(timestamp, 0))
                consumer.assign([TopicPartition(topic.name, number) for number in topic.led + topic.leaderless])
                for number, start in starts.items():
                    consumer.seek(TopicPartition(topic.name, number), start)
                yield from ((topic, partition.partition, message) for partition, message in until_end(consumer))


def _overtakes(other: _Step, letter: _Step) -> bool:
    """Whether the letter would count for nothing had it been read in its turn."""
    later, own = other.event, letter.event
    if later.patch or not letter.precedes(other) or (own.patch and later.keep_patches):
        return False
    if own.picked is not None:
        return later.deleted
    return later.version is None or own.version is None or later.version >= own.version


def _in_order(steps: list[_Step]) -> list[_Step]:
    """An insertion sort, since steps of different partitions have no key to sort by. Most come in order."""
    ordered: list[_Step] = []
    for step in steps:
        at = len(ordered)
        while at and step.precedes(ordered[at - 1]):
            at -= 1
        ordered.insert(at, step)
    return ordered
