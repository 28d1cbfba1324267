"""A file's JSON record as an event. Files come from pandas and databases, so they get more leeway than a topic."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec

from nearkin.readers.source import MAX_VALUES, NOT_UTF8, Source, is_deleted, with_hint
from nearkin.schema import events
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event, MissingField

_EXACT_FLOATS = 2**53
_MAX_LEFT_OUT = 30
_VALUES = rb'(?:(?:[^",\[{]++|"(?:[^"\\]++|\\.)*+")*+[,\[{]){%d}+'
# Passes a record that has an event's fields alone, without making their values.
_only_known_fields = msgspec.json.Decoder(
    msgspec.defstruct(
        "Known", [(name, msgspec.Raw, None) for name in Event.__struct_fields__], forbid_unknown_fields=True, gc=False
    )
).decode
_UNMAPPED = {*Event.__struct_fields__, "__deleted"} - {"id", "text", "title", "label", "version"}


class Fields:
    def __init__(self, source: Source) -> None:
        self._source, self._mapping = source, (mapping := source.mapping)
        paths = [
            mapping.id,
            *mapping.text,
            mapping.title,
            mapping.label,
            "deleted",
            *(path for _, path in mapping.meta),
        ]
        # Any `Version` that is no whole number would refuse its record, so that name alone must match exactly.
        self._spelling = {name.lower(): name for path in paths for name in (path, path.partition(".")[0])}
        self._used = {*self._spelling.values(), mapping.version, mapping.version.partition(".")[0], *_UNMAPPED}
        self._not_in_picks = {
            "meta",
            "patch",
            "deleted",
            *(path.partition(".")[0] for path in mapping.text),
            *mapping.text,
        }
        self._native, self._quick = mapping.is_native, mapping.is_native
        self.left_out: dict[str, None] = {}

    def event(self, value: bytes, line: int) -> Event:
        if self._quick:
            with suppress(BadInput, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                _only_known_fields(value)
                return self._mapping.decode(value)
        record = parse(value)
        if not isinstance(record, dict) or self._mapping.envelope == "debezium":
            return self._mapping.event(record, self._source.fallback_id(line))
        others = self._tidy(record)
        if record.get("picked") is not None and record.keys().isdisjoint(self._not_in_picks):
            # A log of clicks has times and users too, which are not meta, and need not follow the mapping.
            identifier = record.get(self._mapping.id, record.get("id"))
            return events.from_record({"id": identifier, "picked": record["picked"]})
        self._quick = self._native and not others  # the next record is probably like this one
        if not others or self._mapping.meta or not self._source.need_id:
            return self._mapping.event(record, self._source.fallback_id(line))
        if record.get("meta") is not None:
            event = self._mapping.event(record)
            if len(self.left_out) < _MAX_LEFT_OUT:
                self.left_out |= dict.fromkeys(others)
            return event
        meta = others if record.get("patch") else {key: item for key, item in others.items() if item is not None}
        try:
            return self._mapping.event(record | {"meta": meta or None})
        except MissingField:
            raise
        except BadInput as error:
            raise BadInput(with_hint(error)) from None

    def _tidy(self, record: dict[str, Any]) -> dict[str, Any]:
        """Bring the fields that are read to an event's spelling and types. Returns the others."""
        others = {}
        for key in [key for key in record if key not in self._used]:
            if (name := self._spelling.get(key.lower())) and name not in record:
                record[name] = record[key]
            else:
                others[key] = record[key]
        if not isinstance(record.get("picked"), list | None):  # a field that happens to have the name
            others["picked"] = record.pop("picked")
        for name in (self._mapping.id, self._mapping.label, self._mapping.version):
            # pandas makes floats of a column of integers that has a gap.
            if type(number := record.get(name)) is float and number.is_integer() and abs(number) < _EXACT_FLOATS:
                record[name] = int(number)
        if "deleted" in record:
            record["deleted"] = is_deleted(record["deleted"])
        # A null text beside nothing but `meta` is more likely a patch that does not say so.
        if record.get("text", "") is None and not record.get("patch") and (record.get("title") or "meta" not in record):
            record["text"] = ""
        return others


def parse(value: bytes) -> Any:
    """Python and pandas write a missing value as NaN, which is no JSON."""
    if len(value) > MAX_VALUES and re.match(_VALUES % (MAX_VALUES + 1), value):
        raise BadInput(f"a record is over the limit of {MAX_VALUES:,} values")
    try:
        return events.parse_json(value)
    except BadInput as error:
        if b"NaN" in value:
            with suppress(ValueError, RecursionError):
                return json.loads(value.decode(), parse_constant=lambda name: None if name == "NaN" else float(name))
        raise BadInput(NOT_UTF8) if "UTF-8" in str(error) else error from None
