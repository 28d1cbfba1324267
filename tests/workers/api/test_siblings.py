"""`serve --processes`. Each new connection may reach any of them."""

import os
import re
import signal
from pathlib import Path

import httpx
import pytest

from indexer.store.store import Store
from tests.servers import wait_until
from tests.support import Role, fresh_settings, make_live, nearkin, planted, put, small_model

TRIES = 30  # connections, which then all reach one process once in a billion times


@pytest.fixture(scope="module")
def settings(redis_server):
    with Store(settings := fresh_settings(redis_server.url, processes=2)) as store:
        put(store, planted(100))
        make_live(store, small_model())
    return settings


@pytest.fixture(scope="module")
def pair(settings):
    with Role("serve", settings) as server:
        server.wait_ready().http.headers["Connection"] = "close"
        joined(server, 1)
        yield server


def joined(server, times):
    wait_until(lambda: server.log.count("takes connections too") == times, "the second process", 120)


def second_pid(server):
    return int(re.findall(r"pid (\d+)", server.log)[-1])


def test_both_answer_alike_and_a_scrape_has_the_counts_of_each(pair):
    assert len({pair.http.get("/related?id=d1").raise_for_status().text for _ in range(TRIES)}) == 1
    for _ in range(TRIES):
        text = pair.http.get("/metrics").text
        counts = dict(re.findall(r'nearkin_query_seconds_count\{by="ranked",process="(\d)"} (\d+)', text))
        assert sum(map(int, counts.values())) == TRIES and 0 < int(counts["0"]) < TRIES
        assert text.count("# TYPE nearkin_query_seconds ") == 1 and text.count("python_info{") == 2


def test_a_write_that_was_waited_for_shows_on_every_connection(pair):
    for number, record in enumerate(planted(TRIES, 100)):
        assert pair.http.post("/documents?wait=true", json=record).json()["searchable"]
        assert pair.http.get(f"/documents/{record['id']}").is_success
        assert pair.http.delete(f"/documents/d{number + 50}?wait=true").json()["searchable"]
        assert pair.http.get(f"/documents/d{number + 50}").status_code == 404


def test_a_frozen_process_fails_the_wait_and_the_health_check(pair):
    child = second_pid(pair)
    os.kill(child, signal.SIGSTOP)
    try:
        with httpx.Client(base_url=pair.url, trust_env=False) as first:

            def reaches_the_first():
                try:
                    return first.get("/readyz", timeout=0.5).is_success
                except httpx.TimeoutException:
                    return False

            wait_until(reaches_the_first)
            assert first.delete("/documents/d2?wait=true&seconds=0.2").json()["searchable"] is False
            assert "process 1 of this server gave no answer" in first.get("/healthz", timeout=30).json()["message"]
    finally:
        os.kill(child, signal.SIGCONT)


def test_there_is_one_map(pair):
    drawn = pair.http.get("/map").json()
    pair.http.post("/documents?wait=true", json=planted(5, 200))  # a layout made from now on would differ
    point = drawn["points"][0]
    for _ in range(TRIES):
        assert pair.http.post("/map", json={"ids": [point["id"]]}).json()["points"] == [point]


def test_another_server_cannot_share_the_port(pair, settings):
    done = nearkin("serve", settings=settings, port=pair.http.base_url.port, check=False)
    assert "Address already in use" in done.stderr


def test_a_process_that_dies_is_replaced_and_none_outlives_the_first(pair):
    child = second_pid(pair)
    os.kill(child, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{child}").exists())
    assert all(pair.http.get("/related?id=d1").is_success for _ in range(TRIES))
    assert pair.http.delete("/documents/d3?wait=true").json()["searchable"]
    joined(pair, 2)
    assert all(pair.http.get("/documents/d3").status_code == 404 for _ in range(TRIES))
    child = second_pid(pair)
    assert pair.stop() == 0 and not Path(f"/proc/{child}").exists()
    assert "Traceback" not in pair.log
