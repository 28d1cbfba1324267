"""The process around the service: its socket, its signals and its interpreter settings."""

import gc
import logging
import signal
import socket
import sys
from contextlib import closing
from ipaddress import ip_address

import uvicorn

from indexer.store.store import Store
from nearkin.schema.errors import Unavailable
from nearkin.settings import Settings
from workers.api.app import create_app
from workers.api.guard import Guard
from workers.api.protocol import BoundedProtocol
from workers.api.service import Service

# Indexes are built in a thread beside the queries. By default it could keep each query waiting for 5 ms at a time.
_SWITCH_SECONDS = 0.0001
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_GRACE_SECONDS = 3
# Longer than clients and load balancers keep an idle connection, so that none is closed under a request.
_KEEP_ALIVE_SECONDS = 75
_UNSENT_BYTES = 128 << 10

log = logging.getLogger(__name__)


def serve(settings: Settings, store: Store) -> None:
    """Block until SIGTERM or Ctrl-C. Requests under way then get a few seconds to finish."""
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        guard = Guard(settings, on_loopback=ip_address(address[0]).is_loopback)
        listener = socket.create_server(address, family=family, backlog=2048)
        # Or the kernel would take megabytes of a reply at a time, and a slow reader would look like a stalled one.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise Unavailable(f"cannot listen on {settings.host}:{settings.port}: {cause}") from None
    with listener, closing(Service(settings, store)) as service:
        server = server_of(service, guard)
        # When it has stopped, uvicorn raises the signal again for the handler that it found.
        for number in _STOP_SIGNALS:
            signal.signal(number, server.handle_exit)
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()  # or each full collection would pause the queries to walk every imported module
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        log.info("listening on http://%s:%d", host, listener.getsockname()[1])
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
