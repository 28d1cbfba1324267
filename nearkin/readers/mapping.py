"""Events from records that were written for something else: other field names, nesting, Debezium's envelope."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

import msgspec

from nearkin.schema import events
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event, MissingField
from nearkin.settings import Settings

NO_FIELD = "-"
_ENVELOPE = "$."
_ABSENT = msgspec.UNSET
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# What Debezium sends in place of a long PostgreSQL value that an update left alone.
_UNCHANGED = ("__debezium_unavailable_value", ["__debezium_unavailable_value"])


class Mapping(msgspec.Struct, frozen=True, kw_only=True):
    """Where each part of an event is found, as dotted paths. `meta` pairs a key with its path."""

    id: str = "id"
    text: tuple[str, ...] = ("text",)
    title: str = "title"
    label: str = "label"
    version: str = "version"
    meta: tuple[tuple[str, str], ...] = ()
    envelope: Literal["none", "debezium"] = "none"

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
            envelope=settings.envelope,
        )

    @property
    def is_native(self) -> bool:
        return self == _NATIVE

    def decode(self, value: bytes | None, key: bytes | None = None) -> Event:
        """Read a Kafka record. Outside the native format the key matters only when the value has no id."""
        if self == _NATIVE:
            return events.decode(value, key)
        record = None if value is None else events.parse_json(value)
        if self.envelope == "debezium":
            record = _unwrapped(record)
        if record is None and (value is None or self.envelope == "debezium"):
            if (identifier := self._id_in_key(key)) is None:
                raise BadInput(f"a null value deletes the id in its key, but the key holds no `{self.id}`")
            return events.from_record({"id": identifier, "deleted": True})
        return self._mapped(record, key, None)

    def event(self, record: Any, fallback_id: str | None = None) -> Event:
        """Read a parsed record. `fallback_id` stands in if it has no id."""
        if self == _NATIVE:
            if fallback_id and isinstance(record, dict) and record.get("id") is None:
                record = record | {"id": fallback_id}
            return events.from_record(record)
        return self._mapped(_unwrapped(record) if self.envelope == "debezium" else record, None, fallback_id)

    def _mapped(self, record: Any, key: bytes | None, fallback_id: str | None) -> Event:
        if not isinstance(record, dict):
            raise BadInput("a record must be a JSON object")
        row, deleted = _changed_row(record) if self.envelope == "debezium" else (record, False)

        def find(path: str, absent: Any = None) -> Any:
            value = _at(record, path.removeprefix(_ENVELOPE)) if path.startswith(_ENVELOPE) else _at(row, path)
            return absent if value is _ABSENT or path == NO_FIELD else value

        identifier = find(self.id)
        if identifier is None and (identifier := self._id_in_key(key)) is None and (identifier := fallback_id) is None:
            raise MissingField(f"no `{self.id}`")
        # The old row of a Debezium delete may hold zeros outside its key, and version 0 would lose.
        version = None if deleted and not self.version.startswith(_ENVELOPE) else find(self.version, _ABSENT)
        deleted = deleted or row.get("deleted") in (True, "true")
        if version is _ABSENT and self.version not in ("version", NO_FIELD) and not deleted:
            raise BadInput(f"no `{self.version}` to take the version from")
        fields = {"id": identifier, "version": _version(version)}
        if deleted:
            return events.from_record(fields | {"deleted": True})

        found = {name: find(path, _ABSENT) for name, path in self.meta}
        meta = {name: value for name, value in found.items() if value not in (_ABSENT, *_UNCHANGED)}
        parts = [part for path in self.text if (part := find(path, _ABSENT)) is not _ABSENT]
        if any(part in _UNCHANGED for part in parts) or (row.get("patch") is True and not parts):
            return events.from_record(fields | {"patch": True, "meta": meta if self.meta else find("meta") or {}})
        if not parts:
            raise MissingField(f"no `{'` or `'.join(self.text)}`")
        fields["text"] = self._joined(parts)
        fields["title"] = str(title) if type(title := find(self.title)) is int else title
        fields["label"] = find(self.label)
        fields["meta"] = {k: v for k, v in meta.items() if v is not None} or None if self.meta else find("meta")
        return events.from_record(fields)

    def _joined(self, parts: list[Any]) -> str:
        """A null is an empty text, as in a database; a list is a list of paragraphs or tags."""
        flat = [item for part in parts for item in (part if isinstance(part, list) else [part]) if item is not None]
        if not all(isinstance(item, str) for item in flat):
            raise BadInput(f"`{'`, `'.join(self.text)}` must hold a string or a list of strings")
        return "\n\n".join(filter(None, flat))

    def _id_in_key(self, key: bytes | None) -> Any:
        """A key is the id as plain text or as a JSON string, or a JSON object that holds the id's field."""
        if not key:
            return None
        if not key.startswith((b"{", b'"')):
            return events.id_in_key(key)
        parsed = _unwrapped(events.parse_json(key))
        if not isinstance(parsed, dict):
            return parsed
        found = _at(parsed, self.id)
        return parsed.get(self.id.rpartition(".")[2]) if found is _ABSENT else found


_NATIVE = Mapping()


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


def _unwrapped(record: Any) -> Any:
    """Kafka Connect's JSON converter wraps keys and values unless `schemas.enable` is off."""
    return record["payload"] if isinstance(record, dict) and record.keys() == {"schema", "payload"} else record


def _changed_row(change: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The row of a Debezium change, and whether it was deleted."""
    operation = change.get("op")
    if operation == "d":
        return change["before"] if isinstance(change.get("before"), dict) else {}, True
    if operation not in ("c", "r", "u"):
        raise BadInput(f"not a Debezium row change: `op` is {operation!r:.20}, not c, r, u or d")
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
