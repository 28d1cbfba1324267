"""The event that carries every write, and the checks that make it safe to store.

An `Event` returned from here is exactly one of an upsert (`text` is a string), a patch (`meta` alone), a delete or
picks (`picked` is a list).
"""

import math
from typing import Any
from uuid import UUID

import msgspec

from nearkin.schema.errors import BadInput

MAX_ID_BYTES = 1 << 10
MAX_LABEL_BYTES = 1 << 10
MAX_TITLE_BYTES = 16 << 10
MAX_TEXT_BYTES = 16 << 20
MAX_META_BYTES = 64 << 10
MAX_META_DEPTH = 16
MAX_PICKED = 1000
MAX_VERSION = 2**63 - 1

_MAX_BYTES_PER_CHARACTER = 4
_LONGEST_META_TEXT = 6 * MAX_META_BYTES  # with every character as an escape
_JSON_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Event(msgspec.Struct, omit_defaults=True):
    """A patch is merged into the stored `meta` key by key, and a null value removes its key.

    An upsert with `keep_patches` leaves each patched key as it is, unless it changes its own value for that key.
    """

    id: str
    text: str | None = None
    title: str | None = None
    label: str | None = None
    meta: dict[str, Any] | None = None
    version: int | None = None
    patch: bool = False
    deleted: bool = False
    keep_patches: bool = False
    picked: list[str] | None = None

    @property
    def indexed_text(self) -> str:
        """The title and the text. A text that starts with its title would otherwise count those words twice."""
        text = self.text or ""
        return f"{self.title}\n{text}" if self.title and not text.startswith(self.title) else text


class MissingField(BadInput):
    """A record has no id or no text. When a whole file does, the cause is its field names."""


class _Unchecked(msgspec.Struct, gc=False):
    """What a sender may write."""

    id: str | int | None = None
    text: str | None = None
    title: str | None = None
    label: str | int | None = None
    meta: dict[str, Any] | None = None
    version: int | None = None
    patch: bool | None = None
    deleted: bool | None = None
    keep_patches: bool | None = None
    picked: list[str | int] | None = None


class _RawMeta(msgspec.Struct, gc=False):
    meta: msgspec.Raw = msgspec.Raw()


_encode_json = msgspec.json.Encoder().encode
_decode_unchecked = msgspec.json.Decoder(_Unchecked).decode


def encode(event: Event) -> bytes:
    return _encode_json(event)


def decode(value: bytes | None, key: bytes | None = None) -> Event:
    """Read a Kafka record or a line of JSON. The key is the id, and a null value deletes it."""
    if value is None:
        if not key:
            raise BadInput("a null value deletes the id in its key, but there is no key")
        return _checked(_Unchecked(id=id_in_key(key), deleted=True))
    try:
        if len(value) > _LONGEST_META_TEXT:
            _check_meta_unparsed(value)
        fields = _decode_unchecked(value)
    except _JSON_ERRORS as error:
        raise _unreadable(error) from None
    if key and fields.id is None:
        fields.id = id_in_key(key)
    event = _checked(fields)
    if key and key != event.id.encode():
        raise BadInput(f"the key {id_in_key(key)!r:.80} contradicts the id {event.id!r:.80}")
    return event


def from_record(record: Any) -> Event:
    """Read a dict. Dates, decimals and UUIDs in `meta` become the strings that JSON would carry."""
    if isinstance(record, dict) and isinstance(record.get("id"), UUID):
        record = record | {"id": str(record["id"])}
    if isinstance(record, dict) and isinstance(picked := record.get("picked"), list | tuple):
        record = record | {"picked": [str(other) if isinstance(other, UUID) else other for other in picked]}
    try:
        fields = msgspec.convert(record, _Unchecked)
        if fields.meta:
            _check_values(fields.meta)
        # The trip through JSON finds lone surrogates, and leaves nothing shared with the caller.
        return decode(_encode_json(fields))
    except BadInput:
        raise
    except msgspec.ValidationError as error:
        raise _unreadable(error) from None
    except UnicodeEncodeError:
        raise BadInput("a string holds a lone surrogate, which is not valid Unicode") from None
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError) as error:
        raise BadInput(f"cannot be written as JSON: {error}") from None


def parse_json(value: bytes) -> Any:
    """Any JSON value, with the same refusals as `decode`."""
    try:
        return msgspec.json.decode(value)
    except _JSON_ERRORS as error:
        raise _unreadable(error) from None


