"""A request whose body is read within the budget, and parsed off the event loop if it is large."""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator
from typing import Any, TypeVar, get_args
from urllib.parse import unquote

import litestar
import msgspec
from litestar.exceptions import HTTPException, InternalServerException
from litestar.exceptions.http_exceptions import RequestEntityTooLarge
from litestar.params import JSONBody, SkipValidation

from indexer.search.searcher import Searcher
from nearkin.schema.conditions import Where
from nearkin.schema.errors import BadInput
from nearkin.schema.events import parse_json
from nearkin.schema.messages import MAX_BODY_BYTES, MAX_QUERIES
from workers.api.problems import too_large
from workers.api.service import Service

SMALL_REQUEST_BYTES = 4096  # handing so little to a thread would cost more than the work
BULKY_BYTES = 256 << 10
BULKY_QUERIES = 20
MAX_JSON_VALUES = 2_000_000
DOCUMENT_PATHS = ["/documents", "/documents/{path:path}"]

T = TypeVar("T")
Body = SkipValidation[JSONBody[T]]  # `Request.json` has validated it

# curl -d says that it sends a form. A real form is percent-encoded, so no page can make one that reads as JSON.
_JSON_TYPES = ("", "application/json", "application/x-www-form-urlencoded")
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_BYTES_PER_VALUE = 64  # once parsed
_MAX_GZIP_MEMBERS = 10_000


class Request(litestar.Request[Any, Any, Any]):
    where: Where | None = None  # of a scoped key
    parameters: dict[str, Any]
    size = 0  # of the body, unpacked
    _unparsed: bytearray | None = None

    @property
    def service(self) -> Service:
        return self.app.state["service"]

    def searcher(self) -> Searcher:
        return self.service.searcher(self.where)

    async def json(self) -> Any:
        """As the handler's `data` is declared, unless it has a `decode` of its own."""
        body, self._unparsed, handler = await self.body(), None, self.route_handler
        decode, kind = handler.opt.get("decode", decode_as), handler.parsed_fn_signature.parameters["data"].annotation
        if self.size <= SMALL_REQUEST_BYTES:
            return decode(body, kind)
        return await (self.service.parsing if self.size > BULKY_BYTES else self.service.searching).run(
            decode, body, kind
        )

    async def body(self) -> Any:
        if self._unparsed is None:
            try:
                # Litestar would take an empty one for a missing parameter.
                self._unparsed = await self._read() or bytearray(b" ")
            except InternalServerException:
                raise BadInput("the client left before it had sent the body") from None
            except RequestEntityTooLarge:
                raise too_large(f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB") from None
            except zlib.error as error:
                raise BadInput(f"the body is not valid gzip: {str(error).rpartition(': ')[2]}") from None
        return self._unparsed

    async def _read(self) -> bytearray:
        if (kind := self.content_type[0].lower()) not in _JSON_TYPES:
            raise HTTPException(f"send JSON with `Content-Type: application/json`, not {kind!r:.80}", status_code=415)
        if (encoding := self.headers.get("content-encoding", "").lower()) not in ("", "identity", "gzip", "x-gzip"):
            raise HTTPException(f"send the body as it is or with gzip, not {encoding!r:.80}", status_code=415)
        if "upgrade" in self.headers:  # as Java's client asks for by default; httptools then drops the body
            raise BadInput("a request with a body cannot ask for an upgrade: set the client to HTTP/1.1")
        if (announced := self.content_length or 0) > MAX_BODY_BYTES:
            raise RequestEntityTooLarge
        body, values, budget = bytearray(), 0, self.service.bodies
        await budget.hold(id(self.scope), announced)
        async for chunk in _unzipped(self.stream()) if "gzip" in encoding else self.stream():
            self.size, values = self.size + len(chunk), values + _marks(chunk)
            if self.size > MAX_BODY_BYTES:
                raise RequestEntityTooLarge
            await budget.hold(id(self.scope), max(self.size, _BYTES_PER_VALUE * min(values, MAX_JSON_VALUES)))
            body += chunk
        return body

    def document_id(self, in_query: str | None) -> str:
        """From the path as it was sent: the router tidies slashes away, which would name another document."""
        try:
            in_path = unquote(self.scope["raw_path"].decode().partition("/documents/")[2], errors="strict")
        except UnicodeDecodeError:
            raise BadInput("the id is not valid UTF-8") from None
        if bool(in_path) == (in_query is not None):
            raise BadInput("give the id once, as /documents/ID or as /documents?id=ID")
        return in_query or in_path


def decode_as(json: bytes, kind: Any) -> Any:
    """`kind` is a struct, or the union of a query and a batch of them, which msgspec cannot tell apart."""
    check_size(json)
    value, (one, *batch) = parse_json(json), get_args(kind) or [kind]
    if not (batch and isinstance(value, dict) and "queries" in value):
        return msgspec.convert(value, one)
    if isinstance(value["queries"], list) and len(value["queries"]) > MAX_QUERIES:
        raise too_large(f"{len(value['queries']):,} queries are over the limit of {MAX_QUERIES:,}")
    return msgspec.convert(value, batch[0])


def check_size(json: bytes) -> None:
    """Before decoding, as a body of tiny values would take thirty times its size in memory."""
    if _marks(json) > MAX_JSON_VALUES and _marks(_JSON_STRING.sub(b"", json, MAX_JSON_VALUES)) > MAX_JSON_VALUES:
        raise too_large(f"the body is over the limit of {MAX_JSON_VALUES:,} JSON values")


def _marks(json: bytes) -> int:
    return sum(json.count(mark) for mark in (b",", b"[", b"{"))


async def _unzipped(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """In small steps, as a chunk can unpack to a thousand times its size."""
    members = (zlib.decompressobj(16 + zlib.MAX_WBITS) for _ in range(_MAX_GZIP_MEMBERS))
    member = next(members)
    async for chunk in chunks:
        while chunk:
            if member.eof and not (member := next(members, None)):  # type: ignore[assignment]
                raise too_large(f"the body is over the limit of {_MAX_GZIP_MEMBERS:,} gzip members")
            yield member.decompress(chunk, BULKY_BYTES)
            chunk = member.unused_data if member.eof else member.unconsumed_tail
            await asyncio.sleep(0)
    if not member.eof:
        raise zlib.error("it is cut short")
