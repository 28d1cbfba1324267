"""uvicorn's fast HTTP parser, with a limit on what comes before the body and with typed errors."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from nearkin.schema.messages import Problem
from workers.api import wire
from workers.observability import metrics

# httptools refuses an address over 64 KiB, but only once it has it all, and keeps headers without any limit.
_MAX_HEAD_BYTES = 128 << 10
_PROBLEM = wire.encode(
    Problem("bad_input", "not valid HTTP, or the address or headers are too long: POST long queries")
)
_REFUSAL = (
    b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b"
)


class BoundedProtocol(HttpToolsProtocol):
    _head_bytes: int | None = None  # None outside a head

    def data_received(self, data: bytes) -> None:
        # A read that begins a head is not counted, as most of it may be the body before.
        if self._head_bytes is not None:
            if self._head_bytes > _MAX_HEAD_BYTES:
                return self.send_400_response("")
            self._head_bytes += len(data)
        return super().data_received(data)

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def send_400_response(self, msg: str) -> None:
        metrics.HTTP_ERRORS.labels(400).inc()
        self.transport.write(_REFUSAL % (len(_PROBLEM), _PROBLEM))
        self.transport.close()
