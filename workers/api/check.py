"""The corpus check, one at a time."""

from litestar import get, post

from indexer.store.coordination import recipe_of
from nearkin.checkups import Checkup
from workers.api.guard import Access
from workers.api.request import Request
from workers.api.service import Service
from workers.evaluation.checkup import check_collection


@get("/check", access=Access.READ)
async def check(request: Request) -> Checkup:
    """Whether the collection is enough to learn from, and what to change."""
    return await _check(request.service, sweep=False)


@post("/check/sweep", status_code=200, access=Access.WRITE)
async def check_with_sweep(request: Request) -> Checkup:
    """The same with the sweep of code sizes, which trains small models in this process."""
    return await _check(request.service, sweep=True)


async def _check(service: Service, sweep: bool) -> Checkup:
    recipe, device = recipe_of(service.settings), service.settings.device
    return await service.checking.run(check_collection, service.store, sweep, recipe, device)
