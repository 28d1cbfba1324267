"""Categories and topics."""

from litestar import get, post
from litestar.response.base import ASGIResponse

from indexer.search import categories, topics
from indexer.search.searcher import Searcher
from nearkin.schema.classification import Categories, CategoryQuery, Distribution, Prediction, Subject, TopicList
from nearkin.schema.messages import CategoryBatch, Predictions
from workers.api import wire
from workers.api.guard import Access
from workers.api.service import Service, service_of
from workers.api.wire import AnyRequest, Nothing


@get("/classify", access=Access.READ, takes=CategoryQuery, gives=Prediction)
async def classify(request: AnyRequest) -> ASGIResponse:
    """The category of a document or a text."""
    return await _classify(service_of(request), wire.parameters(request, CategoryQuery))


@post("/classify", access=Access.READ, body=CategoryQuery | CategoryBatch, gives=Prediction | Predictions)
async def classify_by_body(request: AnyRequest) -> ASGIResponse:
    """The same for a query in JSON, or for a batch of them."""
    wire.parameters(request, Nothing)
    service = service_of(request)
    return await _classify(service, await service.read(request, wire.queries, CategoryQuery, CategoryBatch))


@get("/categories", access=Access.READ, gives=Categories)
async def list_categories(request: AnyRequest) -> ASGIResponse:
    """Each category's size and words, and the classifier's accuracy."""
    wire.parameters(request, Nothing)
    service = service_of(request)
    return wire.reply(await service.searching.run(categories.list_categories, service.replica.searcher()))


@get("/topics", access=Access.READ, gives=TopicList)
async def list_topics(request: AnyRequest) -> ASGIResponse:
    """Each topic's words, size and typical documents."""
    wire.parameters(request, Nothing)
    service = service_of(request)
    return wire.reply(await service.surveying.run(topics.list_topics, service.replica.searcher()))


@get("/topics/distribution", access=Access.READ, takes=Subject, gives=Distribution)
async def distribution(request: AnyRequest) -> ASGIResponse:
    """The share of each topic in a document or a text."""
    return await _distribution(service_of(request), wire.parameters(request, Subject))


@post("/topics/distribution", access=Access.READ, body=Subject, gives=Distribution)
async def distribution_by_body(request: AnyRequest) -> ASGIResponse:
    """The same for a query in JSON."""
    wire.parameters(request, Nothing)
    service = service_of(request)
    return await _distribution(service, await service.read(request, wire.decode, Subject))


async def _classify(service: Service, asked: CategoryQuery | CategoryBatch) -> ASGIResponse:
    searcher, staleness = service.replica.searcher(), service.replica.staleness
    queries = asked.queries if isinstance(asked, CategoryBatch) else [asked]
    lane = service.explaining if any(query.why and query.id is not None for query in queries) else service.searching
    return wire.reply(await lane.run(_predictions, searcher, asked), staleness=staleness)


def _predictions(searcher: Searcher, asked: CategoryQuery | CategoryBatch) -> Prediction | bytes:
    if isinstance(asked, CategoryQuery):
        return next(categories.classify(searcher, [asked]))
    return wire.batch_of(categories.classify(searcher, asked.queries))


async def _distribution(service: Service, subject: Subject) -> ASGIResponse:
    searcher, staleness = service.replica.searcher(), service.replica.staleness
    found = await service.searching.run(topics.distribution, searcher, subject)
    return wire.reply(found, staleness=staleness)
