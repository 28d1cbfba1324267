import asyncio
import inspect
import socket
import subprocess
import sys
import uuid
from datetime import date

import pytest

from indexer.store.store import Store
from nearkin import AsyncClient, BadInput, Client, NearkinError, Query, Refused, Settings, Unavailable, UnknownDocument
from tests.support import ROOT, Role, make_live, planted, planted_text, put, small_model


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Embedded, and with keys."""
    settings = Settings(home=str(tmp_path_factory.mktemp("home")), read_key="reader", write_key="writer")
    with Store(settings) as store:
        make_live(store, small_model())
        put(store, planted(120))
        with Role("serve", settings) as role:
            yield role.wait_ready()


@pytest.fixture
def client(server):
    with Client(server.url, "writer") as opened:
        yield opened


def ids(answer):
    return [hit.id for hit in answer.related]


def test_every_way_to_ask(client):
    assert {hit.meta["topic"] for hit in client.related("d1").related} == {1}
    assert ids(client.related(text=planted_text(9), k=1)) == ["d9"]
    where = {"topic": 1, "number": {"lt": 30}}
    answer = client.related(like=("d1", "d7"), unlike=["d2"], exclude=["d13"], where=where, by="vector", why=True)
    assert sorted(ids(answer)) == ["d19", "d25"]
    assert answer.related[0].why
    assert ids(client.related("d1", k=2, offset=3)) == ids(client.related("d1"))[3:5]
    assert client.related("d1", where=None) == client.related("d1")
    assert client.related("d1", min_score=1).related == []
    assert client.related_many([Query(id="d1"), Query(id="d2")]) == [client.related("d1"), client.related("d2")]


@pytest.mark.parametrize("document_id", [uuid.UUID(int=7), 2**53 + 1, "../a/ %2F?"])
def test_add_patch_and_delete(client, document_id):
    client.add(document_id, planted_text(500), title="New", meta={"day": date(2026, 3, 1)}, version=1, wait=True)
    assert ids(client.related("d2", where={"day": {"gte": date(2026, 1, 1)}})) == [str(document_id)]
    assert len(client.related(document_id).related) == 10
    client.wait(client.patch(document_id, {"day": None, "private": True}, version=2))
    document = client.document(document_id)
    assert (document.title, document.meta, len(document.vector)) == ("New", {"private": True}, 10)
    client.delete(document_id, version=3, wait=True)
    with pytest.raises(UnknownDocument):
        client.document(document_id)


def test_a_pick_reaches_the_replica(client):
    before = client.status().replica.revision
    client.picked("d100", ["d101"], wait=True)
    assert client.status().replica.revision > before
    with pytest.raises(BadInput, match="picked"):
        client.picked("d100", "d101")


def test_bad_events_are_raised_after_the_rest_are_written(client):
    records = [{"id": "bad"}, {"id": "good", "text": ""}, {"id": "nan", "text": "", "meta": {"x": float("nan")}}]
    with pytest.raises(Refused, match="refused 2 of 3 events, first at position 0: no `text`") as raised:
        client.write(records, wait=True)
    assert [each.position for each in raised.value.refused] == [0, 2]
    assert client.document("good").vector is None


def test_codes_duplicates_and_status(client):
    client.write([{"id": each, "text": planted_text(700), "title": "a\u2028b"} for each in "xy"], wait=True)
    exported, status = {document.id: document for document in client.codes()}, client.status()
    assert len(exported) == status.replica.documents == status.collection["documents"]
    assert exported["x"] == client.document("x")
    assert [sorted(group) for group in client.duplicates()] == [["x", "y"]]
    client.write([{"id": each, "deleted": True} for each in "xy"], wait=True)


def test_errors_keep_their_kind(client):
    with pytest.raises(UnknownDocument, match="'nobody'"):
        client.related("nobody")
    with pytest.raises(BadInput, match="not a condition"):
        client.related("d1", where=["topic"])
    with pytest.raises(BadInput, match="`like`"):
        client.related(like="d1")
    with pytest.raises(BadInput, match="JSON"):
        client.related(text="\ud800")
    with pytest.raises(Unavailable, match="is ingest running"):
        client.wait("0:1", seconds=0)


def test_the_environment_gives_the_url_and_each_key(server, monkeypatch):
    monkeypatch.setenv("NEARKIN_URL", server.url)
    with Client() as client, pytest.raises(BadInput, match="needs an API key"):
        client.related("d1")
    monkeypatch.setenv("NEARKIN_READ_KEY", "reader")
    with Client() as client:
        assert client.related("d1").related
        with pytest.raises(BadInput, match="the read key cannot write"):
            client.delete("nobody")
    monkeypatch.setenv("NEARKIN_WRITE_KEY", "writer")
    with Client() as client:
        assert client.delete("nobody") == ""


def test_an_unreachable_server_is_one_line_without_secrets():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with Client(f"http://ada:s3cret@{address}") as client, pytest.raises(Unavailable) as raised:
            client.related("d1")
    assert str(raised.value).startswith(f"cannot reach nearkin at http://{address}: ")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("arguments", [{"url": "localhost:8400"}, {"key": "s3cret\n"}])
def test_a_bad_url_or_key_is_refused_at_once(arguments):
    with pytest.raises(NearkinError, match="must") as raised:
        Client(**arguments)
    assert "s3cret" not in str(raised.value)


def test_both_clients_have_the_same_methods():
    def methods(kind):
        return {name: inspect.signature(each).parameters for name, each in vars(kind).items() if name[0] != "_"}

    assert methods(Client) == methods(AsyncClient)
    assert len(methods(Client)) > 15


def test_the_async_client_leaves_the_loop_free(server, client):
    async def use():
        async with AsyncClient(server.url, "writer") as waiting:
            endless = asyncio.create_task(waiting.wait("0:1", seconds=300))
            await waiting.add("awaited", planted_text(800), wait=True)
            answers = await asyncio.gather(*(waiting.related(f"d{number}") for number in range(10)))
            assert answers == [client.related(f"d{number}") for number in range(10)]
            assert [document async for document in waiting.codes()] == list(client.codes())
            assert next(client.codes()).id
            await waiting.delete("awaited", wait=True)
            with pytest.raises(UnknownDocument):
                await waiting.document("awaited")
            assert endless.cancel()
        async with AsyncClient(server.url, "wrong") as locked_out:
            with pytest.raises(BadInput, match="key is wrong"):
                await anext(locked_out.codes())

    asyncio.run(use())


def test_importing_it_is_light():
    code = "import sys; from nearkin import Client; print({'numpy', 'kafka', 'litestar', 'redis'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
