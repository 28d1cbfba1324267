import json
from urllib.parse import quote

import pytest

from indexer.replica.follower import Follower
from tests.support import planted, planted_text, put, small_model

AWKWARD_IDS = ["a", "a/", "/a", "a//b", "a/b", "/", "..", ".", "../x", "50%", "%2F", "a b+c?d#e", "é\n", "documents/a"]


def write(http, events):
    return http.post("/documents?wait=true", json=events)


def path_of(document_id):
    return "/documents/" + quote(document_id, safe="").replace(".", "%2E")


def test_a_document_is_added_patched_and_deleted(http):
    def found(*where):
        answer = http.get("/related", params={"text": "quince medlar loquat", "where": where}).json()
        return "fruit" in [hit["id"] for hit in answer["related"]]

    response = write(http, {"id": "fruit", "text": "quince medlar loquat", "version": 5})
    assert (response.status_code, response.json()["written"], response.json()["searchable"]) == (200, 1, True)
    assert found("private!=true")
    write(http, {"id": "fruit", "patch": True, "meta": {"private": True}, "version": 6})
    assert not found("private!=true")
    assert http.delete("/documents/fruit?version=4&wait=true").json()["stale"] == 1
    assert found()
    http.delete("/documents/fruit?version=7&wait=true")
    assert not found()
    assert http.get("/documents/fruit").json()["error"] == "unknown_document"


def test_bad_events_are_refused_by_position_and_the_rest_written(http):
    body = b'[{"id": "kept1", "text": "a"}, {"id": "x"}, 7, {"id": "y", "text": "\xff"}, {"id": "kept2", "text": "b"}]'
    response = http.post("/documents?wait=true", content=body)
    assert (response.status_code, response.json()["written"]) == (207, 2)
    reasons = {refusal["position"]: refusal["reason"] for refusal in response.json()["refused"]}
    assert list(reasons) == [1, 2, 3]
    assert "no `text`" in reasons[1]
    assert "UTF-8" in reasons[3]
    assert http.get("/documents/kept1").is_success
    assert http.get("/documents/kept2").is_success


def test_a_patch_that_would_outgrow_the_meta_is_refused_alone(http):
    patches = [{"id": "grown", "patch": True, "meta": {key: "x" * 40_000}} for key in "ab"]
    response = write(http, [{"id": "bad"}, {"id": "grown", "text": ""}, *patches, {"id": "after", "text": ""}])
    assert (response.status_code, response.json()["written"]) == (207, 3)
    assert [each["position"] for each in response.json()["refused"]] == [0, 3]
    assert "limit" in write(http, patches[1]).json()["message"]
    assert list(http.get("/documents/grown").json()["meta"]) == ["a"]


def test_writing_nothing_but_bad_events_is_an_error(http):
    assert write(http, {"text": "a"}).json() == {"error": "bad_input", "message": "no `id`"}
    response = write(http, [{"text": "a"}])
    assert (response.status_code, response.json()["refused"]) == (400, [{"position": 0, "reason": "no `id`"}])
    assert write(http, [{"id": 1, "text": ""}] * 10_001).status_code == 413


@pytest.mark.parametrize("in_path", [True, False])
def test_any_id_names_its_own_document(http, in_path):
    def address(document_id):
        return f"{path_of(document_id)}?" if in_path else f"/documents?id={quote(document_id, safe='')}&"

    write(http, [{"id": each, "text": ""} for each in AWKWARD_IDS])
    for each in AWKWARD_IDS:
        assert http.get(address(each)).json()["id"] == each
        assert http.delete(f"{address(each)}wait=true").json()["written"] == 1
        assert http.get(address(each)).json()["error"] == "unknown_document"


def test_a_delete_needs_exactly_one_id(http):
    for address in ("/documents", "/documents/", "/documents?id=", "/documents/d1?id=d2", "/documents/d1?verson=3"):
        assert http.delete(address).status_code == 400
    assert http.get("/documents/d1").is_success


def test_the_export_has_every_document_with_its_codes(http):
    write(http, [{"id": f"blank{number}", "text": ""} for number in range(600)])
    exported = [json.loads(line) for line in http.get("/codes").content.splitlines()]
    by_id = {document["id"]: document for document in exported}
    assert len(by_id) == len(exported) == http.get("/status").json()["replica"]["documents"]
    assert by_id["d5"] == http.get("/documents/d5").json()
    assert (len(by_id["d5"]["vector"]), len(by_id["d5"]["bits"]), by_id["d5"]["model"]) == (10, 32, small_model().name)
    assert by_id["blank0"]["vector"] is None
    write(http, [{"id": f"blank{number}", "deleted": True} for number in range(600)])


def test_an_edit_during_an_export_drops_no_document(store):
    put(store, planted(5))
    follower = Follower.load(store, None)
    documents = follower.searcher().documents()
    first = next(documents)
    put(store, planted(5, seed=1))
    follower.catch_up()
    assert sorted(document.id for document in [first, *documents]) == ["d0", "d1", "d2", "d3", "d4"]


def test_duplicates_are_grouped(http):
    write(http, [{"id": f"copy{number}", "text": planted_text(1000, topic=5)} for number in range(3)])
    assert ["copy0", "copy1", "copy2"] in [sorted(group) for group in http.get("/duplicates").json()["groups"]]
    write(http, [{"id": f"copy{number}", "deleted": True} for number in range(3)])


def test_a_wait_is_bounded(http):
    assert http.get("/wait?receipt=0:5&seconds=0.05").json() == {"searchable": False}
    assert http.get("/wait?receipt=").json() == {"searchable": True}
    assert "not a receipt" in http.get("/wait?receipt=soon").json()["message"]
    assert http.get("/wait?receipt=0:5&seconds=301").status_code == 400
