"""`/metrics`, `/healthz` and `/readyz` for the roles that have no HTTP service of their own."""

import errno
import logging
import threading
import time
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import Protocol

from prometheus_client import MetricsHandler

from nearkin.schema.errors import Unavailable
from nearkin.settings import Settings
from workers.observability import metrics

# Longer than any one wait for a server, so that an outage elsewhere does not get a healthy process restarted.
STALLED_SECONDS = 120

log = logging.getLogger(__name__)


class Role(Protocol):
    last_turn: float  # by time.monotonic

    @property
    def ready(self) -> bool: ...


def is_advancing(role: Role) -> bool:
    return time.monotonic() - role.last_turn < STALLED_SECONDS


def measure(role: Role) -> None:
    """A stuck role still answers scrapes, so what the two checks know must be a metric too."""
    metrics.READY.set(role.ready)
    metrics.LOOP_AGE.set(time.monotonic() - role.last_turn)


def expose(role: Role, settings: Settings, usual_port: int) -> None:
    """Serve in the background. If no port was set and the usual one is taken, as by a second worker, any will do."""

    class Handler(MetricsHandler):
        def do_GET(self) -> None:
            checks = {"/healthz": is_advancing(role), "/readyz": role.ready}
            if self.path not in checks:
                measure(role)
                return super().do_GET()
            self.send_response(HTTPStatus.OK if checks[self.path] else HTTPStatus.SERVICE_UNAVAILABLE)
            return self.end_headers()

    for port in (usual_port, 0) if settings.metrics_port is None else (settings.metrics_port,):
        try:
            server = ThreadingHTTPServer((settings.host, port), Handler)
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE or settings.metrics_port is not None:
                raise Unavailable(f"cannot serve metrics on {settings.host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
    log.info("metrics on http://%s:%d/metrics", settings.host, server.server_port)
