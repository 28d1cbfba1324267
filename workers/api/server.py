"""The process around the service: its socket, its signals and its interpreter settings."""

import gc
import logging
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from indexer.store.store import Store
from nearkin.schema.errors import Unavailable
from nearkin.settings import Settings
from workers.api.app import create_app
from workers.api.guard import Guard
from workers.api.protocol import BoundedProtocol
from workers.api.service import Service
from workers.api.siblings import Siblings

# Indexes are built in a thread beside the queries. By default it could keep each query waiting for 5 ms at a time.
_SWITCH_SECONDS = 0.0001
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_GRACE_SECONDS = 3
# Longer than clients and load balancers keep an idle connection, so that none is closed under a request.
_KEEP_ALIVE_SECONDS = 75
_UNSENT_BYTES = 128 << 10

# Given the port and some places, it keeps a process running for each, which calls `join`.
Others = Callable[[int, list[Path]], AbstractContextManager[None]]

log = logging.getLogger(__name__)


def serve(settings: Settings, store: Store, others: Others) -> None:
    """Block until SIGTERM or Ctrl-C. Requests under way then get a few seconds to finish."""
    listener, guard = _listen(settings, is_first=True)
    with listener, ExitStack() as cleanup:
        port, places = listener.getsockname()[1], []
        if settings.processes > 1:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nearkin-serve-"))
            places = [Path(folder, str(number)) for number in range(settings.processes)]
        service = cleanup.enter_context(closing(Service(settings, store, Siblings(places, 0))))
        cleanup.enter_context(others(port, places[1:]))
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        _run(server_of(service, guard), listener, f"listening on http://{host}:{port}")


def join(settings: Settings, store: Store, place: Path) -> None:
    """The same in one of the `others`. It takes connections only once both it and the first can answer."""
    siblings = Siblings([place.with_name(str(number)) for number in range(settings.processes)], int(place.name))
    with closing(Service(settings, store, siblings)) as service:
        while not (_is_ready(service) and siblings.on_first(_is_ready)):
            time.sleep(0.1)
        listener, guard = _listen(settings, is_first=False)
        with listener:
            news = f"process {siblings.number} (pid {os.getpid()}) takes connections too"
            _run(server_of(service, guard), listener, news)


def _is_ready(service: Service) -> bool:
    return service.replica.ready


def _listen(settings: Settings, is_first: bool) -> tuple[socket.socket, Guard]:
    """The guard judges the very address that is bound, and before it is."""
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        guard = Guard(settings, on_loopback=ip_address(address[0]).is_loopback)
        if (is_shared := settings.processes > 1) and is_first:  # or it would share the port of another server
            socket.create_server(address, family=family).close()
        listener = socket.create_server(address, family=family, backlog=2048, reuse_port=is_shared)
        # Or the kernel would take megabytes of a reply at a time, and a slow reader would look like a stalled one.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise Unavailable(f"cannot listen on {settings.host}:{settings.port}: {cause}") from None
    return listener, guard


def _run(server: uvicorn.Server, listener: socket.socket, news: str) -> None:
    # When it has stopped, uvicorn raises the signal again for the handler that it found.
    for number in _STOP_SIGNALS:
        signal.signal(number, server.handle_exit)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # or each full collection would pause the queries to walk every imported module
    log.info(news)
    server.run([listener])
    for number in _STOP_SIGNALS:  # a further one ends the process at once
        signal.signal(number, signal.SIG_DFL)


def server_of(service: Service, guard: Guard) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(service, guard),
        http=BoundedProtocol,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    return uvicorn.Server(config)
