import gzip
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from indexer.search.searcher import Searcher
from nearkin.schema.messages import MAX_BODY_BYTES
from tests.servers import wait_until
from tests.support import planted_text, small_model


def ids(answer):
    return [hit["id"] for hit in answer["related"]]


def test_an_id_finds_its_topic(http):
    response = http.get("/related?id=d1&k=5")
    answer = response.json()
    assert answer["model"] == small_model().name
    assert [hit["meta"]["topic"] for hit in answer["related"]] == [1] * 5
    assert "d1" not in ids(answer)
    assert float(response.headers["Nearkin-Staleness"]) >= 0


def test_parameters_mean_what_the_json_fields_do(http):
    query = {
        "like": ["d1", "d7"],
        "unlike": ["d2"],
        "exclude": ["d13", "d19"],
        "where": ["number<100", "topic=1"],
        "k": 20,
        "offset": 1,
        "by": "bits",
        "min_score": 0.01,
        "diversity": 0.2,
        "collapse": False,
        "why": True,
    }
    answer = http.get("/related", params=query).json()
    assert answer == http.post("/related", json=query).json()
    assert len(ids(answer)) == 12
    assert set(ids(answer)) < {f"d{number}" for number in range(25, 100, 6)}
    assert all(hit["why"] for hit in answer["related"])


def test_a_batch_is_answered_in_order(http):
    queries = [{"text": planted_text(9), "k": 1}, {"id": "d4"}, {"text": ""}]
    answers = http.post("/related", json={"queries": queries}).json()["answers"]
    assert answers == [http.post("/related", json=query).json() for query in queries]
    assert (ids(answers[0]), ids(answers[2])) == (["d9"], [])


def test_one_unknown_id_fails_a_batch_by_position(http):
    response = http.post("/related", json={"queries": [{"id": "d1"}, {"id": "nobody"}]})
    assert response.status_code == 404
    assert response.json() == {
        "error": "unknown_document",
        "message": "no document has the id 'nobody' - at `queries[1]`",
    }


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("id=d1&wher=topic=1", "unknown parameter 'wher'"),
        ("id=d1&id=d2", "`id` is given twice"),
        ("id=d1&where=", "not a condition"),
        ("id=d1&where=number>many", "needs a number"),
        ("id=d1&k=1001", "<= 1000"),
        ("id=d1&k=ten", "`k`"),
        ("id=d1&min_score=nan", "`min_score`"),
        ("id=%ff", "UTF-8"),
        ("", "exactly one of"),
    ],
)
def test_bad_parameters_are_named(http, query, cause):
    response = http.get(f"/related?{query}")
    assert (response.status_code, response.json()["error"]) == (400, "bad_input")
    assert cause in response.json()["message"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"id": "d1", "wher": []}', 400, "`wher`"),
        (b'{"queries": [{"id": "d1"}], "where": []}', 400, "`where`"),
        (b'{"queries": [{"id": "d1"}, {}]}', 400, "queries[1]"),
        (b'{"text": "\xff"}', 400, "UTF-8"),
        (b"", 400, "not valid JSON"),
        (b"[" * 100_000, 400, "nested too deeply"),
        (b'{"queries": [' + b",".join([b'{"id": 1}'] * 1001) + b"]}", 413, "1,001 queries"),
        (b'{"queries": [' + b",".join([b'{"id": 1, "k": 1000}'] * 101) + b"]}", 413, "101,000 results"),
        (b"[" + b"0," * 2_000_001 + b"0]", 413, "2,000,000 JSON values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_bodies_are_named(http, body, status, cause):
    response = http.post("/related", content=body)
    assert response.status_code == status
    assert cause in response.json()["message"]


def test_commas_in_a_text_are_not_values(http):
    answer = http.post("/related", json={"text": '",' * 2_000_001 + planted_text(9), "k": 1}).json()
    assert ids(answer) == ["d9"]


def test_a_filter_in_the_address_of_a_post_is_not_passed_over(http):
    assert http.post("/related?where=topic=2", json={"id": "d1"}).status_code == 400


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_is_refused(http, chunked):
    body = b" " * (MAX_BODY_BYTES + 1)
    response = http.post("/related", content=iter([body]) if chunked else body)
    assert (response.status_code, response.json()["error"]) == (413, "too_large")
    assert http.get("/related?id=d1").is_success


def test_a_body_may_be_gzipped_and_counts_as_unpacked(http):
    def post(body, encoding="gzip"):
        return http.post("/related", content=body, headers={"Content-Encoding": encoding})

    packed, answer = gzip.compress(b'{"id": "d1"}'), http.get("/related?id=d1").json()
    assert post(packed).json() == post(iter([packed[:5], packed[5:]])).json() == answer
    blanks = gzip.compress(b" " * (1 << 20))
    assert post(blanks * 63 + packed).json() == answer
    assert "over the limit of 64 MiB" in post(blanks * 64 + packed).json()["message"]
    assert post(gzip.compress(b"") * 10_000 + packed).status_code == 413
    for damaged in (packed[:-1], packed + b"junk", b'{"id": "d1"}', b""):
        assert "not valid gzip" in post(damaged).json()["message"]
    assert post(packed, "br").status_code == 415


@pytest.mark.parametrize("why", [False, True])
def test_small_queries_do_not_queue_behind_batches(inside, monkeypatch, why):
    answers, go_on = Searcher.answers, threading.Event()

    def held_up(self, queries, *more):
        assert len(queries) < 25 or go_on.wait(10)
        return answers(self, queries, *more)

    monkeypatch.setattr(Searcher, "answers", held_up)
    http, batch = inside.http, {"queries": [{"id": "d1", "k": 1, "why": why}] * 25}
    with ThreadPoolExecutor(16) as pool:
        batches = [pool.submit(http.post, "/related", json=batch) for _ in range(16)]
        wait_until(lambda: len(inside.state.tasks) == 16)
        for query in ({"id": "d1", "why": True}, {"id": "d1", "diversity": 0.5}, {"text": "a " * 9000}):
            assert http.post("/related", json=query).is_success
        assert http.post("/related", json={"queries": [{"id": "d1"}] * 5}).is_success
        assert not any(each.done() for each in batches)
        go_on.set()
        assert all(each.result().is_success for each in batches)


def test_other_errors_are_typed_too(http):
    assert http.get("/relatd").json()["error"] == "unknown_path"
    assert http.put("/related").json()["error"] == "method_not_allowed"


def test_queries_and_errors_are_counted(server):
    names = ['nearkin_query_seconds_count{by="vector"}', "nearkin_empty_answers_total", "nearkin_http_errors_total"]
    before = [server.metric(name) for name in names]
    server.http.post("/related", json={"queries": [{"id": "d1", "by": "vector"}, {"text": "", "by": "vector"}]})
    server.http.get("/related?id=nobody")
    assert [server.metric(name) - old for name, old in zip(names, before, strict=True)] == [2, 1, 1]
    assert server.metric("nearkin_index_documents") >= 360
    assert server.metric("nearkin_redis_memory_bytes") > 0
    assert server.metric(f'nearkin_model_info{{model="{small_model().name}",role="serve"}}') == 1
