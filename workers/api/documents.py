"""Reading documents: one, all their codes, or the groups of copies."""

from collections.abc import AsyncIterator
from itertools import islice

import msgspec
from litestar import get
from litestar.response.base import ASGIResponse
from litestar.response.streaming import ASGIStreamingResponse

from nearkin.schema.messages import Duplicates
from nearkin.schema.queries import Document
from workers.api import wire
from workers.api.guard import Access
from workers.api.service import service_of
from workers.api.wire import AnyRequest, Nothing

_LINES = "application/x-ndjson"
_DOCUMENTS_PER_CHUNK = 500


class Naming(msgspec.Struct):
    id: str | None = None


@get(wire.DOCUMENT_PATHS, access=Access.READ, takes=Naming, gives=Document)
async def document(request: AnyRequest) -> ASGIResponse:
    """A document's title, meta and codes."""
    service, document_id = service_of(request), wire.document_id(request, wire.parameters(request, Naming).id)
    found = await service.searching.run(service.replica.searcher().document, document_id)
    return wire.reply(found, staleness=service.replica.staleness)


@get("/codes", access=Access.READ, gives=Document, media_type=_LINES)
async def codes(request: AnyRequest) -> ASGIStreamingResponse:
    """Every document with its codes, one a line, in no order and all from one model."""
    wire.parameters(request, Nothing)
    service = service_of(request)
    documents, lines = service.replica.searcher().documents(), msgspec.json.Encoder().encode_lines

    async def chunks() -> AsyncIterator[bytes]:
        while chunk := await service.searching.run(lines, islice(documents, _DOCUMENTS_PER_CHUNK)):
            yield chunk

    return ASGIStreamingResponse(iterator=chunks(), media_type=_LINES)


@get("/duplicates", access=Access.READ, gives=Duplicates)
async def duplicates(request: AnyRequest) -> ASGIResponse:
    """The groups of copies and near-copies."""
    wire.parameters(request, Nothing)
    service = service_of(request)
    return wire.reply(Duplicates(await service.surveying.run(service.replica.searcher().duplicates)))
