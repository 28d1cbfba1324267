import socket
import threading
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest

from indexer.store.store import Store
from tests.servers import wait_until
from tests.support import Role, fresh_settings, make_live, planted, put, small_model
from workers.api.guard import Guard
from workers.api.server import server_of
from workers.api.service import Service


@pytest.fixture(scope="session")
def served(redis_server):
    """The settings of 360 planted documents with a model. Tests may add to them, but change none."""
    settings = fresh_settings(redis_server.url)
    with Store(settings) as store:
        make_live(store, small_model())
        put(store, planted(360))
    return settings


@pytest.fixture(scope="session")
def server(served):
    with Role("serve", served) as role:
        yield role.wait_ready()
        assert "Traceback" not in role.log


@pytest.fixture
def http(server):
    return server.http


@pytest.fixture(scope="session")
def inside(redis_server):
    """A server in a thread, whose memory a test can look at. Its 200 documents have 30 KB of meta each."""
    settings = fresh_settings(redis_server.url)
    with Store(settings) as store, socket.create_server(("127.0.0.1", 0)) as listener:
        make_live(store, small_model())
        put(store, [record | {"meta": {"pad": "\0" + "x" * 30_000}} for record in planted(200)])
        with closing(Service(settings, store)) as service:
            server, address = server_of(service, Guard(settings, True)), listener.getsockname()
            (thread := threading.Thread(target=server.run, args=([listener],))).start()
            wait_until(lambda: server.started and service.replica.ready, "the index", 120)
            with httpx.Client(base_url=f"http://127.0.0.1:{address[1]}", timeout=30, trust_env=False) as http:
                yield SimpleNamespace(service=service, address=address, http=http, state=server.server_state)
            server.should_exit = True
            thread.join()
