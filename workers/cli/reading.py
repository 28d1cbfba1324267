"""Reading the files that a command is given, and telling of the records that cannot be used."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from nearkin.schema.events import Event
from nearkin.settings import Settings
from workers.cli.output import plain, print_json, say

T = TypeVar("T")

_QUERIES_AT_ONCE = 256
_KEYS_SHOWN = 100
_VERBS = {"Refusal": "refused", "Skipped": "skipped", "Note": "note on"}


class Reading:
    """`refused` grows as `events` is read."""

    def __init__(self, settings: Settings, paths: list[str]) -> None:
        from nearkin import readers
        from nearkin.readers.mapping import Mapping

        self._paths, self._total, self._mapping = paths, readers.total_bytes(paths), Mapping.from_settings(settings)
        self._encoding = settings.encoding
        self.refused = 0

    def events(self, stage: str, report: Callable[[str, int, int | None], None], need_id: bool) -> Iterator[Event]:
        from nearkin import readers

        read, keys = 0, dict[str, None]()

        def advance(size: int) -> None:
            nonlocal read
            report(stage, read := read + size, self._total)

        for item in readers.read(self._paths, self._mapping, advance, need_id=need_id, encoding=self._encoding):
            if isinstance(item, Event):
                if item.meta and len(keys) <= _KEYS_SHOWN and not item.meta.keys() <= keys.keys():
                    keys |= dict.fromkeys(item.meta)
                yield item
            else:
                self.refused += isinstance(item, readers.Refusal)
                say(f"{_VERBS[type(item).__name__]} {item.source}: {item.reason}")
        if keys and need_id:
            shown = ", ".join(f"{key:.40}" for key in islice(keys, _KEYS_SHOWN))
            say(f"kept as meta: {shown}{' and more' * (len(keys) > _KEYS_SHOWN)}")


def answer_file(
    settings: Settings,
    path: str,
    answer: Callable[[list[str]], Sequence[T]],
    show: Callable[[T, str], None],
    json: bool,
) -> int:
    """A record that is refused gets an empty answer, so that line N still answers record N. Returns the exit code."""
    from nearkin import readers
    from nearkin.readers.mapping import Mapping

    read = readers.read([path], Mapping.from_settings(settings), need_id=False, encoding=settings.encoding)
    items, refused = (item for item in read if isinstance(item, Event | readers.Refusal)), False
    while batch := list(islice(items, _QUERIES_AT_ONCE)):
        texts = [item.indexed_text if isinstance(item, Event) else "" for item in batch]
        for item, found in zip(batch, answer(texts), strict=True):
            if not isinstance(item, Event):
                refused = True
                say(f"refused {item.source}: {item.reason}")
            if json:
                print_json(found)
            elif isinstance(item, Event):
                print(plain(item.id), flush=True)
                show(found, "  ")
    return int(refused)
