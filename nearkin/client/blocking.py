"""The same calls for a program without an event loop."""

import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from nearkin.client.calls import AsyncClient
from nearkin.client.connection import BlockingConnection

P = ParamSpec("P")
T = TypeVar("T")


class _Calls(AsyncClient):
    _connect = BlockingConnection


def _result(call: Awaitable[T]) -> T:
    try:
        next(call.__await__())
    except StopIteration as done:
        return done.value
    raise AssertionError("a blocking call was suspended")


def _blocking(call: Callable[Concatenate[AsyncClient, P], Awaitable[T]]) -> "Callable[Concatenate[Client, P], T]":
    @functools.wraps(call)
    def method(self: "Client", /, *arguments: Any, **named: Any) -> T:
        return _result(call(self._calls, *arguments, **named))

    return method


def _iterating(
    call: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T, None]],
) -> "Callable[Concatenate[Client, P], Iterator[T]]":
    @functools.wraps(call)
    def method(self: "Client", /, *arguments: Any, **named: Any) -> Iterator[T]:
        items = call(self._calls, *arguments, **named)
        try:
            while (item := _result(anext(items, None))) is not None:
                yield item
        finally:
            _result(items.aclose())

    return method


class Client:
    """Make one and share it between threads. It keeps connections open until `close`.

    `Client()` reads `NEARKIN_URL`, `NEARKIN_READ_KEY` and `NEARKIN_WRITE_KEY`. A call raises `UnknownDocument`,
    `BadInput` (a wrong key too) or `Unavailable`. It is not retried, but is safe to repeat.

    A write returns a receipt once it is durable. With `wait`, it returns once it is searchable too, and raises
    `Unavailable` if that takes over 30 seconds.
    """

    def __init__(self, url: str | None = None, key: str | None = None, *, timeout: float = 60) -> None:
        self._calls = _Calls(url, key, timeout=timeout)
        self.address = self._calls.address

    related = _blocking(AsyncClient.related)
    related_many = _blocking(AsyncClient.related_many)
    classify = _blocking(AsyncClient.classify)
    classify_many = _blocking(AsyncClient.classify_many)
    categories = _blocking(AsyncClient.categories)
    topics = _blocking(AsyncClient.topics)
    distribution = _blocking(AsyncClient.distribution)
    check = _blocking(AsyncClient.check)
    add = _blocking(AsyncClient.add)
    patch = _blocking(AsyncClient.patch)
    picked = _blocking(AsyncClient.picked)
    delete = _blocking(AsyncClient.delete)
    write = _blocking(AsyncClient.write)
    wait = _blocking(AsyncClient.wait)
    document = _blocking(AsyncClient.document)
    duplicates = _blocking(AsyncClient.duplicates)
    status = _blocking(AsyncClient.status)
    key = _blocking(AsyncClient.key)
    close = _blocking(AsyncClient.close)
    codes = _iterating(AsyncClient.codes)
    list = _iterating(AsyncClient.list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
