"""`/related`: one query or a batch."""

import time
from collections.abc import Iterator
from itertools import chain
from typing import Any, get_args

from litestar import get, post
from litestar.di import NamedDependency

from indexer.search.search import DEPTHS
from indexer.search.searcher import Searcher
from nearkin.schema.messages import MAX_BATCH_RESULTS, Answers, Batch
from nearkin.schema.queries import MAX_RESULTS, Answer, By, Query
from workers.api.guard import Access
from workers.api.parameters import from_address
from workers.api.problems import too_large
from workers.api.replies import Part, Reply, batch_of, build, parts_of, read_info, shown
from workers.api.request import BULKY_BYTES, BULKY_QUERIES, SMALL_REQUEST_BYTES, Body, Request
from workers.observability import metrics

_QUERY_SECONDS = {by: metrics.QUERY_SECONDS.labels(by) for by in get_args(By)}


@get("/related", access=Access.SCOPED, dependencies=from_address(Query))
async def related(request: Request, asked: NamedDependency[Query]) -> Reply[Answer]:
    """The documents related to an id, a text or several liked ids."""
    return await _respond(request, asked, len(request.scope["query_string"]))


@post("/related", status_code=200, access=Access.SCOPED)
async def related_by_body(request: Request, data: Body[Query | Batch]) -> Reply[Answer | Answers]:
    """The same for a query in JSON, or for a batch of them."""
    return await _respond(request, data, request.size)


async def _respond(request: Request, asked: Query | Batch, size: int) -> Reply[Any]:
    service = request.service
    searcher, staleness = request.searcher(), service.replica.staleness
    if size <= SMALL_REQUEST_BYTES and isinstance(asked, Query) and _is_plain(asked):
        return Reply(next(_answers(searcher, [asked])), staleness)
    queries = asked.queries if isinstance(asked, Batch) else [asked]
    if (results := sum(query.offset + query.k for query in queries)) > MAX_BATCH_RESULTS:
        raise too_large(f"the batch asks for {results:,} results, over the limit of {MAX_BATCH_RESULTS:,}")
    bulky = size > BULKY_BYTES or len(queries) > BULKY_QUERIES or results > MAX_RESULTS
    pool = service.pool_for(bulky, reads_redis=any(query.why for query in queries))
    answers = _answers(searcher, queries)
    parts = batch_of(answers) if isinstance(asked, Batch) else chain.from_iterable(answers)
    return Reply(await build(request, pool, parts, patient=bulky), staleness)


def _is_plain(query: Query) -> bool:
    return not (query.why or query.diversity or query.unlike or query.offset + query.k > DEPTHS[1])


def _answers(searcher: Searcher, queries: list[Query]) -> Iterator[list[Part]]:
    started = time.perf_counter()
    for query, answer in zip(queries, searcher.answers(queries, read_info), strict=True):
        _QUERY_SECONDS[query.by].observe(time.perf_counter() - started)
        if not answer.related:
            metrics.EMPTY_ANSWERS.inc()
        yield parts_of(answer, shown(searcher, answer.related + answer.copies))
        started = time.perf_counter()
