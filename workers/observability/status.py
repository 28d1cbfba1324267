"""The state of a collection, from the store alone or with Kafka's lag."""

from contextlib import suppress
from typing import Any

import msgspec

from indexer.store import damage, replay
from indexer.store.coordination import Coordination, Progress
from indexer.store.registry import Registry
from indexer.store.store import Store, listed
from nearkin.schema.errors import Unavailable
from nearkin.settings import Settings, without_credentials


class Status(msgspec.Struct, kw_only=True):
    """`lag` counts the events in Kafka that are not stored yet. `gaps` tells of events that Kafka lost first.

    `problem` says what stops writes or answers, or keeps documents out of them.
    """

    collection: str
    documents: int
    model: str | None
    teacher: str | None
    lag: int
    refusals: int
    stale: int
    damaged: list[str]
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
    lag, reached, problems = _from_kafka(store) if settings.kafka else (0, None, [])
    try:
        replay.require_caught_up(store, store.state, reached)
    except replay.Behind as reason:
        problems.append(str(reason))
    if damaged := damage.unmended(store):
        problems.append(f"left out for damage in Redis: {listed(damaged)}. Send each again, or delete it")
    if store.is_full():
        problems.insert(0, str(store.redis.full))
    return Status(
        collection=settings.collection,
        documents=store.count(),
        model=live,
        teacher=next((record.teacher or None for record in Registry(store).records() if record.name == live), None),
        lag=lag,
        refusals=state.total("refused"),
        stale=state.total("stale"),
        damaged=[id.decode(errors="backslashreplace") for id in damaged[:1000]],
        gaps=store.gaps(),
        drift=drift if drift and drift.pop("model") == live else None,
        trainer_running=bool(coordination.read("trainer", bool)),
        training=coordination.read("progress", Progress),
        store=store.redis.address,
        kafka=settings.kafka and without_credentials(settings.kafka),
        problem="; ".join(problems) or None,
    )


def _from_kafka(store: Store) -> tuple[int, replay.Reached | None, list[str]]:
    from nearkin.kafka import broker, topics
    from workers.observability.lag import events_behind

    settings, reached = store.settings, None
    with broker.connect_admin(settings) as admin, broker.reaching(settings):
        with suppress(Unavailable):  # an account of an earlier release may not see the group
            reached = replay.ask_kafka(store, admin)
        waiting = topics.leaderless(admin, settings.events_topic)
        problems = [f"partition {number} has no leader, so its events wait" for number in waiting]
        return events_behind(admin, settings, store.state), reached, problems
