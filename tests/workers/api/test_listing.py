import json

import numpy as np
import pytest

from indexer.replica.follower import Follower
from nearkin import BadInput, Client
from nearkin.schema.keys import scoped_key
from tests.support import nearkin, planted, put
from workers.api import listing, titles
from workers.api.titles import Titles


def test_pages_have_each_document_once_whatever_changes_between_them(http):
    http.post("/documents?wait=true", json=[{"id": f"l{n}", "text": "", "meta": {"shelf": 1}} for n in range(25)])
    seen, after = [], {}
    while after is not None:
        page = http.get("/list", params={"where": "shelf=1", "limit": 4} | after).json()
        seen += [each["id"] for each in page["documents"]]
        after = page["next"] and {"after": page["next"]}
        changes = [{"id": seen[0], "patch": True, "meta": {"x": len(seen)}}, {"id": seen[-1], "deleted": True}]
        http.post("/documents?wait=true", json=changes)
    assert sorted(seen) == sorted(f"l{number}" for number in range(25))


def test_ids_that_hash_alike_are_paged_too(store, monkeypatch):
    put(store, planted(9))
    snapshot = Follower.load(store, None).snapshot
    snapshot.rows.ties[:] = 7
    monkeypatch.setattr(listing, "hash_words", lambda _: np.array([7]))
    assert [snapshot.ids[row] for row in listing._rows_after(snapshot, "d3", 2)] == [b"d4", b"d5"]


def test_the_client_lists_and_deletes_by_conditions(server):
    with Client(server.url) as client:
        client.write(
            [{"id": f"g{n}", "text": "", "meta": {"gone": n > 0}, "version": 5} for n in range(1002)], wait=True
        )
        assert len({each.id for each in client.list(["gone=true"])}) == 1001
        for nothing in ({}, []):
            with pytest.raises(BadInput, match="at least one condition"):
                client.delete(where=nothing)
        client.delete(where={"gone": True}, wait=True)
        assert [(each.id, each.meta) for each in client.list(["gone EXISTS"])] == [("g0", {"gone": False})]


def test_the_commands_list_and_delete_by_conditions(collection, store):
    put(store, planted(12))
    refused = nearkin("delete", "--where", "topic=1", settings=collection, check=False)
    assert (refused.returncode, store.count()) == (1, 12)
    assert "2 of 12 documents" in refused.stderr
    assert "deleted 2 documents" in nearkin("delete", "--where", "topic=1", "--yes", settings=collection).stderr
    listed = nearkin("list", "--where", "topic<3", "--json", settings=collection).stdout.splitlines()
    assert [json.loads(line)["id"] for line in listed] == ["d0", "d2", "d6", "d8"]


def test_a_server_that_anyone_may_read_refuses_a_scoped_key(http):
    response = http.get("/list", headers={"Authorization": f"Bearer {scoped_key('reader', ['topic=1'])}"})
    assert (response.status_code, "NEARKIN_READ_KEY" in response.json()["message"]) == (401, True)


def test_a_part_of_a_title_finds_its_document(store, monkeypatch):
    monkeypatch.setattr(titles, "_ROWS_PER_BLOCK", 4)
    named = {"a": "Sea otters of the\nPacific", "b": "Otter", "c": "Otters", "d": "Café Ünïcode", "/x/otter.md": None}
    put(store, planted(30) + [{"id": id, "title": title, "text": ""} for id, title in named.items()])
    follower, finder = Follower.load(store, None), Titles()

    def found(part):
        return [each.id for each in finder.find(follower.snapshot, part)]

    assert found("OTTER") == ["b", "c", "/x/otter.md", "a"]
    assert (found("pacif  sea"), found("cafe unic"), found("d2")[0], found(" ")) == (["a"], ["d"], "d2", [])
    assert len(found("doc")) == 10
    put(store, [{"id": "b", "title": "Beaver", "text": ""}, {"id": "c", "deleted": True}])
    follower.catch_up()
    assert (found("otter"), found("beav")) == (["/x/otter.md", "a"], ["b"])
