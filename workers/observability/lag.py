"""How far the store is behind Kafka. It is measured beside the consumer, because it matters most when that is stuck."""

import contextlib
import logging
import math
import threading
from collections.abc import Callable, Iterator

from kafka import KafkaAdminClient

from indexer.store import replay
from indexer.store.store import State, Store
from nearkin.kafka import broker, topics
from nearkin.schema.errors import Unavailable
from nearkin.settings import Settings
from workers.observability import metrics

_EVERY_SECONDS = 3.0

log = logging.getLogger(__name__)


def events_behind(admin: KafkaAdminClient, settings: Settings, read_state: Callable[[], State]) -> int:
    """Call it inside `broker.reaching`. The state is read last, so that a store that keeps up shows no lag."""
    topic_id, ends = broker.topic_id(admin, settings.events_topic), topics.ends(admin, settings)
    return replay.Reached(topic=settings.events_topic, topic_id=topic_id or "", offsets=ends).shortfall(read_state())


@contextlib.contextmanager
def watching(settings: Settings, store: Store) -> Iterator[None]:
    """Keep the lag metric current. While Redis is down its last positions stand; while Kafka is, the lag is NaN."""
    done, known = threading.Event(), store.state()

    def latest_state() -> State:
        nonlocal known
        with contextlib.suppress(Unavailable):
            known = store.state()
        return known

    def watch() -> None:
        while not done.is_set():
            try:
                with broker.connect_admin(settings) as admin:
                    while not done.is_set():
                        metrics.CONSUMER_LAG.set(events_behind(admin, store.settings, latest_state))
                        with contextlib.suppress(Unavailable):
                            replay.ask_kafka(store, admin)  # its note lets a replica start while Kafka is down
                        done.wait(_EVERY_SECONDS)
            except Exception as error:  # whoever reads or writes the topic reports the cause
                log.debug("the lag is unknown: %s", error)
                metrics.CONSUMER_LAG.set(math.nan)
                done.wait(_EVERY_SECONDS)

    if settings.kafka:
        threading.Thread(target=watch, name="lag", daemon=True).start()
    try:
        yield
    finally:
        done.set()  # not joined: a shutdown must not wait for a server that hangs
