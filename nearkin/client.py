"""Ask a running `nearkin serve` from an application."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar
from uuid import UUID

import httpx
import msgspec

from nearkin.checkups import Checkup
from nearkin.schema import messages
from nearkin.schema.classification import Categories, CategoryQuery, Distribution, Prediction, Subject, TopicList
from nearkin.schema.errors import BadInput, NearkinError, Unavailable, UnknownDocument
from nearkin.schema.events import from_record
from nearkin.schema.messages import MAX_BODY_BYTES, WAIT_SECONDS, Refusal, Refused, ServiceStatus, Written
from nearkin.schema.queries import Answer, By, Document, Query, checked, checked_query
from nearkin.settings import without_credentials

T = TypeVar("T")
Id = str | int | UUID

_CONNECT_SECONDS = 5
_CHECK_SECONDS = 600
_WRITES = {("POST", "/documents"), ("POST", "/check/sweep")}


class Client:
    """Make one and share it between threads. It keeps connections open until `close`.

    `Client()` reads `NEARKIN_URL`, `NEARKIN_READ_KEY` and `NEARKIN_WRITE_KEY`. A call raises `UnknownDocument`,
    `BadInput` (a wrong key too) or `Unavailable`. It is not retried, but is safe to repeat.

    A write returns a receipt once it is durable. With `wait`, it returns once it is searchable too, and raises
    `Unavailable` if that takes over 30 seconds.
    """

    def __init__(self, url: str | None = None, key: str | None = None, *, timeout: float = 60) -> None:
        url = url or os.environ.get("NEARKIN_URL") or "http://127.0.0.1:8400"
        self.address, self._timeout = without_credentials(url), timeout
        read_key, write_key = (key or os.environ.get(f"NEARKIN_{side}_KEY") for side in ("READ", "WRITE"))
        self._reading, self._writing = _headers(read_key or write_key), _headers(write_key or read_key)
        base = _base_url(url)
        # A proxy that the environment names would reach its own loopback, not this machine's.
        self._http = httpx.Client(base_url=base, trust_env=base.host not in ("127.0.0.1", "localhost", "::1"))

    def related(
        self,
        id: Id | None = None,
        *,
        text: str | None = None,
        like: Sequence[Id] = (),
        unlike: Sequence[Id] = (),
        exclude: Sequence[Id] = (),
        where: dict[str, Any] | Sequence[str] = (),
        k: int = 10,
        offset: int = 0,
        by: By = "ranked",
        min_score: float = 0.0,
        diversity: float = 0.0,
        collapse: bool = True,
        why: bool = False,
    ) -> Answer:
        """Ask by `id`, by `text`, or by the ids in `like`."""
        asked = {"id": id, "text": text, "like": like, "unlike": unlike, "exclude": exclude, "where": where}
        page = {"k": k, "offset": offset, "by": by, "min_score": min_score, "diversity": diversity}
        query = checked_query(**msgspec.json.decode(_json(asked)), **page, collapse=collapse, why=why)
        return self._call("POST", "/related", Answer, body=query)

    def related_many(self, queries: Iterable[Query]) -> list[Answer]:
        """Answers in order, all from one model. One unknown id fails the whole batch."""
        return self._call("POST", "/related", messages.Answers, body=messages.Batch(list(queries))).answers

    def classify(self, id: Id | None = None, *, text: str | None = None, why: bool = False) -> Prediction:
        """The category of a document or a text. Raises `BadInput` if the model has no classifier."""
        query = checked(CategoryQuery, msgspec.json.decode(_json({"id": id, "text": text, "why": why})))
        return self._call("POST", "/classify", Prediction, body=query)

    def classify_many(self, queries: Iterable[CategoryQuery]) -> list[Prediction]:
        """Answers in order, all from one model. One unknown id fails the whole batch."""
        return self._call("POST", "/classify", messages.Predictions, body=messages.CategoryBatch(list(queries))).answers

    def categories(self) -> Categories:
        return self._call("GET", "/categories", Categories)

    def topics(self) -> TopicList:
        return self._call("GET", "/topics", TopicList)

    def distribution(self, id: Id | None = None, *, text: str | None = None) -> Distribution:
        """The share of each topic in a document or a text."""
        subject = checked(Subject, msgspec.json.decode(_json({"id": id, "text": text})))
        return self._call("POST", "/topics/distribution", Distribution, body=subject)

    def check(self, *, sweep: bool = False) -> Checkup:
        """Whether the collection is enough to learn from. The sweep trains on the server, and needs the write key."""
        method, path = ("POST", "/check/sweep") if sweep else ("GET", "/check")
        return self._call(method, path, Checkup, waiting=_CHECK_SECONDS)

    def add(
        self,
        id: Id,
        text: str,
        *,
        title: str | None = None,
        meta: dict[str, Any] | None = None,
        label: str | None = None,
        version: int | None = None,
        wait: bool = False,
    ) -> str:
        """Add a document, or replace the one that has this id."""
        record = {"id": id, "text": text, "title": title, "meta": meta, "label": label, "version": version}
        return self.write([record], wait=wait)

    def patch(self, id: Id, meta: dict[str, Any], *, version: int | None = None, wait: bool = False) -> str:
        """Change some keys of a document's `meta`. None removes a key."""
        return self.write([{"id": id, "patch": True, "meta": meta, "version": version}], wait=wait)

    def delete(self, id: Id, *, version: int | None = None, wait: bool = False) -> str:
        return self.write([{"id": id, "deleted": True, "version": version}], wait=wait)

    def write(self, records: Iterable[dict[str, Any]], *, wait: bool = False) -> str:
        """Send up to 10,000 events in one request. If some are bad, it writes the rest and raises `Refused`."""
        events, positions, refused = [], [], []
        for position, record in enumerate(records):
            try:
                events.append(from_record(record))
                positions.append(position)
            except BadInput as error:
                refused.append(Refusal(position, str(error)))
        written = Written(0, [], "")
        try:
            if events:
                waiting = WAIT_SECONDS * wait
                written = self._call("POST", "/documents", Written, {"wait": wait}, events, waiting)
        except Refused as error:
            written.refused = error.refused
        if refused := refused + [Refusal(positions[each.position], each.reason) for each in written.refused]:
            raise Refused.among(sorted(refused, key=lambda each: each.position), written.written)
        if written.searchable is False:
            raise Unavailable(f"written, but not searchable at {self.address} after {WAIT_SECONDS} s")
        return written.receipt

    def wait(self, receipt: str, seconds: float = WAIT_SECONDS) -> None:
        """Block until the writes of a receipt, from here or from `Publisher.flush`, are searchable."""
        asked = {"receipt": receipt, "seconds": seconds}
        if not self._call("GET", "/wait", messages.Waited, asked, waiting=seconds).searchable:
            raise Unavailable(f"not searchable at {self.address} after {seconds:g} s: is ingest running?")

    def document(self, id: Id) -> Document:
        """A document's title, meta and codes."""
        return self._call("GET", "/documents", Document, {"id": msgspec.json.decode(_json(id))})

    def codes(self) -> Iterator[Document]:
        """Every document with its codes, in no order, as they arrive."""
        with self._response("GET", "/codes") as response:
            # Not by iter_lines, which would also split at the line separators that Unicode has and JSON leaves be.
            rest = b""
            for chunk in response.iter_bytes():
                whole, _, rest = (rest + chunk).rpartition(b"\n")
                yield from msgspec.json.Decoder(Document).decode_lines(whole)

    def duplicates(self) -> list[list[str]]:
        """The groups of copies, largest first."""
        return self._call("GET", "/duplicates", messages.Duplicates).groups

    def status(self) -> ServiceStatus:
        return self._call("GET", "/status", ServiceStatus)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(
        self,
        method: str,
        path: str,
        kind: type[T],
        parameters: Mapping[str, Any] | None = None,
        body: Any = None,
        waiting: float = 0,
    ) -> T:
        with self._response(method, path, parameters, None if body is None else _json(body), waiting) as response:
            return msgspec.json.decode(response.read(), type=kind)

    @contextmanager
    def _response(
        self,
        method: str,
        path: str,
        parameters: Mapping[str, Any] | None = None,
        json: bytes | None = None,
        waiting: float = 0,
    ) -> Iterator[httpx.Response]:
        headers = self._writing if (method, path) in _WRITES else self._reading
        timeout = httpx.Timeout(self._timeout + waiting, connect=min(self._timeout, _CONNECT_SECONDS))
        try:
            with self._http.stream(
                method, path, params=parameters, content=json, headers=headers, timeout=timeout
            ) as response:
                if not response.is_success:
                    raise _error(response, self.address)
                yield response
        except httpx.RequestError as error:
            raise Unavailable(f"cannot reach nearkin at {self.address}: {error or type(error).__name__}") from None
        except httpx.InvalidURL as error:
            raise BadInput(str(error)) from None
        except msgspec.DecodeError:
            raise NearkinError(f"the server at {self.address} does not answer as nearkin does") from None


