"""The page at `/`, and the map that it draws."""

from importlib.resources import files

from litestar import get, post
from litestar.handlers import HTTPRouteHandler
from litestar.response.base import ASGIResponse

from workers.api import wire
from workers.api.collection_map import Found, Map, Sought
from workers.api.guard import Access
from workers.api.service import service_of
from workers.api.wire import AnyRequest, Nothing

_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/map.js": ("map.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@get("/map", access=Access.READ, gives=Map)
async def whole_map(request: AnyRequest) -> ASGIResponse:
    """A sample of the collection, with each document's place on a plane."""
    wire.parameters(request, Nothing)
    service = service_of(request)
    return wire.reply(await service.mapping.run(service.collection_map.map, service.replica.searcher()))


@post("/map", access=Access.READ, body=Sought, gives=Found)
async def find_on_map(request: AnyRequest) -> ASGIResponse:
    """The places of any documents, and of a text, on that plane."""
    wire.parameters(request, Nothing)
    service, body = service_of(request), await wire.body(request)

    def find() -> Found:
        return service.collection_map.find(service.replica.searcher(), wire.decode(body, Sought))

    return wire.reply(await service.mapping.run(find))


def static_routes() -> list[HTTPRouteHandler]:
    return [_static(path, *file) for path, file in _FILES.items()]


def _static(path: str, name: str, media_type: str) -> HTTPRouteHandler:
    content = files("workers.api").joinpath("static", name).read_bytes()

    @get(path, access=Access.PUBLIC)
    async def static() -> ASGIResponse:
        return ASGIResponse(body=content, media_type=media_type, headers=_HEADERS)

    return static
