"""Health, readiness, status and metrics."""

from types import SimpleNamespace
from typing import Any, cast

import msgspec
from litestar import get
from prometheus_client import REGISTRY, Metric, generate_latest

from indexer.replica.replica import Replica
from nearkin.schema.errors import Unavailable
from nearkin.schema.messages import ReplicaStatus, ServiceStatus
from workers.api.guard import Access
from workers.api.replies import Reply, parts_of
from workers.api.request import Request
from workers.api.service import Service
from workers.observability import health, metrics

_SIBLING_SECONDS = 3.0


class Health(msgspec.Struct):
    ok: bool


@get("/healthz", access=Access.PUBLIC)
async def healthz(request: Request) -> Health:
    """Whether the loop that follows the store is advancing."""
    if not await request.service.monitoring.run(_all_advance, request.service):
        raise Unavailable(f"the index has not advanced for {health.STALLED_SECONDS} s")
    return Health(True)


@get("/readyz", access=Access.PUBLIC)
async def readyz(request: Request) -> Reply[Health]:
    """Whether the index is loaded. A replica stays ready while Redis is down."""
    replica = request.service.replica
    replica.searcher()
    return Reply(parts_of(Health(True)), replica.staleness)


@get("/status", access=Access.SCOPED)
async def status(request: Request) -> ServiceStatus:
    """The state of this replica and of the collection."""
    service = request.service
    if request.where:
        return ServiceStatus(await service.searching.run(_scoped_status, request), None, None)
    found = await service.status.result()
    if isinstance(found, Unavailable):
        return ServiceStatus(_replica_status(service.replica), None, str(found))
    return ServiceStatus(_replica_status(service.replica), msgspec.to_builtins(found), found.problem)


@get("/metrics", access=Access.PUBLIC, media_type="text/plain; version=0.0.4")
async def scrape(request: Request) -> str:
    """Metrics for Prometheus."""
    service = request.service
    _measure_redis(await service.redis_info.result())
    return await service.monitoring.run(_exposition, service)


def _all_advance(service: Service) -> bool:
    others = service.siblings.on_others(_is_advancing, seconds=_SIBLING_SECONDS)
    return _is_advancing(service) and all(advancing for _, advancing in others)


def _is_advancing(service: Service) -> bool:
    return health.is_advancing(service.replica)


def _exposition(service: Service) -> str:
    """Where there are several processes, each sample says whose it is."""
    own = (service.siblings.number, _measured(service))
    families: dict[str, Metric] = {}
    for number, measured in [own, *service.siblings.on_others(_measured, seconds=_SIBLING_SECONDS)]:
        whose = {"process": str(number)} if service.settings.processes > 1 else {}
        for family in measured:
            joined = families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            joined.samples += [sample._replace(labels=sample.labels | whose) for sample in family.samples]
    return generate_latest(cast(Any, SimpleNamespace(collect=families.values))).decode()


def _measured(service: Service) -> list[Metric]:
    health.measure(service.replica)
    if service.replica.ready:
        snapshot = service.replica.searcher().snapshot
        metrics.use_model("serve", snapshot.model_name)
        metrics.INDEX_DOCUMENTS.set(len(snapshot))
        metrics.REPLICA_LAG.set(service.replica.entries_behind)
        metrics.REPLICA_STALENESS.set(service.replica.staleness)
    return list(REGISTRY.collect())


def _replica_status(replica: Replica) -> ReplicaStatus:
    if not replica.ready:
        return ReplicaStatus(False)
    index = replica.searcher().snapshot
    return ReplicaStatus(True, index.model_name, len(index), round(replica.staleness, 3), replica.revision)


def _scoped_status(request: Request) -> ReplicaStatus:
    """Neither the count nor the revision may follow hidden documents. An edit moves a document to a new row."""
    if (found := _replica_status(request.service.replica)).ready:
        snapshot = request.searcher().snapshot
        found.documents, found.revision = len(snapshot), hash(snapshot.alive.nonzero()[0].tobytes()) % 2**48
    return found


def _measure_redis(primaries: list[dict[str, Any]] | Unavailable) -> None:
    """While Redis is down, the last figures stand."""
    if isinstance(primaries, Unavailable):
        return
    metrics.REDIS_MEMORY.set(sum(info["used_memory"] for info in primaries))
    # Hosted servers may tell neither limit.
    limits = [(info["used_memory"], info.get("maxmemory") or info.get("total_system_memory")) for info in primaries]
    metrics.REDIS_FULLNESS.set(max((used / limit for used, limit in limits if limit), default=0))
