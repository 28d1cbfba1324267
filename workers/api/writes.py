"""Writing documents, and waiting until they are searchable."""

import re
import time
from typing import Annotated, Any, cast

import msgspec
from litestar import Response, delete, get, post
from litestar.openapi import ResponseSpec
from litestar.params import FromQuery, QueryParameter

from nearkin.schema import events
from nearkin.schema.errors import BadInput, Unavailable
from nearkin.schema.events import MAX_VERSION, Event
from nearkin.schema.messages import MAX_EVENTS, MAX_WAIT_SECONDS, WAIT_SECONDS, Refusal, Refused, Waited, Written
from workers.api.guard import Access
from workers.api.problems import too_large
from workers.api.request import DOCUMENT_PATHS, Body, Request, check_size
from workers.api.service import Service
from workers.ingest.writer import wait_until_searchable

Wait = Annotated[bool, QueryParameter(description="Answer once the write is searchable on this replica.")]
Seconds = Annotated[float, QueryParameter(ge=0, le=MAX_WAIT_SECONDS, description="The longest time to wait.")]
Version = Annotated[int | None, QueryParameter(ge=0, le=MAX_VERSION)]
Receipt = Annotated[str, QueryParameter(description="From a write, or from `Publisher.flush`.")]
Sorted = tuple[dict[int, Event], list[Refusal]]  # the good events by position, and the bad ones

_PARTLY = {207: ResponseSpec(Written, False, "Some events were refused, and the rest written")}


class SentEvent(events._Unchecked):
    """An upsert has `id` and `text`; a patch `id`, `"patch": true` and `meta`; a delete `id` and `"deleted": true`.

    Picks have `id` and `picked`.
    """


def _decode(body: bytes, _: Any) -> Sorted:
    check_size(body)
    if not re.match(rb"\s*\[", body):
        return {0: events.decode(body)}, []
    try:
        records = msgspec.json.decode(body, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"not a valid JSON list: {error}") from None
    if len(records) > MAX_EVENTS:
        raise too_large(f"{len(records):,} events are over the limit of {MAX_EVENTS:,}")
    accepted, refused = {}, []
    for position, record in enumerate(records):
        try:
            accepted[position] = events.decode(bytes(record))
        except BadInput as error:
            refused.append(Refusal(position, str(error)))
    return accepted, refused


@post("/documents", status_code=200, access=Access.WRITE, decode=_decode, responses=_PARTLY)
async def write(
    request: Request, data: Body[SentEvent | list[SentEvent]], wait: Wait = False, seconds: Seconds = WAIT_SECONDS
) -> Response[Written]:
    """Add, replace, patch or delete documents. Bad events of a list are refused, and the rest are written."""
    written = await write_events(request.service, cast(Sorted, data), wait, seconds)
    return Response(written, status_code=207 if written.refused else 200)


@delete(DOCUMENT_PATHS, status_code=200, access=Access.WRITE)
async def remove(
    request: Request,
    id: FromQuery[str | None] = None,
    version: Version = None,
    wait: Wait = False,
    seconds: Seconds = WAIT_SECONDS,
) -> Written:
    """Delete a document. An unknown id is no error, since its document may still be on its way."""
    event = events.from_record({"id": request.document_id(id), "deleted": True, "version": version})
    return await write_events(request.service, ({0: event}, []), wait, seconds)


@get("/wait", access=Access.READ)
async def wait(request: Request, receipt: Receipt, seconds: Seconds = WAIT_SECONDS) -> Waited:
    """Answer once the writes of a receipt are searchable on this replica, or the time is up."""
    return Waited(await searchable(request.service, receipt, seconds))


async def write_events(service: Service, sent: Sorted, wait: bool, seconds: float) -> Written:
    accepted, refused = sent
    outcome = await service.writing.run(service.writer.write, list(accepted.values()))
    for failure in outcome.refused.values():
        if isinstance(failure, Unavailable):  # not the event's fault, so it should be sent again
            raise failure
    positions, receipt = list(accepted), outcome.receipt
    undelivered = [Refusal(positions[at], str(failure)) for at, failure in outcome.refused.items()]
    refused = sorted([*refused, *undelivered], key=lambda refusal: refusal.position)
    written = Written(len(accepted) - len(undelivered), refused, receipt)
    written.stale = None if service.settings.kafka else outcome.stale
    if refused and not written.written:
        raise Refused.among(refused, 0)
    if wait:
        try:
            written.searchable = await searchable(service, receipt, seconds)
        except Unavailable:  # the events are durable all the same
            written.searchable = False
    return written


async def searchable(service: Service, receipt: str, seconds: float) -> bool:
    deadline = time.monotonic() + seconds  # time spent waiting for a thread counts too

    def everywhere() -> bool:
        others = service.siblings.on_others(_shows_if_ready, receipt, deadline, seconds=seconds + 1)
        return _shows(service, receipt, deadline) and all(shows for _, shows in others)

    return await service.waiting.run(everywhere)


def _shows(service: Service, receipt: str, deadline: float) -> bool:
    return wait_until_searchable(service.replica, service.settings, receipt, deadline - time.monotonic())


def _shows_if_ready(service: Service, receipt: str, deadline: float) -> bool:
    """One that is not ready answers no query, and catches up with the store before it does."""
    return not service.replica.ready or _shows(service, receipt, deadline)
