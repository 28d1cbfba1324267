import pytest

from tests.support import fresh_settings


@pytest.fixture
def collection(kafka, redis_server, topic):
    return fresh_settings(redis_server.url, kafka=kafka.address, topic=topic, kafka_session_seconds=6)
