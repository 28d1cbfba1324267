"""The corpus check, one at a time."""

from litestar import get, post
from litestar.response.base import ASGIResponse

from indexer.store.coordination import recipe_of
from nearkin.checkups import Checkup
from workers.api import wire
from workers.api.guard import Access
from workers.api.service import service_of
from workers.api.wire import AnyRequest, Nothing
from workers.evaluation.checkup import check_collection


@get("/check", access=Access.READ, gives=Checkup)
async def check(request: AnyRequest) -> ASGIResponse:
    """Whether the collection is enough to learn from, and what to change."""
    return await _check(request, sweep=False)


@post("/check/sweep", access=Access.WRITE, gives=Checkup)
async def check_with_sweep(request: AnyRequest) -> ASGIResponse:
    """The same with the sweep of code sizes, which trains small models in this process."""
    return await _check(request, sweep=True)


async def _check(request: AnyRequest, sweep: bool) -> ASGIResponse:
    wire.parameters(request, Nothing)
    service = service_of(request)
    recipe, device = recipe_of(service.settings), service.settings.device
    return wire.reply(await service.checking.run(check_collection, service.store, sweep, recipe, device))
