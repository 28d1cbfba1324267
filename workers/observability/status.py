"""The state of a collection, from the store alone or with Kafka's lag."""

from typing import Any

import msgspec

from indexer.store.coordination import Coordination, Progress
from indexer.store.registry import Registry
from indexer.store.store import Store
from nearkin.settings import Settings, without_credentials


class Status(msgspec.Struct, kw_only=True):
    """`lag` counts the events in Kafka that are not stored yet. `gaps` tells of events that Kafka lost first."""

    collection: str
    documents: int
    model: str | None
    lag: int
    refusals: int
    gaps: list[str]
    drift: dict[str, Any] | None
    trainer_running: bool
    training: Progress | None
    store: str
    kafka: str | None
    problem: str | None = None


def status_of(settings: Settings, store: Store) -> Status:
    coordination, live, state = Coordination(store), Registry(store).live_name(), store.state()
    drift = coordination.read("drift", dict[str, Any])
    return Status(
        collection=settings.collection,
        documents=store.count(),
        model=live,
        lag=_lag(settings, store) if settings.kafka else 0,
        refusals=state.total("refused"),
        gaps=store.gaps(),
        drift=drift if drift and drift.pop("model") == live else None,
        trainer_running=bool(coordination.read("trainer", bool)),
        training=coordination.read("progress", Progress),
        store=store.redis.address,
        kafka=settings.kafka and without_credentials(settings.kafka),
    )


def _lag(settings: Settings, store: Store) -> int:
    from nearkin.kafka import broker
    from workers.observability.lag import events_behind

    with broker.connect_admin(settings) as admin, broker.reaching(settings):
        return events_behind(admin, settings.events_topic, store.state)
