"""`ingest`, `trainer`, `serve` and `up`: the commands that keep running."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from typing import Annotated

import msgspec
import typer

from nearkin.schema.errors import BadInput, Unavailable
from nearkin.settings import Settings
from workers.cli.following import following_source
from workers.observability import logs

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


def serve(settings: Settings) -> None:
    """Answer queries and take writes over HTTP."""
    logs.configure(settings, "serve")
    from indexer.store.store import Store
    from workers import api
    from workers.observability import lag

    with Store(settings) as store, following_source(settings, store, _terminate), lag.watching(settings, store):
        api.serve(store.settings, store)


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
    from workers import api
    from workers.observability import lag

    with Store(settings) as store, ExitStack() as children:
        if settings.kafka:
            source.record(store.redis, settings)
            broker.ensure_topic(source.agreed(store.redis, settings, source.NAMES), store.settings.events_topic)
        children.enter_context(following_source(settings, store, _terminate))
        children.enter_context(lag.watching(settings, store))
        for role in ["trainer", *["ingest"] * bool(settings.kafka)]:
            stopping = threading.Event()
            reaper = threading.Thread(target=_keep_running, args=(role, settings, stopping))
            reaper.start()
            children.callback(reaper.join)
            children.callback(stopping.set)
        api.serve(store.settings, store)


def _keep_running(role: str, settings: Settings, stopping: threading.Event) -> None:
    """Each role has a process of its own, so that training never holds up a query."""
    values = msgspec.structs.asdict(settings)
    environment = os.environ | {f"NEARKIN_{name.upper()}": "" if v is None else str(v) for name, v in values.items()}
    port = settings.metrics_port and settings.metrics_port + (role == "trainer")
    environment |= {"NEARKIN_METRICS_PORT": "" if port is None else str(port), "NEARKIN_CONFIG": ""}
    # -P: an application's own `workers` package in the current folder must not be taken for ours.
    command = [sys.executable, "-P", "-m", "workers", role, "--tethered"]
    while not stopping.is_set():
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as child:
            while not stopping.wait(0.2) and child.poll() is None:
                pass
        stopping.wait(2)


def _terminate() -> None:
    os.kill(os.getpid(), signal.SIGTERM)


def _stop_signal(tethered: bool) -> threading.Event:
    """Set by the first SIGTERM or Ctrl-C. The second ends the process at once."""
    stopping = threading.Event()

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stopping.set()

    def stop_with_parent() -> None:
        os.read(0, 1)
        stopping.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    if tethered:
        threading.Thread(target=stop_with_parent, daemon=True).start()
    return stopping
