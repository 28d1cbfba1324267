import json
import time

import jwt
import pytest

from indexer.store.store import Store
from nearkin import BadInput, Client
from nearkin.schema.keys import scoped_key, secret_of
from tests.support import Role, fresh_settings, make_live, nearkin, planted, planted_text, put, small_model

SITE = "https://site.example"
OWN = {f"d{number}" for number in range(0, 100, 5)} | {"twin"}


@pytest.fixture(scope="module")
def settings(redis_server):
    """Tenant a has a fifth of the documents. d0 has a copy in each tenant."""
    settings = fresh_settings(redis_server.url, read_key="reader", write_key="writer", cors_origins=f"{SITE}/, a://b")
    copies = [{"id": id, "text": planted_text(0)} for id in ("twin", "hidden twin")]
    with Store(settings) as store:
        make_live(store, small_model())
        put(store, [each | {"meta": {"tenant": "a" if each["id"] in OWN else "b"}} for each in planted(100) + copies])
    return settings


@pytest.fixture(scope="module")
def server(settings):
    with Role("serve", settings) as role:
        yield role.wait_ready()
        assert "Traceback" not in role.log


@pytest.fixture
def http(server):
    server.http.headers["Authorization"] = f"Bearer {scoped_key('reader', ['tenant=a'])}"
    return server.http


def ids(documents):
    return {each["id"] for each in documents}


def test_a_scoped_key_sees_its_own_documents_on_every_route(http):
    for by in ("ranked", "vector", "bits"):
        answer = http.get("/related", params={"id": "d0", "k": 1000, "by": by, "where": "tenant=a OR tenant=b"}).json()
        assert ids(answer["related"]) <= OWN
        assert ids(answer["copies"]) == {"twin"}
    (best,) = http.post("/related", json={"queries": [{"text": planted_text(0), "k": 1}]}).json()["answers"][0][
        "related"
    ]
    assert best["copies"] == 1
    assert http.get("/related?id=d0&where=tenant=b").json()["related"] == []
    assert ids(map(json.loads, http.get("/codes").text.splitlines())) == OWN
    assert [set(group) for group in http.get("/duplicates").json()["groups"]] == [{"d0", "twin"}]
    listed, drawn = http.get("/list").json(), http.get("/map").json()
    assert ids(listed["documents"]) == ids(drawn["points"]) == OWN
    assert listed["total"] == drawn["documents"] == http.get("/status").json()["replica"]["documents"] == len(OWN)
    assert "topic" not in json.dumps(drawn)
    assert ids(http.post("/map", json={"ids": ["d0", "d1"]}).json()["points"]) == {"d0"}
    assert ids(http.get("/titles?part=twin").json()) == {"twin"}
    assert http.get("/titles?part=hidden twin").json() == []


@pytest.mark.parametrize(
    "path", ["/documents/{}", "/related?id={}", "/related?like=d0&like={}", "/related?id=d0&unlike={}"]
)
def test_a_hidden_document_is_like_one_that_does_not_exist(http, path):
    hidden, absent = http.get(path.format("d1")), http.get(path.format("d777"))
    assert (hidden.status_code, hidden.text) == (404, absent.text.replace("d777", "d1"))


@pytest.mark.parametrize("query", [{"text": "zeppel", "typing": True}, {"text": "zepelin"}])
def test_no_word_is_suggested_from_a_hidden_document(server, http, query):
    with Client(server.url, "writer") as client:
        client.add("airship", "zeppelin hangar", meta={"tenant": "b"}, wait=True)
        assert client.related(**query).related[0].id == "airship"
    assert http.post("/related", json=query | {"why": True}).json() == {"model": small_model().name, "related": []}


def test_every_other_route_is_refused(http):
    opened = {
        f"{method} {path}"
        for path, operations in http.get("/openapi.json").json()["paths"].items()
        for method, operation in operations.items()
        if "security" in operation and http.request(method, path).status_code != 403
    }
    posts = {f"post /{path}" for path in ("related", "list", "map")}
    gets = "related list map documents documents/{id} codes duplicates titles status"
    assert opened == posts | {f"get /{path}" for path in gets.split()}


def test_the_status_does_not_follow_hidden_documents(server, http):
    def status_after_a_patch_of(id):
        with Client(server.url, "writer") as client:
            client.patch(id, {"seen": time.time()}, wait=True)
        status = http.get("/status").json()
        assert status["collection"] is None
        return status["replica"]["revision"]

    assert status_after_a_patch_of("d1") == status_after_a_patch_of("d2") != status_after_a_patch_of("d5")


def test_only_a_key_that_was_signed_and_still_holds_gets_in(server, http):
    good, secret = scoped_key("reader", ["tenant=a"]), secret_of("reader")
    wider = scoped_key("reader", ["tenant=a,b"]).rpartition(".")[0] + "." + good.rpartition(".")[2]
    wrong = [wider, scoped_key("other", ["tenant=a"]), jwt.encode({"where": ["tenant=a"]}, None, "none"), "eyJ.a.b"]
    wrong += [jwt.encode(claims, secret) for claims in ({}, {"where": []}, {"where": None}, {"where": 7})]
    for key in wrong:
        assert http.get("/list", headers={"Authorization": f"Bearer {key}"}).status_code == 401
    expired = jwt.encode({"where": ["tenant=a"], "exp": int(time.time()) - 1}, secret)
    assert "expired" in http.get("/list", headers={"Authorization": f"Bearer {expired}"}).json()["message"]


def test_the_command_and_the_client_make_keys(settings, server):
    printed = nearkin("key", "--where", "tenant=a", "--expires", "1h", settings=settings).stdout.strip()
    assert jwt.decode(printed, secret_of("reader"), ["HS256"])["exp"] == pytest.approx(time.time() + 3600, abs=120)
    with Client(server.url, "writer") as minting:
        for key in (printed, minting.key({"tenant": "a"}, expires=60)):
            with Client(server.url, key) as client:
                assert {each.id for each in client.list()} == OWN
                with pytest.raises(BadInput, match="made with the server's read key"):
                    client.key({"tenant": "b"})
        for nothing in (None, {}, [], "tenant=a"):
            with pytest.raises(BadInput):
                minting.key(nothing)


def test_a_tenant_named_true_gets_no_key_to_the_tenant_1():
    for where in ({"tenant": "True"}, {"or": [{"tenant": ["a", "false"]}, {"public": True}]}):
        with pytest.raises(BadInput, match="give a boolean"):
            scoped_key("reader", where)
    for where in ({"public": True}, {"draft": {"not": "true"}}, ["public=true"]):
        assert scoped_key("reader", where)


def test_only_the_named_origins_may_read_answers(http):
    def allowed(method, path, origin):
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        return http.request(method, path, headers={"Origin": origin} | asking).headers.get(
            "access-control-allow-origin"
        )

    for method, path in (
        ("OPTIONS", "/related"),
        ("GET", "/related?id=d0"),
        ("GET", "/related?id=d1"),
        ("GET", "/list"),
    ):
        assert allowed(method, path, SITE) == SITE
        assert allowed(method, path, f"{SITE}.other.example") is None
