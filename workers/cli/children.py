"""Other processes of nearkin that one command keeps running, and that never outlive it."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from nearkin.settings import Settings


@contextmanager
def kept_running(commands: list[tuple[list[str], Settings]]) -> Iterator[None]:
    """Each is started again if it ends. It must stop `when_orphaned`, which is how it is told to at the end."""
    stopping = threading.Event()
    watchers = [threading.Thread(target=_keep_running, args=(*command, stopping)) for command in commands]
    for watcher in watchers:
        watcher.start()
    try:
        yield
    finally:
        stopping.set()
        for watcher in watchers:
            watcher.join()


def when_orphaned(stop: Callable[[], None]) -> None:
    """Call `stop` once standard input closes."""

    def wait() -> None:
        os.read(0, 1)
        stop()

    threading.Thread(target=wait, daemon=True).start()


def _keep_running(arguments: list[str], settings: Settings, stopping: threading.Event) -> None:
    values = msgspec.structs.asdict(settings) | {"config": None}
    environment = os.environ | {f"NEARKIN_{name.upper()}": "" if v is None else str(v) for name, v in values.items()}
    # -P: an application's own `workers` package in the current folder must not be taken for ours.
    command = [sys.executable, "-P", "-m", "workers", *arguments]
    while not stopping.is_set():
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as child:
            while not stopping.wait(0.2) and child.poll() is None:
                pass
        stopping.wait(2)
