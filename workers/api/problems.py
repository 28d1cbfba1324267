"""Every error as a status and a `Problem`."""

import logging
from typing import Any

import msgspec
from litestar import Response
from litestar.exceptions import HTTPException, NotFoundException

from nearkin.schema.errors import BadInput, Unavailable, UnknownDocument
from nearkin.schema.messages import Problem, Refused
from workers.observability import metrics

ERRORS = {
    400: "bad_input",
    401: "unauthorized",
    403: "forbidden",
    404: "unknown_document",
    405: "method_not_allowed",
    408: "timeout",
    413: "too_large",
    415: "not_json",
    503: "unavailable",
}
_STATUSES = {UnknownDocument: 404, BadInput: 400, Unavailable: 503}

log = logging.getLogger(__name__)


def too_large(message: str) -> HTTPException:
    return HTTPException(message, status_code=413)


def problem(_: Any, error: Exception) -> Response[Problem]:
    status, found, headers = _explained(error)
    metrics.HTTP_ERRORS.labels(status).inc()
    return Response(found, status_code=status, headers=headers, media_type="application/json")


def _explained(error: BaseException) -> tuple[int, Problem, dict[str, str] | None]:
    if isinstance(error, HTTPException) and isinstance(error.__cause__, msgspec.ValidationError):
        error = error.__cause__  # which names the parameter
    if isinstance(error, msgspec.ValidationError):
        error = BadInput(f"{error!s:.300}".replace("`$.", "`"))
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            found = Problem(ERRORS[status], str(error), error.refused if isinstance(error, Refused) else [])
            return status, found, {"Retry-After": "1"} if status == 503 else None
    if isinstance(error, NotFoundException):
        return 404, Problem("unknown_path", "no such path: /openapi.json lists them"), None
    if isinstance(error, HTTPException):
        return error.status_code, Problem(ERRORS.get(error.status_code, "internal"), error.detail), error.headers
    log.error("a request failed", exc_info=error)
    return 500, Problem("internal", "the server failed, and has logged why"), None
