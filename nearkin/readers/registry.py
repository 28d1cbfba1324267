"""Avro and JSON that name their schema in a registry, as the records that Kafka Connect's JSON converter would give."""

import base64
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from functools import lru_cache
from io import BytesIO
from typing import Any
from urllib.parse import quote
from uuid import UUID

import httpx

from nearkin.readers import connect
from nearkin.schema import events
from nearkin.schema.errors import BadInput, Unavailable
from nearkin.settings import without_credentials

try:
    import fastavro
except ImportError:
    raise BadInput("a schema registry needs an extra: pip install 'nearkin[avro]'") from None

_NO_SUCH_SCHEMA = 40403
_ANY = {"type": "null"}

_Read = Callable[[bytes], dict[str, Any]]


class Registry:
    """`most_values` bounds what one record may build."""

    def __init__(self, url: str, most_values: int) -> None:
        if not url.startswith(("http://", "https://")):
            raise BadInput("schema_registry must be a URL that starts with http:// or https://")
        login = httpx.URL(url)
        self._address, self._most_values = without_credentials(url), most_values
        auth = (login.username, login.password) if login.userinfo else None
        self._http = httpx.Client(base_url=self._address, auth=auth, timeout=8)  # its log shows the URL
        self._reader = lru_cache(1000)(self._fetch)

    def read(self, framed: bytes) -> dict[str, Any]:
        """`schema` and `payload`. Raises `Unavailable` unless the fault is the record's."""
        return self._reader(int.from_bytes(framed[1:5]))(framed[5:])

    def _fetch(self, number: int) -> _Read:
        found = self._get(f"/schemas/ids/{number}")
        if (kind := found.get("schemaType", "AVRO")) not in ("AVRO", "JSON"):
            raise BadInput(f"schema {number} is {kind!s:.20}, and only Avro and JSON are read")
        try:
            if kind == "JSON":
                schema = _of_json(events.parse_json(found["schema"].encode()))
                return lambda data: {"schema": schema, "payload": events.parse_json(data)}
            named: dict[str, Any] = {}
            avro = self._parsed(found, named)
            schema = _of_avro(avro, named, frozenset())
        except Unavailable:
            raise
        except Exception as error:  # fastavro's have no common base
            raise BadInput(f"cannot use schema {number}: {error!s:.200}") from None

        def read(data: bytes) -> dict[str, Any]:
            stream = _Counted(data, self._most_values) if len(data) > self._most_values else BytesIO(data)
            try:
                payload = _plain(fastavro.schemaless_reader(stream, avro, None))
                if stream.tell() != len(data):
                    raise ValueError("bytes are left over")
            except Exception as error:
                raise BadInput(f"not Avro of schema {number}: {str(error) or 'it ends early':.200}") from None
            return {"schema": schema, "payload": payload}

        return read

    def _parsed(self, found: dict[str, Any], named: dict[str, Any]) -> Any:
        for other in found.get("references") or ():
            if other["name"] not in named:
                self._parsed(self._get(f"/subjects/{quote(other['subject'], '')}/versions/{other['version']}"), named)
        return fastavro.parse_schema(events.parse_json(found["schema"].encode()), named)

    def _get(self, path: str) -> dict[str, Any]:
        try:
            response = self._http.get(path)
            answer = response.json() if response.status_code in (200, 404) else {}
            if response.is_success and isinstance(answer["schema"], str):
                return dict(answer)
            missing, cause = answer.get("error_code") == _NO_SUCH_SCHEMA, f"status {response.status_code}"
        except httpx.HTTPError as error:
            missing, cause = False, str(error)
        except (ValueError, KeyError, TypeError, AttributeError):
            missing, cause = False, "its answer is not a registry's"
        if missing:
            raise BadInput(f"the schema registry at {self._address} has no {path}")
        raise Unavailable(f"cannot get {path} from the schema registry at {self._address}: {cause}")


class _Counted(BytesIO):
    """Each value takes at least one read."""

    def __init__(self, data: bytes, most: int) -> None:
        super().__init__(data)
        self._left = self._most = most

    def read(self, size: int | None = -1) -> bytes:
        self._left -= 1
        if self._left < 0:
            raise ValueError(f"it holds over {self._most:,} values")
        return super().read(size)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, date | time):
        return value.isoformat()
    return connect.number(value) if isinstance(value, Decimal) else str(value) if isinstance(value, UUID) else value


def _of_avro(schema: Any, named: dict[str, Any], within: frozenset[str]) -> connect.Schema:
    """The Avro converter keeps Connect's names for the types that Avro lacks."""
    if isinstance(schema, list):
        options = [option for option in schema if option != "null"]
        return _of_avro(options[0], named, within) if len(options) == 1 else _ANY
    if isinstance(schema, str):
        return _of_avro(named[schema], named, within) if schema in named and schema not in within else _ANY
    within |= {schema.get("name", "")}
    return {
        "name": schema.get("connect.name", ""),
        "parameters": schema.get("connect.parameters", {"scale": schema.get("scale", 0)}),
        "items": _of_avro(schema.get("items", "null"), named, within),
        "fields": [_of_avro(f["type"], named, within) | {"field": f["name"]} for f in schema.get("fields", ())],
    }


def _of_json(schema: Any) -> connect.Schema:
    """The JSON Schema converter keeps them as titles."""
    if not isinstance(schema, dict):
        return _ANY
    if len(options := [option for option in schema.get("oneOf", ()) if option.get("type") != "null"]) == 1:
        return _of_json(options[0])
    return {
        "name": schema.get("title", ""),
        "parameters": schema.get("connect.parameters", {"scale": 0}),
        "items": _of_json(schema.get("items")),
        "fields": [_of_json(field) | {"field": name} for name, field in schema.get("properties", {}).items()],
    }
