"""The routes, put together behind the guard."""

from litestar import Litestar, route
from litestar.datastructures import State
from litestar.handlers import HTTPRouteHandler
from litestar.response.base import ASGIResponse

from nearkin.schema.messages import MAX_BODY_BYTES
from workers.api import check, classification, documents, openapi, operations, page, related, wire, writes
from workers.api.guard import Guard
from workers.api.service import Service

_ROUTES = [
    *(related.related, related.related_by_body),
    *(writes.write, writes.remove, writes.wait),
    *(documents.document, documents.codes, documents.duplicates),
    *(classification.classify, classification.classify_by_body, classification.list_categories),
    *(classification.list_topics, classification.distribution, classification.distribution_by_body),
    *(check.check, check.check_with_sweep),
    *(page.whole_map, page.find_on_map),
    *(operations.status, operations.healthz, operations.readyz, operations.scrape),
]


def create_app(service: Service, guard: Guard) -> Litestar:
    async def admit(request: wire.AnyRequest) -> None:
        if request.method != "OPTIONS":
            guard.check(request.route_handler.opt["access"], dict(request.scope["headers"]))

    paths = sorted({path for handler in _ROUTES for path in handler.paths})
    return Litestar(
        [*map(_options, paths), *_ROUTES, *page.static_routes(), openapi.route(_ROUTES, guard.has_keys)],
        before_request=admit,  # as one of Litestar's guards, it would copy the handler for each request
        state=State({"service": service}),
        exception_handlers={Exception: wire.problem},
        request_max_body_size=MAX_BODY_BYTES,
        openapi_config=None,
        logging_config=None,
        debug=False,
    )


def _options(path: str) -> HTTPRouteHandler:
    """Litestar's own answer would name only the method that was registered first."""
    methods = [method for handler in _ROUTES if path in handler.paths for method in handler.http_methods]

    @route(path, http_method="OPTIONS")
    async def options() -> ASGIResponse:
        return ASGIResponse(status_code=204, headers={"Allow": ", ".join([*methods, "OPTIONS"])})

    return options
