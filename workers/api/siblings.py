"""The processes of one `serve`. Each is a replica, and calls on the others where they must answer as one."""

import socketserver
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any, TypeVar

from nearkin.schema.errors import Unavailable

T = TypeVar("T")

_PATIENCE_SECONDS = 60.0


class _Absent(Unavailable):
    """It has yet to start, or has died."""


class Siblings:
    """`places` has each process's socket, in a folder for their user alone. A lone process needs none.

    A function that is called must be a module's own. It gets that process's service, and then the arguments.
    """

    def __init__(self, places: Sequence[Path] = (), number: int = 0) -> None:
        self.number, self._others = number, dict(enumerate(places))
        self._place = self._others.pop(number, None)
        self._service: Any = None
        self._server: _Server | None = None

    def answer_with(self, service: Any) -> None:
        self._service = service
        if self._place:
            self._place.unlink(missing_ok=True)  # of a process that died
            self._server = _Server(str(self._place), _Call)
            self._server.service = service
            threading.Thread(target=self._server.serve_forever, args=[0.1], name="siblings", daemon=True).start()

    def close(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    def on_first(self, function: Callable[..., T], *arguments: Any) -> T:
        return _call(self._others[0], function, arguments) if self.number else function(self._service, *arguments)

    def on_others(
        self, function: Callable[..., T], *arguments: Any, seconds: float = _PATIENCE_SECONDS
    ) -> Iterator[tuple[int, T]]:
        """With their numbers, one after another. One that is not running is left out."""
        for number, place in self._others.items():
            with suppress(_Absent):
                yield number, _call(place, function, arguments, seconds)


def _call(place: Path, function: Callable[..., T], arguments: Any, seconds: float = _PATIENCE_SECONDS) -> T:
    try:
        with Client(str(place)) as connection:
            connection.send((function, arguments))
            if not connection.poll(seconds):
                raise Unavailable(f"process {place.name} of this server gave no answer in {seconds:g} s")
            result, error = connection.recv()
    except (OSError, EOFError):
        raise _Absent(f"process {place.name} of this server is not running") from None
    if error:
        raise error
    return result


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads, request_queue_size = True, 1024
    service: Any


class _Call(socketserver.BaseRequestHandler):
    server: _Server

    def handle(self) -> None:
        with suppress(OSError, EOFError), Connection(self.request.dup().detach()) as connection:
            function, arguments = connection.recv()
            reply: tuple[Any, Exception | None]
            try:
                reply = function(self.server.service, *arguments), None
            except Exception as error:
                reply = None, error
            connection.send(reply)
