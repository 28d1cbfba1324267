"""`/openapi.json`: Litestar's description of the routes, with our errors and keys."""

from copy import copy
from functools import cache
from inspect import getdoc
from typing import Any

from litestar import Litestar, get
from litestar._openapi.schema_generation.plugins import StructSchemaPlugin
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig, ResponseSpec
from litestar.openapi.spec import Components, Schema, SecurityScheme
from litestar.typing import FieldDefinition

from nearkin.schema.messages import Problem
from workers.api.guard import Access
from workers.api.problems import ERRORS
from workers.api.request import Request


class _Structs(StructSchemaPlugin):
    def to_openapi_schema(self, field_definition: FieldDefinition, schema_creator: Any) -> Schema:
        schema, kind = super().to_openapi_schema(field_definition, schema_creator), field_definition.annotation
        schema.description = kind.__doc__ and getdoc(kind)
        if kind.__struct_config__.forbid_unknown_fields:
            schema.additional_properties = False
        return schema


def route(routes: list[HTTPRouteHandler], has_keys: bool) -> HTTPRouteHandler:
    @cache
    def described() -> dict[str, Any]:
        return _describe([copy(each) for each in routes], has_keys)

    @get("/openapi.json", access=Access.PUBLIC)
    async def openapi() -> dict[str, Any]:
        return described()

    return openapi


def _describe(routes: list[HTTPRouteHandler], has_keys: bool) -> dict[str, Any]:
    """By an app that is never served, as it would add pages that load scripts from elsewhere."""
    for each in routes:
        errors = {status: ResponseSpec(Problem, False, error) for status, error in ERRORS.items()}
        each.responses = errors | dict(each.responses or {})
        each.security = [{"key": []}] if has_keys and each.opt["access"] is not Access.PUBLIC else None
    config = OpenAPIConfig(
        "nearkin",
        "1",
        use_handler_docstrings=True,
        components=Components(security_schemes={"key": SecurityScheme("http", scheme="bearer")}),
        operation_id_creator=lambda handler, _, parts: handler.handler_name + "_in_path" * (type(parts[-1]) is not str),
    )
    app = Litestar(routes, openapi_config=config, plugins=[_Structs()], request_class=Request, logging_config=None)
    schema = app.openapi_schema.to_schema()
    # One handler takes the id in either place, and Litestar can give the two only different names.
    paths = schema["paths"]
    paths["/documents/{id}"] = paths.pop("/documents/{path}")
    for method, operation in paths["/documents/{id}"].items():
        in_query = next(each for each in paths["/documents"][method]["parameters"] if each["name"] == "id")
        in_query |= {"required": True, "schema": {"type": "string"}}
        others = [each for each in operation["parameters"] if each["name"] not in ("id", "path")]
        operation["parameters"] = [in_query | {"in": "path"}, *others]
    return schema
