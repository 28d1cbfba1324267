"""Where a collection's events come from and how they are read. It is recorded, so that all processes agree."""

from collections.abc import Iterable

import msgspec

from indexer.store.connection import Connection
from indexer.store.records import common_key
from nearkin.schema.errors import BadInput
from nearkin.settings import Settings

MAPPING = (
    *("envelope", "key_format", "id_field", "text_field", "title_field", "label_field", "version_field"),
    "meta_fields",
)
NAMES = ("topic", *MAPPING)

Source = dict[str, str | None]


def of(settings: Settings) -> Source:
    return {name: getattr(settings, name) for name in NAMES} | {"topic": settings.events_topic}


def recorded(redis: Connection, collection: str) -> Source | None:
    stored = redis("GET", common_key(collection, "source"))
    return dict.fromkeys(NAMES) | msgspec.json.decode(stored, type=Source) if stored else None


def record(redis: Connection, settings: Settings, replace: bool = False) -> None:
    """Unless told to `replace`, the first to come decides."""
    from nearkin.readers.mapping import Mapping

    if not replace and recorded(redis, settings.collection):  # a full Redis would refuse the write
        return
    Mapping.from_settings(settings)  # one that no worker could start with must not bind the others
    redis("SET" if replace else "SETNX", common_key(settings.collection, "source"), msgspec.json.encode(of(settings)))


def agreed(redis: Connection, given: Settings, checked: Iterable[str] = ("topic",)) -> Settings:
    """The settings with the recorded source, if there is one. Raises if one of `checked` was given otherwise."""
    if not (source := recorded(redis, given.collection)):
        return given
    ours = msgspec.structs.replace(given, **source)
    differences = [
        f"{name} is {source[name] or 'not set'} for the collection, but {value} here"
        for name in checked
        if (value := getattr(given, name)) not in (None, source[name])
        and (name == "topic" or _meaning(ours) != _meaning(msgspec.structs.replace(ours, **{name: value})))
    ]
    if differences:
        raise BadInput(
            f"{'; '.join(differences)}. Leave it out to use that of collection {given.collection!r}, or change that "
            "with `nearkin source --change`"
        )
    return ours


def _meaning(settings: Settings) -> object:
    """The same for a default that is spelt out, and for meta fields in any order."""
    from nearkin.readers.mapping import Mapping

    mapping = Mapping.from_settings(settings)
    return msgspec.structs.replace(mapping, meta=tuple(sorted(mapping.meta)))