def _base_url(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (base := httpx.URL(url)).scheme in ("http", "https") and base.host:
            return base
    raise BadInput("the URL must look like http://127.0.0.1:8400")


def _headers(key: str | None) -> dict[str, str]:
    authorization = {"Authorization": f"Bearer {messages.checked_key(key)}"} if key else {}
    return {"Content-Type": "application/json"} | authorization


def _json(value: Any) -> bytes:
    try:
        json = msgspec.json.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadInput(f"cannot be written as JSON: {error}") from None
    if len(json) > MAX_BODY_BYTES:
        raise BadInput(f"the request is {len(json):,} bytes, over the limit of {MAX_BODY_BYTES:,}")
    return json


def _error(response: httpx.Response, address: str) -> NearkinError:
    try:
        problem = msgspec.json.decode(response.read(), type=messages.Problem)
    except msgspec.DecodeError:  # from a proxy, or from some other program
        kind = Unavailable if response.is_server_error else NearkinError
        return kind(f"the server at {address} answered {response.status_code} {response.reason_phrase}")
    if problem.refused:
        return Refused(problem.message, problem.refused)
    kinds = {"unknown_document": UnknownDocument, "unavailable": Unavailable, "internal": NearkinError}
    return kinds.get(problem.error, BadInput)(problem.message)
