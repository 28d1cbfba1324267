"""Responses whose size follows what is stored, in memory that does not.

Their JSON is a list of parts. A long title or meta is not copied into it: that part is a view of the index's own bytes.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, TypeVar

import msgspec
from anyio import from_thread
from litestar import Response
from litestar.response.streaming import ASGIStreamingResponse
from litestar.types import Receive, Send
from msgspec import Raw

from indexer.search.searcher import Searcher
from nearkin.schema.errors import BadInput, UnknownDocument
from workers.api.budget import FREE_BYTES
from workers.api.request import Request
from workers.api.service import Pool

T = TypeVar("T")
Part = bytes | Raw

_LONG_BYTES = 512
_PART_BYTES = 64  # what Python spends on one
_CHUNK_BYTES = 128 << 10
_HOLE = b"\0"  # which JSON never has


class _RawInfo(msgspec.Struct, gc=False):
    title: Raw = None  # type: ignore[assignment]
    meta: Raw = None  # type: ignore[assignment]
    label: str | None = None


read_info = msgspec.json.Decoder(_RawInfo).decode
_encode = msgspec.json.Encoder().encode


class Reply(Response[T]):
    def __init__(self, parts: list[Part], staleness: float | None = None) -> None:
        self._parts, self._staleness = parts, staleness

    def to_asgi_response(self, *_: Any, **__: Any) -> Any:
        return self._send

    async def _send(self, scope: Any, receive: Receive, send: Send) -> None:
        """Litestar's own response would add a tenth to a query, by how it builds its headers."""
        size = sum(map(len, self._parts))
        headers = {"content-length": str(size)}
        if self._staleness is not None:
            headers["nearkin-staleness"] = f"{self._staleness:.3f}"
        if size > _CHUNK_BYTES:
            return await ASGIStreamingResponse(iterator=chunks(self._parts), headers=headers)(scope, receive, send)
        encoded = [(b"content-type", b"application/json"), *((k.encode(), v.encode()) for k, v in headers.items())]
        await send({"type": "http.response.start", "status": 200, "headers": encoded})
        await send({"type": "http.response.body", "body": b"".join(self._parts), "more_body": False})


async def build(request: Request, pool: Pool, parts: Iterable[Part], patient: bool = False) -> list[Part]:
    """Run through `parts` in a thread. Their memory counts against the budget until the response has been sent.

    Waiting for room holds the thread, so only bulky work may be `patient`.
    """
    budget, holder = request.service.replies, id(request.scope)

    def collect() -> list[Part]:
        found, size, held = [], 0, FREE_BYTES
        for part in parts:
            found.append(part)
            if (size := size + _PART_BYTES + (len(part) if type(part) is bytes else 0)) > held:
                from_thread.run(budget.hold, holder, held := size + size // 2, patient)
        return found

    return await pool.run(collect)


def parts_of(value: Any, documents: Iterable[Any] = ()) -> list[Part]:
    """`documents` are the hits or documents in `value` that `read_info` has read. They are left with holes."""
    long = []
    for each in documents:
        if each.title and len(each.title) > _LONG_BYTES:
            long.append(each.title)
            each.title = Raw(_HOLE)
        if each.meta and len(each.meta) > _LONG_BYTES:
            long.append(each.meta)
            each.meta = Raw(_HOLE)
    if not long:
        return [_encode(value)]
    first, *rest = _encode(value).split(_HOLE)
    return [first, *(part for pair in zip(long, rest, strict=True) for part in pair)]


def shown(searcher: Searcher, documents: list[Any]) -> list[Any]:
    """A scoped key gets no predicted category, which may be a label that only hidden documents have."""
    for each in documents if searcher.snapshot.filtered else ():
        if not each.label:
            each.category = each.confidence = None
    return documents


def result_of(work: Callable[..., Any], *arguments: Any) -> Iterator[Part]:
    """The work is done once the first part is asked for."""
    yield _encode(work(*arguments))


def batch_of(answers: Iterable[list[Part]]) -> Iterator[Part]:
    done = 0
    yield b'{"answers":['
    try:
        for parts in answers:
            yield from (b",", *parts) if done else parts
            done += 1
    except (BadInput, UnknownDocument) as error:
        raise type(error)(f"{error} - at `queries[{done}]`") from None
    yield b"]}"


async def chunks(parts: Iterable[Part]) -> AsyncIterator[bytes]:
    chunk = bytearray()
    for whole in parts:
        part = memoryview(whole)
        for start in range(0, len(part), _CHUNK_BYTES):
            chunk += part[start : start + _CHUNK_BYTES]
            if len(chunk) >= _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
                await asyncio.sleep(0)  # sending waits only for a client that is behind
    yield bytes(chunk)
