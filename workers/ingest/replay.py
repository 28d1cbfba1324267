"""Reading dead letters again, after the mapping that refused them has been mended."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from nearkin.kafka import broker
from nearkin.readers.mapping import Mapping
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event
from nearkin.settings import Settings
from workers.ingest.consumer import decode
from workers.ingest.dead_letters import DeadLetter, DeadLetterWriter, records_until_end
from workers.ingest.positions import partitions_of


class Replay:
    """A replayed event arrives last, so it could undo a later edit or delete. Those that would are left out."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._mapping = settings, Mapping.from_settings(settings)
        self.unreadable: list[DeadLetter] = []
        self.superseded = 0

    def events(self, letters: Iterable[DeadLetter]) -> Iterator[Event]:
        readable: list[tuple[DeadLetter, Event]] = []
        for letter in letters:
            try:
                if not letter.whole:
                    raise BadInput(letter.reason)
                readable.append((letter, decode(self._mapping, letter.value, letter.key, letter.native)))
            except BadInput as error:
                self.unreadable.append(letter._replace(reason=str(error)))
        if not readable:
            return
        overtaken, patches = self._later_events(readable)
        self.superseded = len(overtaken)
        yield from (event for letter, event in readable if letter.origin not in overtaken)
        yield from patches

    def keep_unreadable(self) -> None:
        with closing(DeadLetterWriter(self._settings)) as writer, broker.reaching(self._settings):
            writer.write(self.unreadable)

    def _later_events(self, readable: list[tuple[DeadLetter, Event]]) -> tuple[set[str], list[Event]]:
        """The origins of the letters that a later upsert or delete has overtaken, and the later patches to repeat."""
        waiting: dict[str, list[DeadLetter]] = {}
        for letter, event in readable:
            waiting.setdefault(event.id, []).append(letter)
        refused = {letter.place for letter, _ in readable}
        since = min(letter.published for letter, _ in readable)
        overtaken: set[str] = set()
        patches: list[tuple[DeadLetter, Event]] = []
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        with broker.reaching(self._settings), broker.connect(KafkaConsumer, self._settings, **options) as consumer:
            partitions: list[TopicPartition] = partitions_of(consumer, self._settings.events_topic)
            starts = {
                p: found.offset
                for p, found in consumer.offsets_for_times(dict.fromkeys(partitions, since)).items()
                if found
            }
            consumer.assign(list(starts))
            for partition, offset in starts.items():
                consumer.seek(partition, offset)
            for record in records_until_end(consumer):
                if (record.partition, record.offset) in refused:
                    continue
                with suppress(BadInput):
                    later = decode(self._mapping, record.value, record.key, broker.NATIVE_HEADER in record.headers)
                    earlier = [letter for letter in waiting.get(later.id, ()) if _precedes(letter, record)]
                    if not later.patch:
                        overtaken.update(letter.origin for letter in earlier)
                    elif earlier and earlier == waiting[later.id]:
                        patches.append((earlier[-1], later))
        return overtaken, [patch for letter, patch in patches if letter.origin not in overtaken]


def _precedes(letter: DeadLetter, record: Any) -> bool:
    partition, offset = letter.place
    return bool(record.offset > offset if partition == record.partition else record.timestamp >= letter.published)
