"""Categories and topics."""

from itertools import chain
from typing import Any

from litestar import get, post
from litestar.di import NamedDependency

from indexer.search import categories, topics
from nearkin.schema.classification import Categories, CategoryQuery, Distribution, Prediction, Subject, TopicList
from nearkin.schema.messages import CategoryBatch, Predictions
from workers.api.guard import Access
from workers.api.parameters import from_address
from workers.api.replies import Reply, batch_of, build, parts_of, result_of
from workers.api.request import BULKY_BYTES, BULKY_QUERIES, Body, Request


@get("/classify", access=Access.READ, dependencies=from_address(CategoryQuery))
async def classify(request: Request, asked: NamedDependency[CategoryQuery]) -> Reply[Prediction]:
    """The category of a document or a text."""
    return await _classify(request, asked)


@post("/classify", status_code=200, access=Access.READ)
async def classify_by_body(
    request: Request, data: Body[CategoryQuery | CategoryBatch]
) -> Reply[Prediction | Predictions]:
    """The same for a query in JSON, or for a batch of them."""
    return await _classify(request, data)


@get("/categories", access=Access.READ)
async def list_categories(request: Request) -> Categories:
    """Each category's size and words, and the classifier's accuracy."""
    return await request.service.searching.run(categories.list_categories, request.service.replica.searcher())


@get("/topics", access=Access.READ)
async def list_topics(request: Request) -> TopicList:
    """Each topic's words, size and typical documents."""
    return await request.service.surveying.run(topics.list_topics, request.service.replica.searcher())


@get("/topics/distribution", access=Access.READ, dependencies=from_address(Subject))
async def distribution(request: Request, asked: NamedDependency[Subject]) -> Reply[Distribution]:
    """The share of each topic in a document or a text."""
    return await _distribution(request, asked)


@post("/topics/distribution", status_code=200, access=Access.READ)
async def distribution_by_body(request: Request, data: Body[Subject]) -> Reply[Distribution]:
    """The same for a query in JSON."""
    return await _distribution(request, data)


async def _classify(request: Request, asked: CategoryQuery | CategoryBatch) -> Reply[Any]:
    service = request.service
    searcher, staleness = service.replica.searcher(), service.replica.staleness
    queries = asked.queries if isinstance(asked, CategoryBatch) else [asked]
    bulky = request.size > BULKY_BYTES or len(queries) > BULKY_QUERIES
    pool = service.pool_for(bulky, reads_redis=any(query.why and query.id is not None for query in queries))
    answers = map(parts_of, categories.classify(searcher, queries))
    parts = batch_of(answers) if isinstance(asked, CategoryBatch) else chain.from_iterable(answers)
    return Reply(await build(request, pool, parts, patient=bulky), staleness)


async def _distribution(request: Request, subject: Subject) -> Reply[Distribution]:
    service = request.service
    searcher, staleness = service.replica.searcher(), service.replica.staleness
    pool = service.pool_for(request.size > BULKY_BYTES, reads_redis=False)
    return Reply(await build(request, pool, result_of(topics.distribution, searcher, subject)), staleness)
