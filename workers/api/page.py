"""The page at `/`, and the map that it draws."""

from importlib.resources import files

from litestar import get, post
from litestar.handlers import HTTPRouteHandler
from litestar.response.base import ASGIResponse

from workers.api.collection_map import Found, Map, Sought
from workers.api.guard import Access
from workers.api.replies import Reply, build, result_of
from workers.api.request import Body, Request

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


@get("/map", access=Access.READ)
async def whole_map(request: Request) -> Reply[Map]:
    """A sample of the collection, with each document's place on a plane."""
    service = request.service
    drawn = result_of(service.collection_map.map, service.replica.searcher())
    return Reply(await build(request, service.mapping, drawn))


@post("/map", status_code=200, access=Access.READ)
async def find_on_map(request: Request, data: Body[Sought]) -> Reply[Found]:
    """The places of any documents, and of a text, on that plane."""
    service = request.service
    found = result_of(service.collection_map.find, service.replica.searcher(), data)
    return Reply(await build(request, service.mapping, found))


def static_routes() -> list[HTTPRouteHandler]:
    return [_static(path, *file) for path, file in _FILES.items()]


def _static(path: str, name: str, media_type: str) -> HTTPRouteHandler:
    content = files("workers.api").joinpath("static", name).read_bytes()

    @get(path, access=Access.PUBLIC)
    async def static() -> ASGIResponse:
        return ASGIResponse(body=content, media_type=media_type, headers=_HEADERS)

    return static
