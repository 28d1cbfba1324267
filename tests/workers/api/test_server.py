import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from litestar.testing import TestClient

from indexer.replica.replica import Replica
from indexer.store.store import Store
from tests.servers import RedisServer, wait_until
from tests.support import Role, fresh_settings, nearkin, planted, put
from workers.api.app import create_app
from workers.api.guard import Guard
from workers.api.service import Service


def test_a_port_in_use_is_one_line(served, server):
    port = server.url.rpartition(":")[2]
    done = nearkin("serve", settings=served, port=port, check=False)
    assert done.returncode != 0
    assert done.stderr == f"nearkin: cannot listen on 127.0.0.1:{port}: Address already in use\n"
    assert f"listening on {server.url}" in server.log


def test_endless_headers_are_cut_off(server):
    with socket.create_connection(("127.0.0.1", server.http.base_url.port)) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: ")
        with pytest.raises(ConnectionError):
            connection.sendall(b"a" * (64 << 20))
    assert server.http.get("/healthz", headers={"Cookie": "a" * 60_000}).is_success


def test_head_is_get_without_the_body(http):
    for path in ("/", "/healthz", "/readyz", "/related?id=d1", "/related?id=nobody", "/documents/d1", "/codes", "/no"):
        head, whole = http.head(path), http.get(path)
        assert (head.status_code, head.content) == (whole.status_code, b"")
        assert all(head.headers.get(name) == whole.headers.get(name) for name in ("content-type", "content-length"))
    assert http.head("/check/sweep").status_code == 405
    assert http.head("/codes", headers={"Origin": "https://other.example"}).status_code == 403


def test_it_is_alive_but_not_ready_until_the_index_is_loaded(collection, store, monkeypatch):
    start = Replica.start
    monkeypatch.setattr(Replica, "start", lambda self: self)
    with closing(Service(collection, store)) as service:
        http = TestClient(create_app(service, Guard(collection, True)), base_url="http://127.0.0.1")
        waiting = {path: http.get(path) for path in ("/readyz", "/related?id=1", "/healthz", "/metrics", "/status")}
        start(service.replica)
        assert [each.status_code for each in waiting.values()] == [503, 503, 200, 200, 200]
        assert waiting["/readyz"].json() == {"error": "unavailable", "message": "the index is still loading"}
        assert waiting["/status"].json()["replica"]["ready"] is False
        wait_until(lambda: http.get("/readyz").is_success)
        assert http.get("/map").json() == {"model": None, "documents": 0, "points": []}
        monkeypatch.setattr("workers.observability.health.STALLED_SECONDS", 0)
        assert http.get("/healthz").status_code == 503


@pytest.fixture
def own_redis():
    with RedisServer() as redis:
        yield redis


def test_it_answers_through_an_outage_and_stops_cleanly(own_redis):
    settings = fresh_settings(own_redis.url)
    with Store(settings) as store:
        put(store, planted(30))
    with Role("serve", settings) as server, ThreadPoolExecutor(12) as pool:
        http = server.wait_ready().http
        answer = http.get("/related?id=d1").json()

        own_redis.process.send_signal(signal.SIGSTOP)
        stuck = [pool.submit(http.get, "/related?id=d1&why=true") for _ in range(10)]
        scrape, status = pool.submit(http.get, "/metrics"), http.get("/status").json()
        assert (status["replica"]["documents"], status["collection"]) == (30, None)
        assert "Redis" in status["problem"]
        assert scrape.result().is_success
        assert http.post("/related", json={"queries": [{"id": "d1"}]}).json() == {"answers": [answer]}
        assert not all(each.done() for each in stuck)

        own_redis.kill()
        assert [each.result().json() for each in stuck] == [answer] * 10
        assert float(http.get("/related?id=d1").headers["Nearkin-Staleness"]) > 1
        assert http.get("/readyz").is_success
        assert server.metric("nearkin_replica_staleness_seconds") > 1
        refused = http.post("/documents", json={"id": 1, "text": "a"})
        assert (refused.status_code, own_redis.url in refused.json()["message"]) == (503, True)

        own_redis.start()
        endless = pool.submit(http.get, "/wait?receipt=0:1&seconds=300")
        assert http.post("/documents?wait=true", json={"id": 1, "text": "a"}).json()["searchable"]
        assert server.stop(signal.SIGINT) == 0
        assert endless.result().json() == {"error": "unavailable", "message": "the server is stopping"}
        assert "Traceback" not in server.log
