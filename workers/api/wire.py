"""From a request to checked values, and from values and errors to responses."""

import logging
import re
from collections.abc import Hashable, Iterable
from functools import cache
from http import HTTPStatus
from typing import Any, TypeVar, cast
from urllib.parse import parse_qsl, unquote

import msgspec
from litestar import Request, Response
from litestar.exceptions import HTTPException, InternalServerException
from litestar.exceptions.http_exceptions import RequestEntityTooLarge
from litestar.response.base import ASGIResponse

from nearkin.schema.errors import BadInput, Unavailable, UnknownDocument
from nearkin.schema.events import parse_json
from nearkin.schema.messages import MAX_BODY_BYTES, MAX_QUERIES, Problem, Refused
from workers.observability import metrics

SMALL_REQUEST_BYTES = 4096  # handing so little to a thread would cost more than the work
MAX_JSON_VALUES = 2_000_000
DOCUMENT_PATHS = ["/documents", "/documents/{path:path}"]

T = TypeVar("T")
B = TypeVar("B")
AnyRequest = Request[Any, Any, Any]

# curl -d says that it sends a form. A real form is percent-encoded, so no page can make one that reads as JSON.
_JSON_TYPES = ("", "application/json", "application/x-www-form-urlencoded")
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STATUSES = {UnknownDocument: 404, BadInput: 400, Unavailable: 503}
_ERRORS = {
    400: "bad_input",
    401: "unauthorized",
    403: "forbidden",
    404: "unknown_document",
    405: "method_not_allowed",
    413: "too_large",
    415: "not_json",
    503: "unavailable",
}

log = logging.getLogger(__name__)
encode = msgspec.json.Encoder().encode


class Nothing(msgspec.Struct):
    """The parameters of a route that has none."""


def parameters(request: AnyRequest, kind: type[T]) -> T:
    """The query string. An unknown or doubled name is refused: passing over a filter would leak what it hides."""
    repeatable, values = _repeatable(cast(Hashable, kind)), dict[str, Any]()
    try:
        pairs = parse_qsl(request.scope["query_string"].decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise BadInput("the query string is not valid UTF-8") from None
    for name, value in pairs:
        if name not in repeatable:
            raise BadInput(f"unknown parameter {name!r:.80}: this takes {', '.join(repeatable) or 'none'}")
        if repeatable[name]:
            values.setdefault(name, []).append(value)
        elif name in values:
            raise BadInput(f"the parameter `{name}` is given twice")
        else:
            values[name] = value
    return convert(values, kind, strict=False)


def document_id(request: AnyRequest, in_query: str | None) -> str:
    """From the path as it was sent: the router tidies slashes away, which would name another document."""
    try:
        in_path = unquote(request.scope["raw_path"].decode().partition("/documents/")[2], errors="strict")
    except UnicodeDecodeError:
        raise BadInput("the id is not valid UTF-8") from None
    if bool(in_path) == (in_query is not None):
        raise BadInput("give the id once, as /documents/ID or as /documents?id=ID")
    return in_query or in_path


def convert(value: Any, kind: type[T], strict: bool = True) -> T:
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise BadInput(f"{error!s:.300}".replace("`$.", "`")) from None


async def body(request: AnyRequest) -> bytes:
    if (kind := request.content_type[0].lower()) not in _JSON_TYPES:
        raise HTTPException(f"send JSON with `Content-Type: application/json`, not {kind!r:.80}", status_code=415)
    if "upgrade" in request.headers:  # as Java's client asks for by default; httptools then drops the body
        raise BadInput("a request with a body cannot ask for an upgrade: set the client to HTTP/1.1")
    try:
        return await request.body()
    except InternalServerException:
        raise BadInput("the client left before it had sent the body") from None
    except RequestEntityTooLarge:
        raise too_large(f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB") from None


def decode(json: bytes, kind: type[T]) -> T:
    check_size(json)
    return convert(parse_json(json), kind)


def queries(json: bytes, one: type[T], batch: type[B]) -> T | B:
    check_size(json)
    value = parse_json(json)
    if not isinstance(value, dict) or "queries" not in value:
        return convert(value, one)
    if isinstance(value["queries"], list) and len(value["queries"]) > MAX_QUERIES:
        raise too_large(f"{len(value['queries']):,} queries are over the limit of {MAX_QUERIES:,}")
    return convert(value, batch)


def batch_of(found: Iterable[Any]) -> bytes:
    answers: list[msgspec.Raw] = []
    try:
        for answer in found:  # encoded one by one, as encoding them all at once would hold the GIL throughout
            answers.append(msgspec.Raw(encode(answer)))
    except (BadInput, UnknownDocument) as error:
        raise type(error)(f"{error} - at `queries[{len(answers)}]`") from None
    return encode({"answers": answers})


def check_size(json: bytes) -> None:
    """Before decoding, as a body of tiny values would take thirty times its size in memory."""
    if _marks(json) > MAX_JSON_VALUES and _marks(_JSON_STRING.sub(b"", json, MAX_JSON_VALUES)) > MAX_JSON_VALUES:
        raise too_large(f"the body is over the limit of {MAX_JSON_VALUES:,} JSON values")


def too_large(message: str) -> HTTPException:
    return HTTPException(message, status_code=413)


def reply(value: Any, status: int = 200, staleness: float | None = None) -> ASGIResponse:
    """Takes a value, or the JSON that a thread has made of a large one."""
    return _Reply(value if isinstance(value, bytes) else encode(value), status, staleness)


class _Reply(ASGIResponse):
    """Litestar's general handling of headers and cookies would be a twentieth of a query's time."""

    def __init__(self, json: bytes, status: int, staleness: float | None) -> None:
        self.body, self.status_code, self.background, self.is_head_response = json, status, None, False
        self._headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(json))]
        if staleness is not None:
            self._headers.append((b"nearkin-staleness", b"%.3f" % staleness))

    def encode_headers(self) -> list[tuple[bytes, bytes]]:
        return self._headers


def problem(request: AnyRequest, error: Exception) -> Response[Problem]:
    status, found, headers = _explained(error)
    metrics.HTTP_ERRORS.labels(status).inc()
    return Response(found, status_code=status, headers=headers, media_type="application/json")


def _explained(error: Exception) -> tuple[int, Problem, dict[str, str] | None]:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            found = Problem(_ERRORS[status], str(error), error.refused if isinstance(error, Refused) else [])
            return status, found, {"Retry-After": "1"} if status == 503 else None
    if not isinstance(error, HTTPException):
        log.error("a request failed", exc_info=error)
        return 500, Problem("internal", "the server failed, and has logged why"), None
    if error.status_code == HTTPStatus.NOT_FOUND:
        return 404, Problem("unknown_path", "no such path: /openapi.json lists them"), None
    return error.status_code, Problem(_ERRORS.get(error.status_code, "internal"), error.detail), error.headers


def _marks(json: bytes) -> int:
    return sum(json.count(mark) for mark in (b",", b"[", b"{"))


@cache
def _repeatable(kind: Any) -> dict[str, bool]:
    return {field.name: field.default_factory is list for field in msgspec.structs.fields(kind)}
