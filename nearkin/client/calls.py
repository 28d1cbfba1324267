"""Every call, written once, as a coroutine."""

import builtins
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from typing import Any, Self
from uuid import UUID

import msgspec

from nearkin.checkups import Checkup
from nearkin.client.connection import Connection, json_of
from nearkin.schema import messages
from nearkin.schema.classification import Categories, CategoryQuery, Distribution, Prediction, Subject, TopicList
from nearkin.schema.errors import BadInput, Unavailable
from nearkin.schema.events import from_record
from nearkin.schema.messages import WAIT_SECONDS, Listed, Refusal, Refused, ServiceStatus, Written
from nearkin.schema.queries import MAX_RESULTS, Answer, By, Document, Query, checked, checked_query

Id = str | int | UUID
Conditions = dict[str, Any] | Sequence[str]

_LONG_SECONDS = 600


class AsyncClient:
    """`Client` for an event loop: the same arguments, methods and errors. Make one and share it between tasks."""

    _connect = Connection

    def __init__(self, url: str | None = None, key: str | None = None, *, timeout: float = 60) -> None:
        self._connection = self._connect(url, key, timeout)
        self.address = self._connection.address

    async def related(
        self,
        id: Id | None = None,
        *,
        text: str | None = None,
        like: Sequence[Id] = (),
        unlike: Sequence[Id] = (),
        exclude: Sequence[Id] = (),
        where: Conditions | None = None,
        k: int = 10,
        offset: int = 0,
        by: By = "ranked",
        min_score: float = 0.0,
        diversity: float = 0.0,
        collapse: bool = True,
        why: bool = False,
        typing: bool = False,
        correct: bool = True,
        fresh: str | None = None,
        half_life: str | float = "30d",
    ) -> Answer:
        """Ask by `id`, by `text`, or by the ids in `like`."""
        asked = {"id": id, "text": text, "like": like, "unlike": unlike, "exclude": exclude, "where": where}
        page = {"k": k, "offset": offset, "by": by, "min_score": min_score, "diversity": diversity, "why": why}
        more = {"collapse": collapse, "typing": typing, "correct": correct, "fresh": fresh, "half_life": half_life}
        query = checked_query(**msgspec.json.decode(json_of(asked)), **page, **more)
        return await self._connection.call("POST", "/related", Answer, body=query)

    async def related_many(self, queries: Iterable[Query]) -> builtins.list[Answer]:
        """Answers in order, all from one model. One unknown id fails the whole batch."""
        batch = messages.Batch(list(queries))
        return (await self._connection.call("POST", "/related", messages.Answers, body=batch)).answers

    async def classify(self, id: Id | None = None, *, text: str | None = None, why: bool = False) -> Prediction:
        """The category of a document or a text. Raises `BadInput` if the model has no classifier."""
        query = checked(CategoryQuery, msgspec.json.decode(json_of({"id": id, "text": text, "why": why})))
        return await self._connection.call("POST", "/classify", Prediction, body=query)

    async def classify_many(self, queries: Iterable[CategoryQuery]) -> builtins.list[Prediction]:
        """Answers in order, all from one model. One unknown id fails the whole batch."""
        batch = messages.CategoryBatch(list(queries))
        return (await self._connection.call("POST", "/classify", messages.Predictions, body=batch)).answers

    async def categories(self) -> Categories:
        return await self._connection.call("GET", "/categories", Categories)

    async def topics(self) -> TopicList:
        return await self._connection.call("GET", "/topics", TopicList)

    async def distribution(self, id: Id | None = None, *, text: str | None = None) -> Distribution:
        """The share of each topic in a document or a text."""
        subject = checked(Subject, msgspec.json.decode(json_of({"id": id, "text": text})))
        return await self._connection.call("POST", "/topics/distribution", Distribution, body=subject)

    async def check(self, *, sweep: bool = False) -> Checkup:
        """Whether the collection is enough to learn from. The sweep trains on the server, and needs the write key."""
        method, path = ("POST", "/check/sweep") if sweep else ("GET", "/check")
        return await self._connection.call(method, path, Checkup, waiting=_LONG_SECONDS)

    async def add(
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
        return await self.write([record], wait=wait)

    async def patch(self, id: Id, meta: dict[str, Any], *, version: int | None = None, wait: bool = False) -> str:
        """Change some keys of a document's `meta`. None removes a key."""
        return await self.write([{"id": id, "patch": True, "meta": meta, "version": version}], wait=wait)

    async def picked(self, id: Id, picked: Sequence[Id], *, wait: bool = False) -> str:
        """Say that people who had this document chose those."""
        return await self.write([{"id": id, "picked": picked}], wait=wait)

    async def delete(
        self, id: Id | None = None, *, where: Conditions | None = None, version: int | None = None, wait: bool = False
    ) -> str:
        """Delete one document, or all that meet the conditions."""
        if where is None:
            return await self.write([{"id": id, "deleted": True, "version": version}], wait=wait)
        if id is not None or version is not None:
            raise BadInput("delete either by `id`, with an optional `version`, or by `where`")
        written = await self._connection.call(
            "POST", "/delete", Written, {"wait": wait}, {"where": where}, _LONG_SECONDS
        )
        return self._receipt(written)

    async def write(self, records: Iterable[dict[str, Any]], *, wait: bool = False) -> str:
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
                written = await self._connection.call("POST", "/documents", Written, {"wait": wait}, events, waiting)
        except Refused as error:
            written.refused = error.refused
        if refused := refused + [Refusal(positions[each.position], each.reason) for each in written.refused]:
            raise Refused.among(sorted(refused, key=lambda each: each.position), written.written)
        return self._receipt(written)

    async def wait(self, receipt: str, seconds: float = WAIT_SECONDS) -> None:
        """Block until the writes of a receipt, from here or from `Publisher.flush`, are searchable."""
        asked = {"receipt": receipt, "seconds": seconds}
        if not (await self._connection.call("GET", "/wait", messages.Waited, asked, waiting=seconds)).searchable:
            raise Unavailable(f"not searchable at {self.address} after {seconds:g} s: is ingest running?")

    async def document(self, id: Id) -> Document:
        """A document's title, meta and codes."""
        return await self._connection.call("GET", "/documents", Document, {"id": msgspec.json.decode(json_of(id))})

    async def codes(self) -> AsyncGenerator[Document, None]:
        """Every document with its codes, in no order, as they arrive."""
        async with aclosing(self._connection.lines("/codes", Document)) as pages:
            async for page in pages:
                for document in page:
                    yield document

    async def duplicates(self) -> builtins.list[list[str]]:
        """The groups of copies, largest first."""
        return (await self._connection.call("GET", "/duplicates", messages.Duplicates)).groups

    async def status(self) -> ServiceStatus:
        return await self._connection.call("GET", "/status", ServiceStatus)

    async def list(self, where: Conditions | None = None) -> AsyncGenerator[Listed, None]:
        """The documents that meet the conditions, in no order, fetched a page at a time."""
        after = None
        while True:
            asked = {"where": where, "after": after, "limit": MAX_RESULTS}
            page = await self._connection.call("POST", "/list", messages.Page, body=asked)
            for document in page.documents:
                yield document
            if (after := page.next) is None:
                return

    async def key(self, where: Conditions, expires: str | float | None = None) -> str:
        """A key that reads only the documents that meet the conditions. It is made here, without a request."""
        from nearkin.schema.keys import scoped_key

        selection = checked(messages.Selection, msgspec.json.decode(json_of({"where": where})))
        return scoped_key(self._connection.key, selection.where, expires)

    async def close(self) -> None:
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _receipt(self, written: Written) -> str:
        if written.searchable is False:
            raise Unavailable(f"written, but not searchable at {self.address} after {WAIT_SECONDS} s")
        return written.receipt
