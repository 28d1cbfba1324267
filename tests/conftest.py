import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from indexer.store.store import Store
from tests.servers import KafkaServer, RedisServer
from tests.support import fresh_settings

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


def pytest_configure():
    """Fixtures wider than one test run before `private_environment`, and must not reach a real deployment either."""
    for name in _nearkin_variables():
        del os.environ[name]
    os.environ["NEARKIN_TEACHER"] = "none"  # no test downloads a model
    os.environ["OMP_NUM_THREADS"] = "1"  # the same models on any number of cores, and no spinning beside the servers


@pytest.fixture(autouse=True)
def private_environment(monkeypatch, tmp_path_factory):
    for name in _nearkin_variables():
        monkeypatch.delenv(name)
    monkeypatch.setenv("NEARKIN_TEACHER", "none")
    monkeypatch.setenv("NEARKIN_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def kafka():
    """Shared by the whole suite: a test that stops it starts it again."""
    with KafkaServer(secure=True) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    """Shared by the whole suite: keep to a collection of your own."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def collection(redis_server):
    """The settings of an empty collection."""
    return fresh_settings(redis_server.url)


@pytest.fixture
def store(collection):
    with Store(collection) as opened:
        yield opened


@pytest.fixture
def topic():
    return f"test-{uuid.uuid4().hex[:12]}"


def _nearkin_variables():
    return [name for name in os.environ if name.startswith("NEARKIN_")]
