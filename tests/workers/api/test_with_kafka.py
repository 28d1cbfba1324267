import base64
import random
import signal
import uuid
from contextlib import closing

import pytest
from litestar.testing import TestClient

from examples.upload_app import create_app
from indexer.store.store import Store
from nearkin import Client, Publisher, Refused
from tests.support import Role, fresh_settings, planted_text
from workers.api import app
from workers.api.guard import Guard
from workers.api.service import Service


@pytest.fixture(scope="module")
def settings(redis_server, kafka):
    topic = f"test-{uuid.uuid4().hex[:12]}"
    with kafka.admin() as admin:
        admin.create_topics({topic: {"configs": {"max.message.bytes": "100000"}}}, wait_for_metadata=True)
    return fresh_settings(redis_server.url, kafka=kafka.address, topic=topic)


@pytest.fixture(scope="module")
def deployed(settings):
    with Role("serve", settings) as server, Role("ingest", settings) as ingest:
        ingest.wait_ready()
        yield server.wait_ready()
        assert server.stop() == 0


@pytest.fixture
def client(deployed):
    with Client(deployed.url) as opened:
        yield opened


def test_receipts_of_both_writers_can_be_awaited(settings, deployed, client):
    with Publisher(settings) as publisher:
        publisher.add("published", "otter weir kingfisher")
        client.wait(publisher.flush())
    assert client.document("published").id == "published"
    client.wait(client.add("posted", "otter weir heron", title="Posted"))
    assert client.document("posted").title == "Posted"
    client.delete("posted", wait=True)
    assert deployed.http.get("/documents/posted").status_code == 404
    assert client.status().collection["lag"] == 0
    assert deployed.metric("nearkin_publish_to_searchable_seconds_count") > 0


def test_an_event_too_large_for_the_topic_is_refused_alone(client):
    noise = base64.b64encode(random.Random(0).randbytes(200_000)).decode()
    with pytest.raises(Refused, match="over the limit of topic") as raised:
        client.write([{"id": "small", "text": "a"}, {"id": "large", "text": noise}], wait=True)
    assert [each.position for each in raised.value.refused] == [1]
    assert client.document("small").id == "small"


def test_a_silent_kafka_is_not_the_events_fault(settings, kafka, monkeypatch):
    with Store(settings) as store, closing(Service(settings, store)) as service:
        http = TestClient(app.create_app(service, Guard(settings, True)), base_url="http://127.0.0.1")
        assert http.post("/documents", json={"id": "before", "text": "a"}).is_success
        monkeypatch.setattr("nearkin.kafka.delivery.PATIENCE_SECONDS", 0.3)
        kafka.process.send_signal(signal.SIGSTOP)
        try:
            response = http.post("/documents", json={"id": "during", "text": "a"})
        finally:
            kafka.process.send_signal(signal.SIGCONT)
    assert (response.status_code, response.json()["error"]) == (503, "unavailable")
    assert kafka.address in response.json()["message"]


def test_the_example_shows_related_uploads(settings, deployed, monkeypatch):
    for name, value in {"URL": deployed.url, "KAFKA": settings.kafka, "TOPIC": settings.topic}.items():
        monkeypatch.setenv(f"NEARKIN_{name}", value)
    with TestClient(create_app()) as site:
        first, last = (f"{planted_text(0)} {planted_text(number)}" for number in (6, 12))
        for name, text in [("<b>first.txt", first), ("other.txt", "plums"), ("last.txt", last)]:
            page = site.post("/uploads", files={"file": (name, text)}).text
        assert "<h1>last" in page
        assert ">&lt;b&gt;first" in page
        assert ">other" not in page
        assert site.post("/uploads", files={"file": ("a.bin", b"\xff")}).status_code == 400
        assert site.get(f"/uploads/{uuid.uuid4()}").status_code == 404
