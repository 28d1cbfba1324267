"""uvicorn's fast HTTP parser, with bounds on what a connection may hold and for how long, and with typed errors."""

from http import HTTPStatus
from typing import Any

import msgspec
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from nearkin.schema.messages import Problem
from workers.api.problems import ERRORS
from workers.observability import metrics

PATIENCE_SECONDS = 30.0
_LOOKS = 15  # in that time
_LEAST_BYTES = 256 << 10  # of a request in that time, or a trickle could hold a body's memory for days
# httptools refuses an address over 64 KiB, but only once it has it all, and keeps headers without any limit.
_MAX_HEAD_BYTES = 128 << 10
_MAX_HEADERS = 200
_RESPONSE = b"HTTP/1.1 %d %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b"


class _Flow(FlowControl):
    """uvicorn would read on after each pipelined request, however many still wait."""

    def __init__(self, protocol: HttpToolsProtocol) -> None:
        super().__init__(protocol.transport)
        self._pipeline = protocol.pipeline

    def resume_reading(self) -> None:
        if not self._pipeline:
            super().resume_reading()


class _HeadWithBody:
    """A transport for one response that is sure to have a body. Sent apart, the head would cost a packet of its own."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class BoundedProtocol(HttpToolsProtocol):
    _head_bytes = 0  # since the parser last gave anything but headers
    _received = _unsent = 0  # since the client last made progress, and at the last look
    _slow_looks = _deaf_looks = 0  # in a row, at a request that is not coming and at a reply that is not taken
    _answered: Any = None  # `cycle` is the latest request, which may still be queued behind this one

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.flow = _Flow(self)
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)
        self._next_look = self.loop.call_later(PATIENCE_SECONDS / _LOOKS, self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        self._unset_keepalive_if_required()
        self.pipeline.clear()
        if self._answered:
            self._answered.disconnected = not self._answered.response_complete
            self._answered.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        self._received += len(data)
        super().data_received(data)
        if self._head_bytes > _MAX_HEAD_BYTES or len(self.headers or ()) > _MAX_HEADERS:
            self.send_400_response("")

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        if len(self.headers) > _MAX_HEADERS:
            raise ValueError  # which the parser reports as its own error
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._received = self._slow_looks = 0
        super().on_message_complete()

    def resume_writing(self) -> None:
        self._unsent = 0
        super().resume_writing()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "not valid HTTP, or the address or headers are too long: POST long queries")

    def _start_asgi_task(self, cycle: Any, app: Any) -> None:
        self._answered, scope = cycle, cycle.scope
        if scope["path"] == "/related" and scope["method"] in ("GET", "POST") and not cycle.waiting_for_100_continue:
            cycle.transport = _HeadWithBody(cycle.transport)
        super()._start_asgi_task(cycle, app)

    def _look(self) -> None:
        self._next_look = self.loop.call_later(PATIENCE_SECONDS / _LOOKS, self._look)
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        self._deaf_looks = self._deaf_looks + 1 if 0 < before <= self._unsent else 0
        self._slow_looks += 1
        if self._received >= _LEAST_BYTES or not self._awaits_request():
            self._received = self._slow_looks = 0
        if self._deaf_looks >= _LOOKS:
            self.transport.abort()
        elif self._slow_looks >= _LOOKS:
            self._refuse(408, f"the request stalled: less than {_LEAST_BYTES >> 10} KiB came in {PATIENCE_SECONDS:g} s")

    def _awaits_request(self) -> bool:
        if self.cycle and not self.cycle.response_complete:
            return self.cycle.more_body and not (self.flow.read_paused or self.cycle.waiting_for_100_continue)
        return not self.timeout_keep_alive_task

    def _refuse(self, status: int, message: str) -> None:
        amid_a_reply = self._answered and self._answered.response_started and not self._answered.response_complete
        if not (amid_a_reply or self.transport.is_closing()):
            metrics.HTTP_ERRORS.labels(status).inc()
            json = msgspec.json.encode(Problem(ERRORS[status], message))
            self.transport.write(_RESPONSE % (status, HTTPStatus(status).phrase.encode(), len(json), json))
        self.transport.close()
