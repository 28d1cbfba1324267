"""Writing documents, and waiting until they are searchable."""

import time
from typing import Annotated

import msgspec
from litestar import delete, get, post
from litestar.response.base import ASGIResponse
from msgspec import Meta

from nearkin.schema import events
from nearkin.schema.errors import BadInput, Unavailable
from nearkin.schema.events import MAX_VERSION, Event
from nearkin.schema.messages import MAX_EVENTS, MAX_WAIT_SECONDS, WAIT_SECONDS, Refusal, Refused, Waited, Written
from workers.api import wire
from workers.api.guard import Access
from workers.api.service import Service, service_of
from workers.api.wire import AnyRequest
from workers.ingest.writer import wait_until_searchable

Seconds = Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS, description="The longest time to wait.")]


class SentEvent(events._Unchecked):
    """An upsert has `id` and `text`; a patch `id`, `"patch": true` and `meta`; a delete `id` and `"deleted": true`."""


class Writing(msgspec.Struct):
    wait: Annotated[bool, Meta(description="Answer once the write is searchable on this replica.")] = False
    seconds: Seconds = WAIT_SECONDS


class Deleting(Writing):
    id: str | None = None
    version: Annotated[int, Meta(ge=0, le=MAX_VERSION)] | None = None


class Waiting(msgspec.Struct):
    receipt: Annotated[str, Meta(description="From a write, or from `Publisher.flush`.")]
    seconds: Seconds = WAIT_SECONDS


@post(
    "/documents",
    access=Access.WRITE,
    takes=Writing,
    body=SentEvent | list[SentEvent],
    gives=Written,
    also={207: "Some events were refused, and the rest written"},
)
async def write(request: AnyRequest) -> ASGIResponse:
    """Add, replace, patch or delete documents. Bad events of a list are refused, and the rest are written."""
    service, options = service_of(request), wire.parameters(request, Writing)
    accepted, refused = await service.read(request, _read)
    return await _write(service, accepted, refused, options)


@delete(wire.DOCUMENT_PATHS, status_code=200, access=Access.WRITE, takes=Deleting, gives=Written)
async def remove(request: AnyRequest) -> ASGIResponse:
    """Delete a document. An unknown id is no error, since its document may still be on its way."""
    options = wire.parameters(request, Deleting)
    record = {"id": wire.document_id(request, options.id), "deleted": True, "version": options.version}
    return await _write(service_of(request), {0: events.from_record(record)}, [], options)


@get("/wait", access=Access.READ, takes=Waiting, gives=Waited)
async def wait(request: AnyRequest) -> ASGIResponse:
    """Answer once the writes of a receipt are searchable on this replica, or the time is up."""
    options = wire.parameters(request, Waiting)
    return wire.reply(Waited(await _searchable(service_of(request), options.receipt, options.seconds)))


def _read(body: bytes) -> tuple[dict[int, Event], list[Refusal]]:
    wire.check_size(body)
    if not body.lstrip().startswith(b"["):
        return {0: events.decode(body)}, []
    try:
        records = msgspec.json.decode(body, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"not a valid JSON list: {error}") from None
    if len(records) > MAX_EVENTS:
        raise wire.too_large(f"{len(records):,} events are over the limit of {MAX_EVENTS:,}")
    accepted, refused = {}, []
    for position, record in enumerate(records):
        try:
            accepted[position] = events.decode(bytes(record))
        except BadInput as error:
            refused.append(Refusal(position, str(error)))
    return accepted, refused


async def _write(
    service: Service, accepted: dict[int, Event], refused: list[Refusal], options: Writing
) -> ASGIResponse:
    receipt, failures = await service.writing.run(service.writer.write, list(accepted.values()))
    for failure in failures.values():
        if isinstance(failure, Unavailable):  # not the event's fault, so it should be sent again
            raise failure
    undelivered = [Refusal(at, str(failures[event.id])) for at, event in accepted.items() if event.id in failures]
    refused = sorted([*refused, *undelivered], key=lambda refusal: refusal.position)
    written = Written(len(accepted) - len(undelivered), refused, receipt)
    if refused and not written.written:
        raise Refused.among(refused, 0)
    if options.wait:
        try:
            written.searchable = await _searchable(service, receipt, options.seconds)
        except Unavailable:  # the events are durable all the same
            written.searchable = False
    return wire.reply(written, 207 if refused else 200)


async def _searchable(service: Service, receipt: str, seconds: float) -> bool:
    deadline = time.monotonic() + seconds  # time spent waiting for a thread counts too
    return await service.waiting.run(
        lambda: wait_until_searchable(service.replica, service.settings, receipt, deadline - time.monotonic())
    )
