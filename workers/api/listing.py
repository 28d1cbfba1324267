"""The documents that meet conditions: listing them a page at a time, and deleting them."""

from collections.abc import Iterator

import numpy as np
from litestar import get, post
from litestar.di import NamedDependency

from dbn.text.hashing import hash_words
from indexer.index.snapshot import Snapshot
from indexer.search.searcher import Searcher
from nearkin.schema.errors import Unavailable
from nearkin.schema.events import Event
from nearkin.schema.keys import conditions_required
from nearkin.schema.messages import MAX_EVENTS, WAIT_SECONDS, Listed, Listing, Page, Selection, Written
from workers.api.guard import Access
from workers.api.parameters import from_address
from workers.api.replies import Part, Reply, build, parts_of, read_info
from workers.api.request import Body, Request
from workers.api.writes import Seconds, Wait, searchable, write_events


@get("/list", access=Access.SCOPED, dependencies=from_address(Listing))
async def list_documents(request: Request, asked: NamedDependency[Listing]) -> Reply[Page]:
    """A page of the documents that meet the conditions."""
    return await _list(request, asked)


@post("/list", status_code=200, access=Access.SCOPED)
async def list_by_body(request: Request, data: Body[Listing]) -> Reply[Page]:
    """The same for a query in JSON."""
    return await _list(request, data)


@post("/delete", status_code=200, access=Access.WRITE)
async def delete_where(
    request: Request, data: Body[Selection], wait: Wait = False, seconds: Seconds = WAIT_SECONDS
) -> Written:
    """Delete every stored document that meets the conditions. `written` is how many."""
    service, where = request.service, conditions_required(data.where, "deleting")
    if not await searchable(service, "", WAIT_SECONDS):
        raise Unavailable("this replica is behind the store, and would miss documents")
    snapshot = await service.searching.run(lambda: request.searcher().within(where).snapshot)
    rows, written = np.flatnonzero(snapshot.alive), Written(0, [], "", True if wait else None)
    for start in range(0, len(rows), MAX_EVENTS):
        deletes = (Event(snapshot.ids[row].decode(), deleted=True) for row in rows[start : start + MAX_EVENTS].tolist())
        last = start + MAX_EVENTS >= len(rows)  # whose receipt covers the others
        written = await write_events(service, (dict(enumerate(deletes)), []), wait and last, seconds)
        if written.refused:
            raise Unavailable(f"a document was not deleted: {written.refused[0].reason}")
        written.written += start
    return written


async def _list(request: Request, asked: Listing) -> Reply[Page]:
    service = request.service
    searcher, staleness = request.searcher(), service.replica.staleness
    return Reply(await build(request, service.searching, _page(searcher, asked)), staleness)


def _page(searcher: Searcher, asked: Listing) -> Iterator[Part]:
    snapshot, documents = searcher.within(asked.where).snapshot, []
    rows = _rows_after(snapshot, asked.after, asked.limit + 1)
    for row in rows[: asked.limit]:
        info = read_info(snapshot.infos[row])
        documents.append(Listed(snapshot.ids[row].decode(), info.title, info.meta, info.label))  # type: ignore[arg-type]
    yield from parts_of(
        Page(len(snapshot), documents, documents[-1].id if len(rows) > asked.limit else None), documents
    )


def _rows_after(snapshot: Snapshot, after: str | None, count: int) -> list[int]:
    """By the hash of the id and then the id: an order that needs no sorting, and that no edit or replica changes."""
    rows, ties = np.flatnonzero(snapshot.alive), snapshot.rows.ties
    if after is not None:
        (tie,) = hash_words([after])
        level = [row for row in rows[ties[rows] == tie].tolist() if snapshot.ids[row] > after.encode()]
        rows = np.append(rows[ties[rows] > tie], np.array(level, rows.dtype))
    if len(rows) > count:
        rows = rows[ties[rows] <= np.partition(ties[rows], count)[count]]
    return sorted(rows.tolist(), key=lambda row: (ties[row], snapshot.ids[row]))[:count]
