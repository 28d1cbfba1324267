"""What clients can make the server hold, and for how long."""

import asyncio
import gc
import socket
import tracemalloc
from contextlib import ExitStack, suppress

import msgspec
import pytest

from indexer.search.searcher import Searcher
from nearkin.schema.errors import Unavailable
from nearkin.schema.messages import MAX_BODY_BYTES
from nearkin.schema.queries import Query
from tests.servers import wait_until
from workers.api import budget, protocol, replies
from workers.api.budget import Budget

MIB = 1 << 20
POST = b"POST /related HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture
def connect(inside):
    """Clients that send something and then neither send nor read."""

    def opened(sent):
        connection = stack.enter_context(socket.socket())
        connection.settimeout(30)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(inside.address)
        connection.sendall(sent)
        return connection

    with ExitStack() as stack:
        yield opened
    wait_until(lambda: not inside.state.tasks)
    assert inside.service.bodies.free == inside.service.replies.free == 2 * MAX_BODY_BYTES


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(protocol, "PATIENCE_SECONDS", 0.2)


@pytest.fixture
def peak():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def test_long_metas_arrive_whole(inside):
    searcher, query = inside.service.replica.searcher(), {"id": "d1", "k": 20, "by": "bits"}
    (answer,) = msgspec.to_builtins(searcher.related([Query(**query)]))
    assert inside.http.get("/related", params=query).json() == answer
    assert inside.http.post("/related", json={"queries": [query] * 2}).json() == {"answers": [answer] * 2}
    assert inside.http.get("/codes").content == msgspec.json.Encoder().encode_lines(list(searcher.documents()))


@pytest.mark.parametrize(
    ("path", "body", "least"),
    [
        ("/related", {"queries": [{"id": "d1", "k": 100, "by": "bits"}] * 30}, 90e6),
        ("/related", {"id": "d1", "k": 1000, "by": "bits"}, 5.9e6),
        ("/codes", None, 6e6),
        ("/map", None, 0),
    ],
)
def test_a_reply_holds_no_copy_of_the_metas(inside, request, path, body, least):
    def size():
        with inside.http.stream("POST" if body else "GET", path, json=body) as response:
            return sum(map(len, response.raise_for_status().iter_raw()))

    assert size() > least
    peak = request.getfixturevalue("peak")
    size()
    assert peak() < 4 * MIB


def test_stalled_bodies_share_one_budget_while_other_queries_go_on(inside, connect, peak):
    stalled = [connect(POST + b"Content-Length: %d\r\n\r\n" % MAX_BODY_BYTES) for _ in range(30)]
    wait_until(lambda: len(inside.state.tasks) == 30)
    for connection in stalled:
        connection.settimeout(0.02)
        with suppress(TimeoutError):
            for _ in range(10):
                connection.sendall(b" " * MIB)
    assert peak() < 45 * MIB
    assert inside.http.get("/related?id=d1").is_success
    assert inside.http.post("/related", content=b'{"id": "d1"}'.ljust(20 * MIB)).is_success


@pytest.mark.parametrize("sent", [b"\r\n", b"GET /hea", POST, POST + b"Content-Length: 9\r\n\r\n{"])
def test_a_request_that_stalls_is_told_so(impatient, connect, sent):
    answer = connect(sent).makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 408 ")
    assert b'"error":"timeout"' in answer


def test_a_trickle_is_a_stall_but_a_long_wait_is_not(impatient, connect):
    waiting = connect(b"GET /wait?receipt=0:1&seconds=0.5 HTTP/1.1\r\nHost: localhost\r\n\r\n")
    trickling = connect(POST + b"Content-Length: 1000000\r\n\r\n")
    with pytest.raises(ConnectionError):
        wait_until(lambda: trickling.sendall(b" "))
    assert waiting.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize("path", [b"/codes", b"/related?id=d1&k=1000&by=bits"])
def test_a_client_that_takes_no_reply_loses_it_and_the_index(inside, impatient, connect, path):
    def searchers():
        gc.collect()
        return sum(type(each) is Searcher for each in gc.get_objects())

    before = searchers()
    stalled = connect(b"GET %b HTTP/1.1\r\nHost: localhost\r\n\r\n" % path * 3)
    assert stalled.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: not inside.state.tasks)
    assert searchers() <= before
    assert all(each.client != stalled.getsockname() for each in list(inside.state.connections))


def test_replies_that_are_not_taken_hold_up_no_small_query(inside, connect, monkeypatch):
    monkeypatch.setattr(inside.service, "replies", Budget(MIB // 4))
    monkeypatch.setattr(replies, "_PART_BYTES", 200)
    stalled = [connect(b"GET /related?id=d1&k=1000&by=bits HTTP/1.1\r\nHost: localhost\r\n\r\n") for _ in range(8)]
    assert {each.recv(12) for each in stalled} == {b"HTTP/1.1 200", b"HTTP/1.1 503"}
    assert inside.http.get("/related?id=d1&why=true").is_success
    monkeypatch.undo()


def test_pipelined_requests_are_read_no_faster_than_they_are_answered(inside, connect):
    flooding, answered = connect(b""), inside.state.total_requests
    flooding.settimeout(0.2)
    with suppress(TimeoutError):
        flooding.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100_000)
    wait_until(lambda: inside.state.total_requests > answered + 50)
    assert max(len(each.pipeline) for each in list(inside.state.connections)) < 7000


@pytest.mark.parametrize("start", [POST, POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\n"])
def test_headers_and_trailers_are_counted(connect, start):
    assert connect(start + b"a:b\r\n" * 201).recv(12) == b"HTTP/1.1 400"


def test_holders_of_a_part_never_wait_for_each_other(monkeypatch):
    shared, most = Budget(10 * MIB), 0

    async def grow(holder):
        nonlocal most
        for size in range(1, 9):
            await shared.hold(holder, size * MIB)
            most = max(most, 10 * MIB - shared.free)
            await asyncio.sleep(0)
        shared.release(holder)

    async def crowd():
        await asyncio.gather(*map(grow, range(20)))
        assert most < shared.free == 10 * MIB
        monkeypatch.setattr(budget, "QUEUE_SECONDS", 0)
        await shared.hold(1, 8 * MIB)
        with pytest.raises(Unavailable, match="too busy"):
            await shared.hold(2, 8 * MIB)

    asyncio.run(crowd())
