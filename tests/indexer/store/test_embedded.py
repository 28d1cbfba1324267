import pytest

from indexer.store import reaper
from indexer.store.store import Store
from nearkin.schema.errors import Unavailable
from nearkin.settings import Settings
from tests.servers import wait_until
from tests.support import planted, put


def test_a_home_opens_when_a_server_that_cannot_read_it_comes_first_on_the_path(monkeypatch):
    """The path's server is Debian's Redis 7.0, which cannot read the bundled Valkey's files."""
    settings = Settings.load()

    def opened():
        wait_until(lambda: not lock.exists() or reaper.is_free(lock), "the last server to stop")
        return Store(settings)

    lock = settings.home_path / "redis" / reaper.SERVER_LOCK
    with monkeypatch.context() as bare:
        bare.setenv("PATH", "")
        with opened() as store:
            put(store, planted(5))
            store.compact()
    (settings.home_path / "redis" / "last-server").unlink()  # as in a home of format 1
    for _ in range(2):
        with opened() as store:
            assert (store.count(), store.redis.server_info()[0].get("server_name")) == (5, "valkey")
    monkeypatch.setattr("indexer.store.embedded.find_spec", lambda name: None)
    with pytest.raises(Unavailable, match="from a later Redis or Valkey"):
        opened()
