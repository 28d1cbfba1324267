"""A Kafka record's key and value as the change that they stand for, whoever wrote them."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from nearkin.kafka import topics
from nearkin.kafka.broker import NATIVE_HEADER
from nearkin.kafka.records import KEY_END, Headers
from nearkin.readers import connect, keys
from nearkin.readers.mapping import Change, Mapping, Partial
from nearkin.schema import events
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event
from nearkin.settings import Settings

# Parsed, a value takes up to a hundred bytes, however short its text.
MAX_VALUES = 2_000_000
# A string may take four bytes for each of its characters. Debezium can send the longest text twice.
MAX_UNESCAPED_BYTES = 3 * events.MAX_TEXT_BYTES
MAX_KEY_BYTES = 1 << 20

_NATIVE_NAME, _NATIVE_VALUE = NATIVE_HEADER[0].encode(), NATIVE_HEADER[1]
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)

log = logging.getLogger(__name__)


def is_native(headers: Headers) -> bool:
    return headers.get(_NATIVE_NAME) == _NATIVE_VALUE


class TopicReader:
    """Its methods raise `BadInput` for a record's fault, and `Unavailable` while the schema registry is."""

    CLOCKS = 4

    def __init__(self, settings: Settings) -> None:
        self._mapping = Mapping.from_settings(settings)
        self._unmapped = self._mapping.is_native
        self._json_keys = msgspec.structs.replace(self._mapping, key_format="auto")
        # A table's row says nothing of the keys that were patched here.
        self._keeps_patches = topics.is_foreign(settings) or self._mapping.envelope == "debezium"
        self._needs_types = self._mapping.envelope == "debezium" and bool(self._mapping.meta)
        self._tables: set[str] = set()
        self._on_table: Callable[[str], object] = lambda _: None
        self._registry = None
        if settings.schema_registry:
            from nearkin.readers.registry import Registry

            self._registry = Registry(settings.schema_registry, MAX_VALUES)

    def read(self, key: bytes | None, value: bytes | BadInput | None, native: bool) -> Change:
        if isinstance(value, BadInput):
            raise value
        if value and len(value) > MAX_VALUES:
            _require_room(value)
        if key and len(key) > MAX_KEY_BYTES:
            raise BadInput(f"the key is {len(key):,} bytes, over the limit of {MAX_KEY_BYTES:,}")
        if native:
            return events.decode(value, key and key.partition(KEY_END)[0])
        framed = value and value[0] == 0 and keys.is_framed(value)
        if self._unmapped and not framed and not (self._registry and key and keys.is_framed(key)):
            change = self._mapping.read(value, key.partition(KEY_END)[0] if key and value else key)
        else:
            record = None if value is None else self._parsed(value)
            change = self._mapping.change(record, lambda: self._id_in(key), tombstone=value is None)
            if record and self._mapping.envelope == "debezium":
                self._note(*connect.unwrapped(record))
        if self._keeps_patches:
            event = change.event if isinstance(change, Partial) else change
            if isinstance(event, Event) and event.text is not None:
                event.keep_patches = True
        return change

    def id_in_header(self, key: bytes) -> Any:
        """Connect writes a key into a header as JSON, whatever converter it has for keys. None if it cannot be read."""
        with suppress(BadInput):
            return self._id_in(key) if keys.is_framed(key) else self._json_keys.id_in_key(key)
        return None

    def clocks(self, value: bytes) -> list[int | None]:
        """`CLOCKS` numbers that rise from one Debezium change to the next, the surest first."""
        change = connect.unwrapped(self._parsed(value))[0]
        found = [_in_source(change, "lsn"), *(_in(change, name) for name in ("ts_ns", "ts_us", "ts_ms"))]
        return [clock if isinstance(clock, int) else None for clock in found]

    def watch_tables(self, on_table: Callable[[str], object]) -> None:
        """From now on, tell the name of each table that Debezium's changes come from, once."""
        self._tables, self._on_table = set(), on_table

    def _id_in(self, key: bytes | None) -> Any:
        if self._registry and key and self._mapping.key_format == "auto" and keys.is_framed(key):
            key = msgspec.json.encode(self._registry.read(key))
        return self._mapping.id_in_key(key)

    def _parsed(self, value: bytes) -> Any:
        if not keys.is_framed(value):
            return events.parse_json(value)
        if self._registry:
            return self._registry.read(value)
        if not value.startswith(b'{"', 5):
            raise BadInput("the value is in a schema registry's format: set NEARKIN_SCHEMA_REGISTRY")
        return events.parse_json(value[5:])

    def _note(self, change: Any, schema: connect.Schema) -> None:
        if self._needs_types and not schema and _in(change, "after"):
            self._warn_of_types()
        if _in_source(change, "table") and len(self._tables) < 2:
            table = ".".join(str(_in_source(change, part))[:200] for part in ("db", "schema", "table"))
            if table not in self._tables:
                self._on_table(table)
                self._tables.add(table)

    def _warn_of_types(self) -> None:
        self._needs_types = False
        log.warning(
            "Debezium's records have no schema, so in `meta` a numeric column stays base64, a date or time a count, "
            "and JSON a string, and filters on them will be wrong. Set value.converter.schemas.enable=true on the "
            "connector, or else decimal.handling.mode=double and time.precision.mode=isostring"
        )


def _in(record: Any, name: str) -> Any:
    return record.get(name) if isinstance(record, dict) else None


def _in_source(change: Any, name: str) -> Any:
    return _in(_in(change, "source"), name)


def _require_room(value: bytes) -> None:
    """Refuse, before it is parsed, what would take too much memory then."""
    if len(value) > MAX_UNESCAPED_BYTES:
        size = len(value) - 5 * (value.count(rb"\u") - value.count(rb"\\u"))
        if size > MAX_UNESCAPED_BYTES:
            raise BadInput(f"the record is {size:,} bytes without escapes, over the limit of {MAX_UNESCAPED_BYTES:,}")
    is_avro = keys.is_framed(value) and value[5] not in b"{[ \t\r\n"  # whose reader counts for itself
    if not is_avro and sum(map(value.count, (b",", b"[", b"{"))) > MAX_VALUES:
        bare, strings = _STRING.subn(b"", value, MAX_VALUES + 1)
        if max(strings, sum(map(bare.count, (b",", b"[", b"{")))) > MAX_VALUES:
            raise BadInput(f"the record holds over {MAX_VALUES:,} JSON values")
