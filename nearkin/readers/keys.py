"""The id in the Kafka key of a record that was written for something else. A wrong guess would delete nothing."""

import re
from typing import Any, Literal

from nearkin.readers import connect
from nearkin.schema import events
from nearkin.schema.errors import BadInput

KeyFormat = Literal["auto", "text", "long"]

_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_STRUCT = re.compile(r"Struct\{(.*)\}", re.DOTALL)
_ENCODED = re.compile(rb'Struct\{.*\}|\{\s*".*\}|".*"', re.DOTALL)
_FRAME_BYTES = 5


def is_plain_text(key: bytes) -> bool:
    return not _is_binary(key) and not _ENCODED.fullmatch(key)


def is_framed(data: bytes) -> bool:
    """As a schema registry's serializers write: a zero, the schema's id in four bytes, and then the data."""
    return len(data) > _FRAME_BYTES and data[0] == 0 and any(data[1:_FRAME_BYTES])


def read(key: bytes, format: KeyFormat) -> tuple[Any, connect.Schema]:
    """An id, or a dict that holds one, with its schema if it has any."""
    if format == "text":
        return events.id_in_key(key), {}
    if format == "long" or _is_binary(key):
        return _binary(key, format)
    if key.startswith((b"{", b'"')):
        return connect.unwrapped(events.parse_json(key))
    text = key.decode()
    if not (struct := _STRUCT.fullmatch(text)):
        return text, {}
    pairs = [pair.partition("=")[::2] for pair in re.split(r",(?=\w+=)", struct[1])]
    if len(dict(pairs)) < len(pairs) or any(value.startswith(("[B@", "Struct{")) for _, value in pairs):
        raise BadInput(f"cannot tell the id in the key {text!r:.80}: set the connector's key.converter to JSON")
    return dict(pairs), {}


def _binary(key: bytes, format: KeyFormat) -> tuple[Any, connect.Schema]:
    # A frame of eight bytes holds three of Avro or JSON, whose last is never past ASCII.
    if format == "auto" and is_framed(key) and not (len(key) == 8 and key[-1] >= 0x80):
        if key[_FRAME_BYTES:].startswith(b'{"'):
            return connect.unwrapped(events.parse_json(key[_FRAME_BYTES:]))
        other = " (if it is a Long, set key_format=long)" * (len(key) == 8)
        raise BadInput(f"the key is in a schema registry's format: set NEARKIN_SCHEMA_REGISTRY{other}")
    if len(key) not in (4, 8):
        raise BadInput(f"the key is {len(key)} bytes that are no Integer or Long{' and no text' * (format == 'auto')}")
    return int.from_bytes(key, signed=True), {}


def _is_binary(key: bytes) -> bool:
    return bool(_CONTROL.search(key)) or key.decode(errors="ignore").encode() != key
