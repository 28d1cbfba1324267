"""The parameters in an address, checked more strictly than Litestar would."""

from collections.abc import Mapping
from functools import cache
from inspect import Parameter, Signature
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from litestar.di import Provide
from litestar.handlers import BaseRouteHandler
from litestar.params import QueryParameter

from nearkin.schema.errors import BadInput

_AS_TEXT = {"id": str | None, "where": list[str]}  # an address has no objects, and an id in it is a string


def from_address(kind: Any) -> dict[str, Provide]:
    """The dependency `asked`: a struct whose fields are the route's parameters."""

    async def provide(**fields: Any) -> Any:
        return msgspec.convert(fields, kind)

    declared = [_parameter(field) for field in msgspec.structs.fields(kind)]
    provide.__annotations__ = {each.name: each.annotation for each in declared} | {"return": kind}
    provide.__signature__ = Signature(declared)  # type: ignore[attr-defined]
    return {"asked": Provide(provide)}


def parameters(query_string: bytes, handler: BaseRouteHandler) -> dict[str, Any]:
    """An unknown or doubled name is refused: passing over a filter would leak what it hides."""
    repeatable, values = _repeatable(handler), dict[str, Any]()
    try:
        pairs = parse_qsl(query_string.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise BadInput("the query string is not valid UTF-8") from None
    for name, value in pairs:
        if name not in repeatable:
            raise BadInput(f"unknown parameter {name!r:.80}: this takes {', '.join(repeatable) or 'none'}")
        if repeatable[name]:
            values.setdefault(name, []).append(value)
        elif name in values:
            raise BadInput(f"the parameter `{name}` is given twice")
        else:
            values[name] = value
    return values


def _parameter(field: msgspec.structs.FieldInfo) -> Parameter:
    kind = _AS_TEXT.get(field.name, field.type)
    meta, *_ = getattr(kind, "__metadata__", [msgspec.Meta()])
    marked = Annotated[kind, QueryParameter(ge=meta.ge, le=meta.le, lt=meta.lt, max_items=meta.max_length)]  # type: ignore[valid-type]
    default = () if field.default_factory is list else field.default
    return Parameter(field.name, Parameter.KEYWORD_ONLY, default=default, annotation=marked)


@cache
def _repeatable(handler: BaseRouteHandler) -> Mapping[str, bool]:
    functions: list[Any] = [handler, *handler.resolve_dependencies().values()]
    return {
        name: field.is_non_string_sequence
        for function in functions
        for name, field in function.parsed_fn_signature.parameters.items()
        if isinstance(field.kwarg_definition, QueryParameter)
    }
