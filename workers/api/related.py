"""`/related`: one query or a batch."""

import time
from collections.abc import Iterator
from typing import get_args

from litestar import get, post
from litestar.response.base import ASGIResponse

from indexer.search.search import DEPTHS
from indexer.search.searcher import Searcher
from nearkin.schema.messages import MAX_BATCH_RESULTS, Answers, Batch
from nearkin.schema.queries import Answer, By, Query
from workers.api import wire
from workers.api.guard import Access
from workers.api.service import Service, service_of
from workers.api.wire import AnyRequest, Nothing
from workers.observability import metrics

_QUERY_SECONDS = {by: metrics.QUERY_SECONDS.labels(by) for by in get_args(By)}


@get("/related", access=Access.READ, takes=Query, gives=Answer)
async def related(request: AnyRequest) -> ASGIResponse:
    """The documents related to an id, a text or several liked ids."""
    small = len(request.scope["query_string"]) <= wire.SMALL_REQUEST_BYTES
    return await _respond(service_of(request), wire.parameters(request, Query), small)


@post("/related", access=Access.READ, body=Query | Batch, gives=Answer | Answers)
async def related_by_body(request: AnyRequest) -> ASGIResponse:
    """The same for a query in JSON, or for a batch of them."""
    service = service_of(request)
    wire.parameters(request, Nothing)
    asked = await service.read(request, _read)
    return await _respond(service, asked, len(await request.body()) <= wire.SMALL_REQUEST_BYTES)


def _read(body: bytes) -> Query | Batch:
    asked = wire.queries(body, Query, Batch)
    results = sum(query.offset + query.k for query in asked.queries) if isinstance(asked, Batch) else 0
    if results > MAX_BATCH_RESULTS:
        raise wire.too_large(f"the batch asks for {results:,} results, over the limit of {MAX_BATCH_RESULTS:,}")
    return asked


async def _respond(service: Service, asked: Query | Batch, small: bool) -> ASGIResponse:
    searcher, staleness = service.replica.searcher(), service.replica.staleness
    if small and isinstance(asked, Query) and _is_plain(asked):
        json = _answer(searcher, asked)
    else:
        reads_redis = any(query.why for query in (asked.queries if isinstance(asked, Batch) else [asked]))
        json = await (service.explaining if reads_redis else service.searching).run(_answer, searcher, asked)
    return wire.reply(json, staleness=staleness)


def _is_plain(query: Query) -> bool:
    return not (query.why or query.diversity or query.unlike or query.offset + query.k > DEPTHS[1])


def _answer(searcher: Searcher, asked: Query | Batch) -> bytes:
    if isinstance(asked, Query):
        return wire.encode(next(_measured(searcher, [asked])))
    return wire.batch_of(_measured(searcher, asked.queries))


def _measured(searcher: Searcher, queries: list[Query]) -> Iterator[Answer]:
    started = time.perf_counter()
    for query, answer in zip(queries, searcher.answers(queries), strict=True):
        _QUERY_SECONDS[query.by].observe(time.perf_counter() - started)
        if not answer.related:
            metrics.EMPTY_ANSWERS.inc()
        yield answer
        started = time.perf_counter()
