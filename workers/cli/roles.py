"""`ingest`, `trainer`, `serve` and `up`: the commands that keep running."""

import os
import signal
import sys
import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from nearkin.schema.errors import BadInput, Unavailable
from nearkin.settings import Settings
from workers.cli import children
from workers.cli.following import following_source
from workers.observability import logs

if TYPE_CHECKING:
    from indexer.store.store import Store

INGEST_METRICS_PORT, TRAINER_METRICS_PORT = 8401, 8402

_Tethered = Annotated[bool, typer.Option("--tethered", hidden=True, help="Stop when standard input closes.")]


def ingest(settings: Settings, tethered: _Tethered = False) -> None:
    """Read events from Kafka into the store. Run several to share the partitions."""
    if not settings.kafka:
        raise BadInput(
            "ingest reads from Kafka: set NEARKIN_KAFKA. Without Kafka, `add` and `serve` write by themselves"
        )
    logs.configure(settings, "ingest")
    stopping = _stop_signal(tethered)
    from indexer.store import source
    from indexer.store.store import Store
    from workers.ingest.consumer import Ingest
    from workers.observability import health, lag

    with Store(settings) as store:
        source.record(store.redis, settings)
        with following_source(settings, store, stopping.set, reads=True), lag.watching(settings, store):
            role = Ingest(store.settings, store, stopping)
            health.expose(role, settings, INGEST_METRICS_PORT)
            role.run()
    if role.settings != store.settings:
        os.execv(sys.executable, sys.orig_argv)  # the surest way to drop all that was set up for the old source


def trainer(
    settings: Settings,
    once: Annotated[bool, typer.Option("--once", help="Do what is due, then exit.")] = False,
    tethered: _Tethered = False,
) -> None:
    """Train the first model, then again on drift, growth, a schedule or request."""
    logs.configure(settings, "trainer")
    stopping = _stop_signal(tethered)
    from indexer.store.store import Store
    from workers.observability import health
    from workers.trainer.role import Trainer

    with Store(settings) as store:
        role = Trainer(settings, store, stopping)
        if not once:
            health.expose(role, settings, TRAINER_METRICS_PORT)
            role.run()
        elif not role.tick() and (stopping.wait(settings.lease_seconds) or not role.tick()):  # a dead one's expires
            raise Unavailable("another trainer is at work")


def serve(
    settings: Settings, place: Annotated[Path | None, typer.Option(hidden=True, help="Join a running server.")] = None
) -> None:
    """Answer queries and take writes over HTTP."""
    logs.configure(settings, "serve")
    if place:
        children.when_orphaned(_terminate)
    from indexer.store.store import Store

    with Store(settings) as store:
        _serve(settings, store, place)


def up(settings: Settings) -> None:
    """Run every role on this machine: serve, the trainer, and ingest if there is a Kafka.

    Ingest takes the metrics port, and the trainer the one after it.
    """
    first = settings.metrics_port
    if first and (first == 65535 or settings.port in (first, first + 1)):
        raise BadInput(f"ingest and the trainer need ports {first} and {first + 1} beside the port {settings.port}")
    logs.configure(settings, "serve")
    from indexer.store import source
    from indexer.store.store import Store
    from nearkin.kafka import broker

    with Store(settings) as store:
        if settings.kafka:
            source.record(store.redis, settings)
            broker.ensure_topic(source.agreed(store.redis, settings, source.NAMES), store.settings.events_topic)
        # Each role has a process of its own, so that training never holds up a query.
        roles = [(["trainer", "--tethered"], replace(settings, metrics_port=first and first + 1))]
        with children.kept_running(roles + [(["ingest", "--tethered"], settings)] * bool(settings.kafka)):
            _serve(settings, store)


def _serve(settings: Settings, store: "Store", place: Path | None = None) -> None:
    from workers import api
    from workers.observability import lag

    def others(port: int, places: list[Path]) -> AbstractContextManager[None]:
        return children.kept_running([(["serve", f"--place={each}"], replace(settings, port=port)) for each in places])

    with following_source(settings, store, _terminate), lag.watching(settings, store):
        if place:
            api.join(store.settings, store, place)
        else:
            api.serve(store.settings, store, others)


def _terminate() -> None:
    os.kill(os.getpid(), signal.SIGTERM)


def _stop_signal(tethered: bool) -> threading.Event:
    """Set by the first SIGTERM or Ctrl-C. The second ends the process at once."""
    stopping = threading.Event()

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stopping.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    if tethered:
        children.when_orphaned(stopping.set)
    return stopping
