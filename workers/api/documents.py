"""Reading documents: one, all their codes, or the groups of copies."""

from collections.abc import AsyncIterator
from itertools import islice

from litestar import Response, get
from litestar.params import FromQuery
from litestar.response import Stream

from nearkin.schema.messages import Duplicates
from nearkin.schema.queries import Document
from workers.api.guard import Access
from workers.api.replies import Reply, build, chunks, parts_of, read_info, result_of, shown
from workers.api.request import DOCUMENT_PATHS, Request

_PARTS_PER_STEP = 1000


@get(DOCUMENT_PATHS, access=Access.SCOPED)
async def document(request: Request, id: FromQuery[str | None] = None) -> Reply[Document]:
    """A document's title, meta and codes."""
    service, document_id = request.service, request.document_id(id)
    searcher = request.searcher()
    (found,) = shown(searcher, [await service.searching.run(searcher.document, document_id)])
    return Reply(parts_of(found), service.replica.staleness)


@get("/codes", access=Access.SCOPED, media_type="application/x-ndjson")
async def codes(request: Request) -> Response[Document]:
    """Every document with its codes, one a line, in no order and all from one model."""
    service, searcher = request.service, request.searcher()
    documents = searcher.documents(read_info)
    parts = (part for each in documents for part in (*parts_of(each, shown(searcher, [each])), b"\n"))

    async def lines() -> AsyncIterator[bytes]:
        while some := await service.searching.run(lambda: list(islice(parts, _PARTS_PER_STEP))):
            async for chunk in chunks(some):
                yield chunk

    return Stream(lines())  # type: ignore[return-value]


@get("/duplicates", access=Access.SCOPED)
async def duplicates(request: Request) -> Reply[Duplicates]:
    """The groups of copies and near-copies."""
    searcher = request.searcher()
    groups = result_of(lambda: Duplicates(searcher.duplicates()))
    return Reply(await build(request, request.service.surveying, groups))
