"""Requests to a server, with its answers as values and its failures as our errors."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import httpx
import msgspec

from nearkin.schema import messages
from nearkin.schema.errors import BadInput, NearkinError, Unavailable, UnknownDocument
from nearkin.schema.messages import MAX_BODY_BYTES, Refused
from nearkin.settings import without_credentials

T = TypeVar("T")

_CONNECT_SECONDS = 5
_WRITES = {("POST", "/documents"), ("POST", "/delete"), ("POST", "/check/sweep")}
_ERRORS = {
    "unknown_document": UnknownDocument,
    "unavailable": Unavailable,
    "timeout": Unavailable,
    "internal": NearkinError,
}


class Connection:
    _http_class: Any = httpx.AsyncClient

    def __init__(self, url: str | None, key: str | None, timeout: float) -> None:
        url = url or os.environ.get("NEARKIN_URL") or "http://127.0.0.1:8400"
        self.address, self._timeout = without_credentials(url), timeout
        read_key, write_key = (key or os.environ.get(f"NEARKIN_{side}_KEY") for side in ("READ", "WRITE"))
        self._reading, self._writing = _headers(read_key or write_key), _headers(write_key or read_key)
        self.key = read_key or write_key
        base = _base_url(url)
        # A proxy that the environment names would reach its own loopback, not this machine's.
        self._http = self._http_class(base_url=base, trust_env=base.host not in ("127.0.0.1", "localhost", "::1"))

    async def call(
        self,
        method: str,
        path: str,
        kind: type[T],
        parameters: Mapping[str, Any] | None = None,
        body: Any = None,
        waiting: float = 0,
    ) -> T:
        with self._our_errors():
            response = await self._send(self._request(method, path, parameters, body, waiting), stream=False)
            if not response.is_success:
                raise _error(response, response.content, self.address)
            return msgspec.json.decode(response.content, type=kind)

    async def lines(self, path: str, kind: type[T]) -> AsyncGenerator[list[T], None]:
        with self._our_errors():
            response, rest = await self._send(self._request("GET", path), stream=True), b""
            try:
                if not response.is_success:
                    raise _error(response, b"".join([chunk async for chunk in self._chunks(response)]), self.address)
                # Not by iter_lines, which would also split at the line separators that Unicode has and JSON leaves be.
                async for chunk in self._chunks(response):
                    whole, _, rest = (rest + chunk).rpartition(b"\n")
                    yield msgspec.json.Decoder(kind).decode_lines(whole)
            finally:
                await self._close(response)

    async def close(self) -> None:
        await self._close(self._http)

    async def _send(self, request: httpx.Request, stream: bool) -> httpx.Response:
        return await self._http.send(request, stream=stream)

    def _chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def _close(self, opened: Any) -> None:
        await opened.aclose()

    def _request(
        self, method: str, path: str, parameters: Mapping[str, Any] | None = None, body: Any = None, waiting: float = 0
    ) -> httpx.Request:
        headers = self._writing if (method, path) in _WRITES else self._reading
        timeout = httpx.Timeout(self._timeout + waiting, connect=min(self._timeout, _CONNECT_SECONDS))
        json = None if body is None else json_of(body)
        return self._http.build_request(method, path, params=parameters, content=json, headers=headers, timeout=timeout)

    @contextmanager
    def _our_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            raise Unavailable(f"cannot reach nearkin at {self.address}: {cause}") from None
        except httpx.InvalidURL as error:
            raise BadInput(str(error)) from None
        except msgspec.DecodeError:
            raise NearkinError(f"the server at {self.address} does not answer as nearkin does") from None


class BlockingConnection(Connection):
    """Its coroutines block and never suspend, so they run to their end without an event loop."""

    _http_class = httpx.Client

    async def _send(self, request: httpx.Request, stream: bool) -> httpx.Response:
        return self._http.send(request, stream=stream)

    async def _chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def _close(self, opened: Any) -> None:
        opened.close()


def _base_url(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (base := httpx.URL(url)).scheme in ("http", "https") and base.host:
            return base
    raise BadInput("the URL must look like http://127.0.0.1:8400")


def _headers(key: str | None) -> dict[str, str]:
    authorization = {"Authorization": f"Bearer {messages.checked_key(key)}"} if key else {}
    return {"Content-Type": "application/json"} | authorization


def json_of(value: Any) -> bytes:
    try:
        json = msgspec.json.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadInput(f"cannot be written as JSON: {error}") from None
    if len(json) > MAX_BODY_BYTES:
        raise BadInput(f"the request is {len(json):,} bytes, over the limit of {MAX_BODY_BYTES:,}")
    return json


def _error(response: httpx.Response, content: bytes, address: str) -> NearkinError:
    try:
        problem = msgspec.json.decode(content, type=messages.Problem)
    except msgspec.DecodeError:  # from a proxy, or from some other program
        kind = Unavailable if response.is_server_error else NearkinError
        return kind(f"the server at {address} answered {response.status_code} {response.reason_phrase}")
    if problem.refused:
        return Refused(problem.message, problem.refused)
    return _ERRORS.get(problem.error, BadInput)(problem.message)
