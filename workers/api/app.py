"""The routes, put together behind the guard."""

from typing import Any, cast

import msgspec
from litestar import Litestar, route
from litestar.config.cors import CORSConfig
from litestar.datastructures import State
from litestar.handlers import HTTPRouteHandler
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Receive, Send

from nearkin.schema.messages import MAX_BODY_BYTES
from nearkin.schema.queries import Query
from workers.api import check, classification, description, documents, listing, operations, page, related, writes
from workers.api.guard import Access, Guard
from workers.api.parameters import parameters
from workers.api.problems import problem
from workers.api.request import Request
from workers.api.service import Service

_ROUTES = [
    *(related.related, related.related_by_body),
    *(writes.write, writes.remove, writes.wait),
    *(documents.document, documents.codes, documents.duplicates),
    *(listing.list_documents, listing.list_by_body, listing.delete_where),
    *(classification.classify, classification.classify_by_body, classification.list_categories),
    *(classification.list_topics, classification.distribution, classification.distribution_by_body),
    *(check.check, check.check_with_sweep),
    *(page.whole_map, page.find_on_map, page.find_by_title),
    *(operations.status, operations.healthz, operations.readyz, operations.scrape),
]


def create_app(service: Service, guard: Guard) -> ASGIApp:
    async def admit(request: Request) -> None:
        if request.method != "OPTIONS":
            access = request.route_handler.opt["access"]
            request.where = guard.check(access, dict(request.scope["headers"]))
            if access is not Access.PUBLIC:
                request.parameters = parameters(request.scope["query_string"], request.route_handler)

    paths = sorted({path for handler in _ROUTES for path in handler.paths})
    app = Litestar(
        [*map(_options, paths), *_ROUTES, *page.static_routes(), description.route(_ROUTES, guard.has_keys)],
        before_request=cast(Any, admit),  # as one of Litestar's guards, it would copy the handler for each request
        request_class=Request,
        cors_config=_cors(guard.origins) if guard.origins else None,
        state=State({"service": service}),
        exception_handlers={Exception: problem},
        request_max_body_size=MAX_BODY_BYTES,
        openapi_config=None,
        logging_config=None,
        debug=False,
    )
    direct = app.route_handler_method_map["/related"]

    async def serve(scope: Any, receive: Receive, send: Send) -> None:
        if scope.get("method") == "HEAD":
            scope, send = scope | {"method": "GET"}, _head_alone(send)
        is_query = scope.get("path") == "/related" and scope["method"] in ("GET", "POST")
        if is_query and guard.origins:
            is_query = b"origin" not in dict(scope["headers"])
        try:
            await (query if is_query else app)(scope, receive, send)
        finally:
            service.bodies.release(id(scope))
            service.replies.release(id(scope))

    async def query(scope: Any, receive: Receive, send: Send) -> None:
        """Litestar's router and its reading of the handler's arguments would make a query an eighth slower."""
        handler = direct[scope["method"]]
        scope.update(litestar_app=app, route_handler=handler)
        request = Request(scope, receive)
        try:
            await admit(request)
            if request.method == "GET":
                asked = msgspec.convert(request.parameters, Query, strict=False)
            else:
                asked = await request.json()
            response = await handler.fn(request, asked)
        except Exception as error:
            response = problem(request, error)
        await response.to_asgi_response(None, request)(scope, receive, send)

    return serve


def _cors(origins: list[str]) -> CORSConfig:
    allowed, shown = ["Authorization", "Content-Type", "Content-Encoding"], ["Nearkin-Staleness", "Retry-After"]
    return CORSConfig(origins, ["GET", "HEAD", "POST", "DELETE"], allowed, expose_headers=shown, max_age=7200)


def _head_alone(send: Send) -> Send:
    """Once the response is complete, one that is streamed stops."""

    async def send_head(message: Any) -> None:
        if message["type"] == "http.response.start":
            await send(message)
            await send({"type": "http.response.body", "body": b"", "more_body": False})

    return send_head


def _options(path: str) -> HTTPRouteHandler:
    """Litestar's own answer would name only the method that was registered first."""
    methods = [method for handler in _ROUTES if path in handler.paths for method in handler.http_methods]

    @route(path, http_method="OPTIONS")
    async def options() -> ASGIResponse:
        return ASGIResponse(
            status_code=204, headers={"Allow": ", ".join([*methods, *["HEAD"] * ("GET" in methods), "OPTIONS"])}
        )

    return options
