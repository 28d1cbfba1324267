"""Values as Kafka Connect and Debezium write them: wrapped with a schema, in their own types, or left out."""

import base64
import hashlib
import uuid
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from nearkin.schema import events
from nearkin.schema.errors import BadInput

Schema = dict[str, Any]

# What Debezium sends in place of a long PostgreSQL value that an update left alone, by the column's type.
_MARK = "__debezium_unavailable_value"
_MARK_BYTES = _MARK.encode()
_TEXT_MARKS = (_MARK, base64.b64encode(_MARK_BYTES).decode(), _MARK_BYTES.hex(), f'{{"{_MARK}":"{_MARK}"}}')
_MARK_UUID = str(uuid.UUID(bytes=hashlib.md5(_MARK_BYTES, usedforsecurity=False).digest(), version=3))
_OTHER_MARKS = (*([mark] for mark in (*_TEXT_MARKS, _MARK_UUID)), list(_MARK_BYTES), {_MARK: _MARK})

_EPOCH = datetime(1970, 1, 1)
_LONGEST_DECIMAL = 1000


def is_left_out(value: Any) -> bool:
    return value in _TEXT_MARKS if type(value) is str else type(value) in (list, dict) and value in _OTHER_MARKS


def unwrapped(record: Any) -> tuple[Any, Schema]:
    """The JSON converter wraps keys and values unless `schemas.enable` is off."""
    if isinstance(record, dict) and record.keys() == {"schema", "payload"}:
        return record["payload"], record["schema"] if isinstance(record["schema"], dict) else {}
    return record, {}


def fields_of(schema: Schema | None) -> dict[str, Schema]:
    try:
        return {field["field"]: field for field in schema.get("fields") or ()} if schema else {}
    except (TypeError, KeyError):
        raise BadInput("its `schema` is not one of Kafka Connect's") from None


def typed(value: Any, schema: Schema | None) -> Any:
    """Decimals as numbers, dates and times in ISO 8601, and JSON columns as what they hold."""
    if isinstance(value, dict) and value.keys() == {"scale", "value"} and schema is None:
        schema = {"name": "io.debezium.data.VariableScaleDecimal"}  # its shape gives it away
    if value is None or not schema:
        return value
    try:
        if reader := _READERS.get(schema.get("name", "")):
            return reader(value, schema)
        if isinstance(value, list):
            return [typed(item, schema.get("items")) for item in value]
        if isinstance(value, dict) and (fields := fields_of(schema)):
            return {name: typed(item, fields.get(name)) for name, item in value.items()}
        return value
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise BadInput(f"cannot read {value!r:.40} as its schema says: {error!s:.100}") from None


def is_decimal(schema: Schema | None) -> bool:
    return str((schema or {}).get("name")).endswith("Decimal")


def number(value: Decimal) -> int | float:
    return int(value) if value == value.to_integral_value() and value.adjusted() < _LONGEST_DECIMAL else float(value)


def _decimal(value: Any, scale: Any) -> Any:
    if not isinstance(value, str):  # `decimal.format=NUMERIC`
        return value
    if len(value) > _LONGEST_DECIMAL:
        raise ValueError("it is too long for a number")
    return number(Decimal(f"{int.from_bytes(base64.b64decode(value, validate=True), signed=True)}E{-int(scale)}"))


def _moment(per_day: int, part: Callable[[datetime], Any]) -> Callable[[Any, Schema], Any]:
    def read(value: Any, _: Schema) -> Any:
        if not isinstance(value, int):
            return value
        try:
            moment = _EPOCH + timedelta(microseconds=value * 86_400_000_000 // per_day)
        except OverflowError:  # as PostgreSQL's `infinity` does
            moment = datetime.max if value > 0 else datetime.min
        return part(moment).isoformat()

    return read


_UNITS = {"": 86_400 * 10**3, "Micro": 86_400 * 10**6, "Nano": 86_400 * 10**9}
_TIMES = {
    "Date": _moment(1, datetime.date),
    **{f"{unit}Time": _moment(per_day, datetime.time) for unit, per_day in _UNITS.items()},
    **{f"{unit}Timestamp": _moment(per_day, lambda moment: moment) for unit, per_day in _UNITS.items()},
}
_READERS: dict[str, Callable[[Any, Schema], Any]] = {
    "org.apache.kafka.connect.data.Decimal": lambda value, schema: _decimal(value, schema["parameters"]["scale"]),
    "io.debezium.data.VariableScaleDecimal": lambda value, _: _decimal(value["value"], value["scale"]),
    "io.debezium.data.Json": lambda value, _: events.parse_json(value.encode()),
    **{
        f"{home}.{n}": read
        for home in ("io.debezium.time", "org.apache.kafka.connect.data")
        for n, read in _TIMES.items()
    },
}
