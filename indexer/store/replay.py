"""Whether Redis has all that ingest ever stored. One that went back holds documents that were deleted since.

The consumer group's offsets, which only rise, tell how far ingest has been. Whoever reads them leaves a note of them
in Redis, which stands in for Kafka for as long as the same Redis servers run.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from indexer.store.store import State, Store
from nearkin.schema.errors import Unavailable

if TYPE_CHECKING:
    from kafka import KafkaAdminClient


class Behind(Unavailable):
    """Nothing may be answered from the store yet."""


class Lost(Behind):
    """No replay can mend that."""


class Reached(msgspec.Struct, kw_only=True):
    servers: list[str] = []
    topic: str = ""
    topic_id: str = ""
    offsets: dict[int, int] = {}

    def shortfall(self, state: State) -> int:
        stored = state.positions(self.topic) if set(state.topic_ids(self.topic)) == {self.topic_id} else {}
        return sum(max(0, offset - stored.get(partition, 0)) for partition, offset in self.offsets.items())


def require_caught_up(store: Store, read_state: Callable[[], State], reached: Reached | None = None) -> None:
    """Raises `Behind` with the reason. The state is read after the offsets, so a store that keeps up never is."""
    reached = reached or _reached(store)
    behind = reached.shortfall(read_state())
    if losses := store.redis("LRANGE", store.key("losses"), 0, 0):
        raise Lost(
            f"Redis lacks events that it once had and Kafka has no more, so it may hold deleted or hidden documents "
            f"({losses[0].decode()}): repeat those writes if you can, then run `nearkin accept-loss`"
        )
    if behind:
        raise Behind(
            f"Redis is {behind:,} event{'s' * (behind > 1)} short of what it once had from topic {reached.topic}, "
            "so it may hold deleted or hidden documents: `nearkin ingest` must replay them"
        )


def ask_kafka(store: Store, admin: "KafkaAdminClient") -> Reached:
    """Call it inside `broker.reaching`."""
    from nearkin.kafka import broker, topics

    settings, servers = store.settings, _servers(store)
    topic_id, committed = broker.topic_id(admin, settings.events_topic), topics.committed(admin, settings)
    ends = topics.ends(admin, settings)  # a Kafka that lost a partition's end cannot replay past it
    offsets = {partition: min(offset, ends.get(partition, offset)) for partition, offset in committed.items()}
    reached = Reached(servers=servers, topic=settings.events_topic, topic_id=topic_id or "", offsets=offsets)
    with suppress(Unavailable):  # a full Redis may still be read
        store.redis("SET", store.key("reached"), msgspec.json.encode(reached))
    return reached


def accept_loss(store: Store) -> list[str]:
    """Let the store be read as it is, but for what Kafka can still replay. Returns the losses that were reported."""
    losses, *_ = store.redis.pipeline(
        [
            ("LRANGE", store.key("losses"), 0, -1),
            ("DEL", store.key("losses")),
            ("SET", store.key("reached"), msgspec.json.encode(Reached(servers=_servers(store)))),
            ("SET", store.key("accepted"), secrets.token_hex(8)),
        ]
    )
    return [loss.decode() for loss in losses]


def acceptance(store: Store) -> bytes:
    """Changes with each `accept_loss`."""
    return store.redis("GET", store.key("accepted")) or b""


def _reached(store: Store) -> Reached:
    if not store.settings.kafka:
        return _noted(store)
    from nearkin.kafka import broker

    try:
        with broker.connect_admin(store.settings) as admin, broker.reaching(store.settings):
            return ask_kafka(store, admin)
    except Unavailable as error:
        noted = _noted(store)
        if (noted.servers and noted.servers == _servers(store)) or not store.count():
            return noted
        raise Behind(
            f"{error}. Only Kafka can tell whether Redis has lost deletes since it was last checked: wait for it, or "
            "run `nearkin accept-loss`"
        ) from None


def _noted(store: Store) -> Reached:
    return msgspec.json.decode(store.redis("GET", store.key("reached")) or b"{}", type=Reached)


def _servers(store: Store) -> list[str]:
    """These change with every restart and failover, which is how a Redis goes back. Some servers do not tell."""
    infos = store.redis.server_info()
    return sorted(f"{info['run_id']} {info.get('master_replid')}" for info in infos if "run_id" in info)