def id_in_key(key: bytes) -> str:
    try:
        return key.decode()
    except UnicodeDecodeError:
        raise BadInput("the key is not valid UTF-8") from None


def _checked(fields: _Unchecked) -> Event:
    if fields.id is None:
        raise MissingField("no `id`")
    identifier = _bounded("id", str(fields.id), MAX_ID_BYTES)
    if not identifier:
        raise BadInput("`id` is empty")
    text, title, meta, version = fields.text, fields.title, fields.meta, fields.version
    if version is not None and not 0 <= version <= MAX_VERSION:
        raise BadInput("`version` must be a whole number from 0 to 2^63-1")
    if fields.deleted:
        if fields.patch:
            raise BadInput("an event cannot be both `patch` and `deleted`")
        return Event(identifier, version=version, deleted=True)
    if fields.picked is not None and (fields.picked or (text is None and not fields.patch)):
        return _picks(identifier, fields)
    if meta:
        _check_meta(meta)
    if fields.patch:
        if meta is None or not (text is None and title is None and fields.label is None):
            raise BadInput("a patch changes `meta` alone: give `meta`, and no `text`, `title` or `label`")
        return Event(identifier, meta=meta, version=version, patch=True)
    if text is None:
        raise MissingField('no `text` (to change only `meta`, say "patch": true)')
    _bounded("text", text, MAX_TEXT_BYTES)
    if title is not None:
        _bounded("title", title, MAX_TITLE_BYTES)
    label = None if fields.label is None else _bounded("label", str(fields.label), MAX_LABEL_BYTES)
    return Event(identifier, text, title, label, meta, version, keep_patches=bool(fields.keep_patches))


def _picks(identifier: str, fields: _Unchecked) -> Event:
    if not (fields.text is None and fields.meta is None):
        raise BadInput("`picked` is an event of its own: send it with `id` alone")
    if len(picked := fields.picked or []) > MAX_PICKED:
        raise BadInput(f"`picked` has {len(picked):,} ids, over the limit of {MAX_PICKED:,}")
    if "" in picked:
        raise BadInput("`picked` has an empty id")
    return Event(identifier, picked=[_bounded("picked", str(other), MAX_ID_BYTES) for other in picked])


def _bounded(name: str, value: str, limit: int) -> str:
    if len(value) * _MAX_BYTES_PER_CHARACTER > limit and (size := len(value.encode())) > limit:
        raise BadInput(f"`{name}` is {size:,} bytes, over the limit of {limit:,}")
    return value


def _check_meta_unparsed(value: bytes) -> None:
    """Parsed, small lists take twenty times the room of their text."""
    text = msgspec.json.decode(value, type=_RawMeta).meta
    if len(text) > _LONGEST_META_TEXT and (size := len(msgspec.json.format(text, indent=-1))) > _LONGEST_META_TEXT:
        raise BadInput(f"`meta` is {size:,} bytes, over the limit of {MAX_META_BYTES:,}")


def _check_meta(meta: dict[str, Any]) -> None:
    try:
        encoded = _encode_json(meta)
    except RecursionError as error:
        raise _unreadable(error) from None
    if len(encoded) > MAX_META_BYTES:
        raise BadInput(f"`meta` is {len(encoded):,} bytes, over the limit of {MAX_META_BYTES:,}")
    # Counting brackets spares the walk for nearly every event.
    if encoded.count(b"{") + encoded.count(b"[") > MAX_META_DEPTH:
        _check_values(meta)


def _check_values(value: Any, depth: int = 1) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise BadInput(f"`meta` holds {value}, which JSON cannot carry")
    if isinstance(value, dict | list | tuple | set | frozenset):
        if depth > MAX_META_DEPTH:
            raise BadInput(f"`meta` is nested more than {MAX_META_DEPTH} deep")
        for item in value.values() if isinstance(value, dict) else value:
            _check_values(item, depth + 1)


def _unreadable(error: Exception) -> BadInput:
    if isinstance(error, UnicodeDecodeError):
        return BadInput("not valid UTF-8")
    if isinstance(error, RecursionError):
        return BadInput("nested too deeply")
    if isinstance(error, msgspec.ValidationError):
        return BadInput(f"wrong value: {error}".replace("`$.", "`"))
    return BadInput(f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}")
