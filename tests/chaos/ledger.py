"""A seeded stream of events, and a plain dictionary of what they should leave behind."""

import random
from collections import defaultdict, deque
from typing import NamedTuple

from nearkin.schema.events import Event
from tests.support import planted_text

_HELD_BACK = 0.25
_REPEATED = 0.1
_BY_HAND = 0.3
_UNREADABLE = 0.002


class Version(NamedTuple):
    """A document as a user sees it. No two upserts have the same title, and the title tells the text."""

    title: str
    meta: dict


def text_of(title):
    """All that is indexed. It starts with the title, which is then not counted again."""
    return f"{title} {planted_text(int(title.removeprefix('edition')))}"


class Ledger:
    """Ids that start with `v` have versions, and a quarter of their events come late. The others have none.

    Some events of the first come again, as a retry sends them, and some patches and deletes lack a version, as an
    operator's do. Half of the others' upserts keep patches, as a file's do.

    `history` has every state that each id has been through, with None for absent. Other threads may read it.
    """

    def __init__(self, seed, ids):
        self._chance = random.Random(f"{seed} events")
        self.ids = [f"{'uv'[number % 2]}{number}" for number in range(ids)]
        self.history = {id: [None] for id in self.ids}
        self.recent = deque(self.ids[:1], maxlen=ids // 4)
        self.events = self.changes = self.unreadable = 0
        self._late, self._sent = [], []
        self._newest = defaultdict(int)
        self._arrived = defaultdict(list)

    @property
    def documents(self):
        return {id: states[-1] for id, states in self.history.items() if states[-1]}

    def now(self):
        """Where each id is in its history."""
        return {id: len(states) - 1 for id, states in self.history.items()}

    def next_event(self):
        self.events += 1
        chance = self._chance
        if chance.random() < _UNREADABLE:
            self.unreadable += 1
            return Event(chance.choice(self.ids))  # it has no text
        if self._sent and chance.random() < _REPEATED:
            return self._repeat(self._sent[-chance.randint(1, min(len(self._sent), chance.choice([50, 5000])))])
        if self._late and chance.random() < _HELD_BACK / 2:
            return self._note(self._late.pop(chance.randrange(len(self._late))))
        event = self._invent(chance.choice(self.recent if chance.random() < 0.3 else self.ids), 2 * self.events)
        if event.version and chance.random() < _HELD_BACK:
            self._late.append(event)
            event = self._invent(event.id, event.version + 1)
        return self._note(event)

    def _invent(self, id, number):
        version, kind = number if id.startswith("v") else None, self._chance.random()
        if kind < 0.4 and self._chance.random() < _BY_HAND:
            version = None
        if kind < 0.2:
            return Event(id, version=version, deleted=True)
        if kind < 0.4:
            meta = {self._chance.choice("abc"): self._chance.choice([number, number, None])}
            return Event(id, meta=meta, version=version, patch=True)
        title = f"edition{number}"
        keeps = version is None and self._chance.random() < 0.5
        return Event(id, text_of(title), title, meta={"a": number}, version=version, keep_patches=keeps)

    def _repeat(self, event):
        """It changes nothing, though the store counts it unless it is out of date."""
        self.changes += bool(self.history[event.id][-1] and any(each is event for _, each in self._arrived[event.id]))
        self.recent.append(event.id)
        return event

    def _note(self, event):
        """The state is what the events give in the order of their versions. One without comes after all so far."""
        before = self.history[event.id][-1]
        self._newest[event.id] = newest = max(self._newest[event.id], event.version or 0)
        if event.version:
            self._sent.append(event)
        elif event.patch and not (newest or before):
            return event  # it has no document, and no version to wait by
        arrived = sorted([*self._arrived[event.id], (event.version or newest, event)], key=lambda each: each[0])
        if event.keep_patches and before:  # only patches set other keys than `a`, which each upsert changes
            kept = {key: value for key, value in before.meta.items() if key != "a"}
            arrived.append((newest, Event(event.id, meta=kept, patch=True)))
        whole = [at for at, (_, each) in enumerate(arrived) if not each.patch]
        self._arrived[event.id] = arrived = arrived[whole[-1] if whole else 0 :]
        events, state = [each for _, each in arrived], None
        if events[0].text:
            meta = {key: value for each in events for key, value in each.meta.items()}
            state = Version(events[0].title, {key: value for key, value in meta.items() if value is not None})
        if any(each is event for each in events) and (state or before):
            self.changes += 1
            self.history[event.id].append(state)
        self.recent.append(event.id)
        return event
