import pytest

from indexer.store.store import Store
from tests.support import Role, fresh_settings, make_live, planted, put, small_model


@pytest.fixture(scope="session")
def served(redis_server):
    """The settings of 360 planted documents with a model. Tests may add to them, but change none."""
    settings = fresh_settings(redis_server.url)
    with Store(settings) as store:
        make_live(store, small_model())
        put(store, planted(360))
    return settings


@pytest.fixture(scope="session")
def server(served):
    with Role("serve", served) as role:
        yield role.wait_ready()
        assert "Traceback" not in role.log


@pytest.fixture
def http(server):
    return server.http
