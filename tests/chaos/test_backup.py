"""The backups of docs/operate/recovery.md, where no Kafka has the events. The fault `restore_redis` has one."""

from indexer.store.reaper import SOCKET
from indexer.store.registry import Registry
from indexer.store.store import Store
from nearkin.settings import Settings
from tests.chaos.redis_nodes import back_up, restore
from tests.servers import RedisServer
from tests.support import make_live, planted, put, small_model


def everything(store):
    records = sorted((record for page in store.scan() for record in page), key=lambda record: record.id)
    return records, Registry(store).live().name


def test_a_backup_of_a_running_home_is_restored_in_another_and_in_a_server(tmp_path):
    with Store(Settings(home=str(tmp_path / "old"))) as store:
        make_live(store, small_model())
        put(store, [*planted(50), {"id": "d1", "deleted": True, "version": 9}])
        store.redis("CONFIG SET", "repl-diskless-sync-delay", 0)  # or the backup waits five seconds to begin
        back_up(tmp_path / "backup.rdb", "-s", tmp_path / "old" / "redis" / SOCKET)
        saved = everything(store)
        put(store, planted(5, 50))

    restore(tmp_path / "backup.rdb", tmp_path / "new" / "redis")
    server = RedisServer()
    restore(tmp_path / "backup.rdb", server.folder)
    with server:
        for settings in (Settings(home=str(tmp_path / "new")), Settings(redis_url=server.url)):
            with Store(settings) as store:
                assert everything(store) == saved
                assert put(store, [{"id": "d1", "text": "late", "version": 8}, *planted(1, 60)])["stale"] == 1
        server.restart()
        with Store(Settings(redis_url=server.url)) as store:
            assert store.count() == 50
