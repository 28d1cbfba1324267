"""`/openapi.json`, from the types that each route declares: `takes` (parameters), `body` and `gives`.

The routes read their own input, which is quicker and stricter than Litestar's, so Litestar cannot describe them.
"""

from collections.abc import Sequence
from inspect import getdoc
from types import UnionType
from typing import Any, get_args

import msgspec
from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.response.base import ASGIResponse

from nearkin.schema.messages import Problem
from workers.api import wire
from workers.api.guard import Access

Json = dict[str, Any]

_ERRORS = {
    400: "Bad input",
    401: "No key, or a wrong one",
    403: "The read key on a write, or a request from another origin",
    404: "An unknown id",
    413: "Over a limit",
    415: "Not JSON",
    503: "The index is loading, or a server is down",
}


def route(routes: Sequence[HTTPRouteHandler], has_keys: bool) -> HTTPRouteHandler:
    json = wire.encode(_describe(routes, has_keys))

    @get("/openapi.json", access=Access.PUBLIC)
    async def openapi() -> ASGIResponse:
        return wire.reply(json)

    return openapi


def _describe(routes: Sequence[HTTPRouteHandler], has_keys: bool) -> Json:
    declared = [each.opt[part] for each in routes for part in ("body", "gives") if part in each.opt]
    kinds = [Problem, *(kind for each in declared for kind in _alternatives(each))]
    references, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(kinds, references, strict=True))
    paths: dict[str, Json] = {}
    for each in routes:
        for path in sorted(each.paths):
            operation = _operation(each, "{" in path, schema_of)
            if has_keys and each.opt["access"] is not Access.PUBLIC:
                operation["security"] = [{"key": []}]
            (method,) = each.http_methods
            paths.setdefault(path.replace("{path:path}", "{id}"), {})[method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "nearkin", "version": "1"},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(route: HTTPRouteHandler, id_in_path: bool, schema_of: dict[Any, Json]) -> Json:
    def content(kind: Any, media_type: str = "") -> Json:
        schemas = [schema_of[each] for each in _alternatives(kind)]
        schema = {"anyOf": schemas} if len(schemas) > 1 else schemas[0]
        return {"content": {media_type or "application/json": {"schema": schema}}}

    parameters = _parameters(route.opt.get("takes", wire.Nothing))
    for parameter in parameters:
        if parameter["name"] == "id" and len(route.paths) > 1:
            parameter |= {"in": "path" if id_in_path else "query", "required": True}
    answers = {200: "Done"} | route.opt.get("also", {})
    responses = {status: {"description": text} | content(Problem) for status, text in _ERRORS.items()}
    for status, text in answers.items():
        responses[status] = {"description": text} | content(route.opt["gives"], route.media_type)
    operation = {
        "operationId": route.handler_name + "_in_path" * id_in_path,
        "description": getdoc(route.fn),
        "parameters": parameters,
        "responses": {str(status): responses[status] for status in sorted(responses)},
    }
    return operation | ({"requestBody": {"required": True} | content(route.opt["body"])} if "body" in route.opt else {})


def _alternatives(kind: Any) -> tuple[Any, ...]:
    """msgspec describes no union of untagged structs."""
    return get_args(kind) if isinstance(kind, UnionType) else (kind,)


def _parameters(kind: type) -> list[Json]:
    schema = msgspec.json.schema(kind)["$defs"][kind.__name__]
    return [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": _as_text(field)}
        for name, field in schema["properties"].items()
    ]


def _as_text(schema: Json) -> Json:
    """A query string has no null and no object, and an id in it is a string."""
    if "anyOf" in schema:
        return _as_text(next(each for each in schema["anyOf"] if each["type"] not in ("null", "object")))
    return schema | ({"items": _as_text(schema["items"])} if "items" in schema else {})
