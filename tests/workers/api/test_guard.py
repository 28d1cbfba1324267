from contextlib import closing

import pytest
from litestar.testing import TestClient

from indexer.store.store import Store
from nearkin.schema.errors import BadInput
from nearkin.settings import Settings
from tests.servers import wait_until
from workers.api.app import create_app
from workers.api.guard import Guard
from workers.api.service import Service

READS = ["/related?id=d1", "/documents/d1", "/codes", "/duplicates", "/status", "/wait?receipt=", "/map"]
BOTH = {"read_key": "reader", "write_key": "writer"}


@pytest.fixture(scope="module")
def service(served):
    with Store(served) as store, closing(Service(served, store)) as running:
        wait_until(lambda: running.replica.ready)
        yield running


def in_process(service, on_loopback, **keys):
    app = create_app(service, Guard(Settings(**keys), on_loopback))
    return TestClient(app, base_url="http://127.0.0.1:8400")


def statuses(http, headers):
    """Of every read, and of every write."""
    reads = [http.get(path, headers=headers) for path in READS]
    reads += [http.post(path, json={"text": "a"}, headers=headers) for path in ("/related", "/map")]
    writes = [http.post("/documents", json=[], headers=headers), http.delete("/documents/nobody", headers=headers)]
    return {each.status_code for each in reads}, {each.status_code for each in writes}


@pytest.mark.parametrize(
    ("on_loopback", "keys", "by_key"),
    [
        (False, BOTH, {None: (401, 401), "read": (401, 401), "reader": (200, 403), "writer": (200, 200)}),
        (True, BOTH, {None: (401, 401), "reader": (200, 403), "writer": (200, 200)}),
        (False, {"read_key": "reader"}, {None: (401, 401), "": (401, 401), "reader": (200, 403)}),
        (False, {"write_key": "writer"}, {None: (401, 401), "": (401, 401), "writer": (200, 200)}),
        (True, {"read_key": "reader"}, {None: (401, 401), "reader": (200, 403)}),
        (True, {"write_key": "writer"}, {None: (200, 401), "writer": (200, 200)}),
    ],
)
def test_what_each_key_opens(service, on_loopback, keys, by_key):
    with in_process(service, on_loopback, **keys) as http:
        for key, (reading, writing) in by_key.items():
            headers = {} if key is None else {"Authorization": f"Bearer {key}", "Host": "search.example"}
            assert statuses(http, headers) == ({reading}, {writing}), key
        for path in ("/healthz", "/readyz", "/metrics", "/openapi.json", "/"):
            assert http.get(path, headers={"Host": "search.example"}).status_code == 200


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"host": "0.0.0.0"}, "set NEARKIN_READ_KEY"),
        ({"read_key": "same", "write_key": "same"}, "are equal"),
        ({"read_key": ""}, "printable ASCII"),
    ],
)
def test_unsafe_settings_are_refused(settings, cause):
    with pytest.raises(BadInput, match=cause):
        Guard(Settings(**settings), on_loopback=False)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example", "Origin": "http://other.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.other.example"},
    ],
)
def test_another_origin_can_neither_read_nor_write(service, http, headers):
    assert statuses(http, headers) == ({403}, {403})
    with in_process(service, True, write_key="writer") as half_open:
        assert statuses(half_open, headers) == ({403}, {401})


def test_the_page_and_curl_get_in(server, http):
    assert statuses(http, {"Origin": server.url, "Sec-Fetch-Site": "same-origin"}) == ({200}, {200})
    assert http.get("/", headers={"Sec-Fetch-Site": "cross-site"}).is_success  # by a link
    curl = {"Content-Type": "application/x-www-form-urlencoded", "Host": "[::1]:8400"}
    assert http.post("/related", content='{"id": "d1"}', headers=curl).is_success


def test_nothing_invites_another_origin(http):
    asking = {"Origin": "https://other.example", "Access-Control-Request-Method": "DELETE"}
    assert "access-control-allow-origin" not in http.options("/documents", headers=asking).headers
    assert http.post("/documents", content="[]", headers={"Content-Type": "text/plain"}).status_code == 415
    assert http.get("/metrics", headers={"Host": "other.example"}).status_code == 403
