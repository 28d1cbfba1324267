"""The page at `/`, the map that it draws, and the titles that it suggests."""

from importlib.resources import files

from litestar import get, post
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromQuery
from litestar.response.base import ASGIResponse

from nearkin.schema.conditions import Where
from workers.api.collection_map import Found, Map, Sought
from workers.api.guard import Access
from workers.api.replies import Reply, build, result_of
from workers.api.request import Body, Request
from workers.api.service import Service
from workers.api.titles import Titled

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@get("/map", access=Access.SCOPED)
async def whole_map(request: Request) -> Reply[Map]:
    """A sample of the collection, with each document's place on a plane."""
    service = request.service
    drawn = result_of(service.siblings.on_first, _map, request.where)
    return Reply(await build(request, service.mapping, drawn))


@post("/map", status_code=200, access=Access.SCOPED)
async def find_on_map(request: Request, data: Body[Sought]) -> Reply[Found]:
    """The places of any documents, and of a text, on that plane."""
    service = request.service
    found = result_of(service.siblings.on_first, _places, request.where, data)
    return Reply(await build(request, service.mapping, found))


@get("/titles", access=Access.SCOPED)
async def find_by_title(request: Request, part: FromQuery[str]) -> list[Titled]:
    """Up to ten documents whose title or id has each word of `part` in it, the closest first."""
    service = request.service
    return await service.suggesting.run(service.titles.find, request.searcher().snapshot, part)


def _map(service: Service, where: Where | None) -> Map:
    """One process draws every map, as each would lay the same documents out in its own way."""
    return service.map_of(repr(where)).map(service.searcher(where))


def _places(service: Service, where: Where | None, sought: Sought) -> Found:
    return service.map_of(repr(where)).find(service.searcher(where), sought)


def static_routes() -> list[HTTPRouteHandler]:
    return [_static(file.name, file.read_bytes()) for file in files("workers.api").joinpath("static").iterdir()]


def _static(name: str, content: bytes) -> HTTPRouteHandler:
    media_type = _MEDIA_TYPES.get(name.rpartition(".")[2])

    @get("/" + name.removesuffix("index.html"), access=Access.PUBLIC)
    async def static() -> ASGIResponse:
        return ASGIResponse(body=content, media_type=media_type, headers=_HEADERS)

    return static
