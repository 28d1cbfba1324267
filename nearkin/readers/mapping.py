"""Events from records that were written for something else: other field names, nesting, Debezium's envelope."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple, Self

import msgspec

from nearkin.readers import connect, keys
from nearkin.schema import events
from nearkin.schema.booleans import truth
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event, MissingField
from nearkin.settings import Settings

NO_FIELD = "-"
_ENVELOPE = "$."
_ABSENT = msgspec.UNSET
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LEFT_OUT = object()


class Partial(NamedTuple):
    """An update without the long values that it left alone. `event` has the rest, and the other fields name those.

    `patch` is what can be done without the stored document.
    """

    event: Event
    text: bool
    title: bool
    label: bool
    meta: list[str] | Literal["all"]
    patch: Event


class Truncate(NamedTuple):
    """A table was emptied."""


Change = Event | Partial | Truncate


class Mapping(msgspec.Struct, frozen=True, kw_only=True):
    """Where each part of an event is found, as dotted paths. `meta` pairs a key with its path."""

    id: str = "id"
    text: tuple[str, ...] = ("text",)
    title: str = "title"
    label: str = "label"
    version: str = "version"
    meta: tuple[tuple[str, str], ...] = ()
    envelope: Literal["none", "debezium"] = "none"
    key_format: keys.KeyFormat = "auto"

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(
            id=settings.id_field or "id",
            text=_split(settings.text_field) or ("text",),
            title=settings.title_field or "title",
            label=settings.label_field or "label",
            # A table's own `version` column need not rise with every change, so it counts only when named.
            version=settings.version_field or (NO_FIELD if settings.envelope == "debezium" else "version"),
            meta=_meta_paths(settings.meta_fields),
            envelope=settings.envelope or "none",
            key_format=settings.key_format or "auto",
        )

    @property
    def is_native(self) -> bool:
        return self == _NATIVE

    def decode(self, value: bytes | None, key: bytes | None = None) -> Event:
        return as_event(self.read(value, key))

    def event(self, record: Any, fallback_id: str | None = None) -> Event:
        """Read a parsed record. `fallback_id` stands in if it has no id."""
        if self == _NATIVE and not _is_flattened_row(record):
            if fallback_id and isinstance(record, dict) and record.get("id") is None:
                record = record | {"id": fallback_id}
            return events.from_record(record)
        return as_event(self.change(record, lambda: fallback_id))

    def read(self, value: bytes | None, key: bytes | None = None) -> Change:
        """Read a Kafka record. Outside the native format the key matters only when the value has no id."""
        if self == _NATIVE:
            if value is None and key and not keys.is_plain_text(key):
                raise BadInput("the key of this null value is not an id in plain text: set id_field or key_format")
            if not (value and b'"__de' in value and _is_flattened_row(events.parse_json(value))):
                return events.decode(value, key)
        record = None if value is None else events.parse_json(value)
        return self.change(record, lambda: self.id_in_key(key), tombstone=value is None)

    def change(self, record: Any, other_id: Callable[[], Any], tombstone: bool = False) -> Change:
        """Read a parsed record. `other_id` is asked if it has no id."""
        debezium, wrapped = self.envelope == "debezium", record
        record, schema = connect.unwrapped(record)
        if not debezium and self.text[0].startswith("payload."):
            record, schema = wrapped, {}
        if record is None and (tombstone or debezium or wrapped is not None):
            if (identifier := other_id()) is None:
                raise BadInput(f"a null value deletes the id in its key, but the key holds no `{self.id}`")
            return events.from_record({"id": identifier, "deleted": True})
        if not isinstance(record, dict):
            raise BadInput("a record must be a JSON object")
        if not debezium:
            return self._mapped(_Row(record, schema, record), False, other_id)
        if record.get("op") == "t":
            return Truncate()
        row, deleted = _changed_row(record)
        row_schema = connect.fields_of(schema).get("before" if deleted else "after")
        return self._mapped(_Row(row, row_schema, record), deleted, other_id)

    def id_in_key(self, key: bytes | None) -> Any:
        found, schema = keys.read(key, self.key_format) if key else (None, {})
        if not isinstance(found, dict):
            return connect.typed(found, schema)
        row = _Row(found, schema, found)
        return row.find(self.id) if row.find(self.id) is not None else row.find(self.id.rpartition(".")[2])

    def _mapped(self, row: "_Row", deleted: bool, other_id: Callable[[], Any]) -> Event | Partial:
        if (identifier := row.find(self.id)) is None and (identifier := other_id()) is None:
            raise MissingField(f"no `{self.id}`")
        deleted, row_deleted = deleted or bool(truth(row.values.get("__deleted"))), deleted
        # The old row of a Debezium delete may hold zeros outside its key, and version 0 would lose.
        doubtful = deleted and not self.version.startswith(_ENVELOPE if row_deleted else "__")
        version = None if doubtful else row.find(self.version, _ABSENT, verbatim=True)
        deleted = deleted or bool(truth(row.values.get("deleted")))
        if version is _ABSENT and self.version not in ("version", NO_FIELD) and not deleted:
            raise BadInput(f"no `{self.version}` to take the version from")
        named = {"id": identifier, "version": _version(version)}
        if deleted:
            return events.from_record(named | {"deleted": True})

        found = {name: value for name, path in self.meta if (value := row.find(path, _ABSENT)) is not _ABSENT}
        unsent: Any = [name for name, value in found.items() if value is _LEFT_OUT]
        meta = {name: value for name, value in found.items() if value is not _LEFT_OUT}
        if not self.meta and (meta := row.find("meta")) is _LEFT_OUT:
            meta, unsent = {}, "all"
        parts = [part for path in self.text if (part := row.find(path, _ABSENT, verbatim=True)) is not _ABSENT]
        patch = named | {"patch": True, "meta": meta or {}}
        if not parts:
            if row.values.get("patch") is True:
                return events.from_record(patch)
            if row.values.get("picked") is not None:
                return events.from_record({"id": identifier, "picked": row.values["picked"]})
            raise MissingField(f"no `{'` or `'.join(self.text)}`")
        title, label = row.find(self.title, verbatim=True), row.find(self.label)
        left_out = _LEFT_OUT in parts, title is _LEFT_OUT, label is _LEFT_OUT
        named["text"] = self._joined([part for part in parts if part is not _LEFT_OUT])
        named["title"] = None if title is _LEFT_OUT else str(title) if type(title) is int else title
        named["label"] = None if label is _LEFT_OUT else label
        named["meta"] = {k: v for k, v in meta.items() if v is not None} or None if self.meta else meta
        event = events.from_record(named)
        return Partial(event, *left_out, unsent, events.from_record(patch)) if unsent or any(left_out) else event

    def _joined(self, parts: list[Any]) -> str:
        """A null is an empty text, as in a database; a list is a list of paragraphs or tags."""
        flat = [item for part in parts for item in (part if isinstance(part, list) else [part]) if item is not None]
        if not all(isinstance(item, str) for item in flat):
            raise BadInput(f"`{'`, `'.join(self.text)}` must hold a string or a list of strings")
        return "\n\n".join(filter(None, flat))


class _Row:
    def __init__(self, values: dict[str, Any], schema: connect.Schema | None, envelope: dict[str, Any]) -> None:
        self.values, self._fields, self._envelope = values, connect.fields_of(schema), envelope

    def find(self, path: str, absent: Any = None, verbatim: bool = False) -> Any:
        """`verbatim` leaves JSON as text and a time as a count."""
        if path == NO_FIELD:
            return absent
        if path.startswith(_ENVELOPE):
            value = _at(self._envelope, path.removeprefix(_ENVELOPE))
            return absent if value is _ABSENT else value
        column, _, rest = (path, "", "") if path in self.values else path.partition(".")
        value, schema = self.values.get(column, _ABSENT), self._fields.get(column)
        if connect.is_left_out(value):
            return _LEFT_OUT
        is_change = self.values is not self._envelope
        if value is not _ABSENT and (schema or is_change) and (rest or not verbatim or connect.is_decimal(schema)):
            value = connect.typed(value, schema)
            if (rest or column == "meta") and isinstance(value, str) and not schema:  # it can only be a JSON column
                value = events.parse_json(value.encode())
        value = _at(value, rest) if rest else value
        return absent if value is _ABSENT else value


_NATIVE = Mapping()


def as_event(change: Change) -> Event:
    """For a reader that has no stored documents to consult."""
    if isinstance(change, Truncate):
        raise BadInput("a truncate can be applied only by ingest, in its place in the topic")
    if isinstance(change, Partial) and not change.text:
        raise BadInput("the update leaves out a long value, which only ingest can fill in: snapshot the row again")
    return change.patch if isinstance(change, Partial) else change


def _is_flattened_row(record: Any) -> bool:
    """As Debezium's flattening transform writes it. Its columns may happen to have nearkin's own names."""
    return isinstance(record, dict) and ("__deleted" in record or any(map(connect.is_left_out, record.values())))


def _split(names: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (names or "").split(",") if name.strip())


def _meta_paths(names: str | None) -> tuple[tuple[str, str], ...]:
    """`author.name` is stored as `name`, and `author=author.name` as `author`."""
    paths: dict[str, str] = {}
    for entry in _split(names):
        name, _, path = (part.strip() for part in entry.rpartition("="))
        name = name or path.rpartition(".")[2]
        if paths.setdefault(name, path) != path:
            raise BadInput(f"meta fields {paths[name]} and {path} would both be `{name}`: rename one with NAME={path}")
    return tuple(paths.items())


def _at(value: Any, path: str) -> Any:
    """A key that itself holds dots, as flattened records have, comes before the nested reading."""
    while isinstance(value, dict):
        if path in value:
            return value[path]
        step, _, path = path.partition(".")
        value = value.get(step)
    return _ABSENT


def _changed_row(change: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The row of a Debezium change, and whether it was deleted."""
    operation = change.get("op")
    if operation == "d":
        return change["before"] if isinstance(change.get("before"), dict) else {}, True
    if operation not in ("c", "r", "u"):
        raise BadInput(f"not a Debezium row change: `op` is {operation!r:.20}, not c, r, u, d or t")
    if not isinstance(change.get("after"), dict):
        raise BadInput("not a Debezium row change: `after` is not an object")
    return change["after"], False


def _version(value: Any) -> Any:
    """Digits in a string are a number, and an ISO 8601 time is its microseconds since 1970 (UTC unless stated)."""
    if not isinstance(value, str):
        return None if value is _ABSENT else value
    with suppress(ValueError):
        if value.isdecimal():
            return int(value)
        moment = datetime.fromisoformat(value)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    raise BadInput(f"the version {value!r:.40} is no whole number or ISO 8601 time (--version-field - ignores it)")
