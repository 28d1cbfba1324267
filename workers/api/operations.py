"""Health, readiness, status and metrics."""

from typing import Any

import msgspec
import prometheus_client
from litestar import get
from litestar.response.base import ASGIResponse

from indexer.replica.replica import Replica
from nearkin.schema.errors import Unavailable
from nearkin.schema.messages import ReplicaStatus, ServiceStatus
from workers.api import wire
from workers.api.guard import Access
from workers.api.service import service_of
from workers.api.wire import AnyRequest
from workers.observability import health, metrics


class Health(msgspec.Struct):
    ok: bool


@get("/healthz", access=Access.PUBLIC, gives=Health)
async def healthz(request: AnyRequest) -> ASGIResponse:
    """Whether the loop that follows the store is advancing."""
    if not health.is_advancing(service_of(request).replica):
        raise Unavailable(f"the index has not advanced for {health.STALLED_SECONDS} s")
    return wire.reply(Health(True))


@get("/readyz", access=Access.PUBLIC, gives=Health)
async def readyz(request: AnyRequest) -> ASGIResponse:
    """Whether the index is loaded. A replica stays ready while Redis is down."""
    replica = service_of(request).replica
    replica.searcher()
    return wire.reply(Health(True), staleness=replica.staleness)


@get("/status", access=Access.READ, gives=ServiceStatus)
async def status(request: AnyRequest) -> ASGIResponse:
    """The state of this replica and of the collection."""
    service = service_of(request)
    found = await service.status.result()
    collection, problem = (None, str(found)) if isinstance(found, Unavailable) else (msgspec.to_builtins(found), None)
    return wire.reply(ServiceStatus(_replica_status(service.replica), collection, problem))


@get("/metrics", access=Access.PUBLIC, gives=str, media_type="text/plain")
async def scrape(request: AnyRequest) -> ASGIResponse:
    """Metrics for Prometheus."""
    service = service_of(request)
    _measure_redis(await service.redis_info.result())
    health.measure(service.replica)
    if service.replica.ready:
        snapshot = service.replica.searcher().snapshot
        metrics.use_model("serve", snapshot.model_name)
        metrics.INDEX_DOCUMENTS.set(len(snapshot))
        metrics.REPLICA_LAG.set(service.replica.entries_behind)
        metrics.REPLICA_STALENESS.set(service.replica.staleness)
    return ASGIResponse(body=prometheus_client.generate_latest(), media_type="text/plain; version=0.0.4")


def _replica_status(replica: Replica) -> ReplicaStatus:
    if not replica.ready:
        return ReplicaStatus(False)
    index = replica.searcher().snapshot
    return ReplicaStatus(True, index.model_name, len(index), round(replica.staleness, 3))


def _measure_redis(primaries: list[dict[str, Any]] | Unavailable) -> None:
    """While Redis is down, the last figures stand."""
    if isinstance(primaries, Unavailable):
        return
    metrics.REDIS_MEMORY.set(sum(info["used_memory"] for info in primaries))
    # Hosted servers may tell neither limit.
    limits = [(info["used_memory"], info.get("maxmemory") or info.get("total_system_memory")) for info in primaries]
    metrics.REDIS_FULLNESS.set(max((used / limit for used, limit in limits if limit), default=0))
