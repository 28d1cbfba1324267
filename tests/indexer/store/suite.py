"""Redis as companies run it: `make test-redis`. Its name keeps it out of the default run."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest

from indexer.store.store import Store
from nearkin.schema.errors import Unavailable
from tests.servers import RedisCluster, RedisServer, Server, free_port, wait_until
from tests.support import as_lines, fresh_settings, nearkin, planted, put

# As docs/operate/deployment.md gives it.
LEAST_ACL = "~nearkin:* +@read +@write +@connection +eval +time -@dangerous"


class Sentinel(Server):
    def __init__(self, primary):
        super().__init__()
        self.port, self._binary = free_port(), primary.binary
        lines = [f"port {self.port}", "bind 127.0.0.1", f"dir {self.folder}", "requirepass watch"]
        lines += [f"sentinel monitor main 127.0.0.1 {primary.port} 1", "sentinel auth-pass main s3cret"]
        (self.folder / "conf").write_text("\n".join([*lines, "sentinel down-after-milliseconds main 1000\n"]))

    def command(self):
        return [str(self._binary), str(self.folder / "conf"), "--sentinel"]

    def is_ready(self):
        return "+slave" in self.log_file.read_text()


@contextlib.contextmanager
def pair(**options):
    arguments = ["--repl-diskless-sync-delay", 0, "--masterauth", options.get("password", "")]
    with RedisServer(*arguments, **options) as first:
        second = RedisServer(*arguments, "--replicaof", "127.0.0.1", first.port, **options)
        with second:
            wait_until(lambda: second.client().info()["master_link_status"] == "up")
            yield first, second


def stores(store, records):
    with contextlib.suppress(Unavailable):
        return put(store, records)["stored"]
    return 0


def test_a_failover_behind_one_address():
    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", ports[-1])) as server:
                other = {self.request: server, server: self.request}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with pair() as (first, second), socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        ports, relay.daemon_threads = [first.port], True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        with Store(fresh_settings(f"redis://127.0.0.1:{relay.server_address[1]}")) as store:
            put(store, planted(5))
            first.client().wait(1, 10_000)
            second.client().replicaof("NO", "ONE")
            first.client().replicaof("127.0.0.1", second.port)
            ports.append(second.port)
            with pytest.raises(Unavailable, match="read-only"):
                put(store, planted(5, 5))
            assert (stores(store, planted(5, 5)), store.count()) == (5, 10)
        relay.shutdown()


def test_sentinels_lead_to_the_new_primary():
    with pair(password="s3cret") as (first, second), Sentinel(first) as sentinel:
        hosts = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"
        with Store(fresh_settings(f"redis+sentinel://:s3cret@{hosts}/main/1?sentinel_password=watch")) as store:
            put(store, planted(5))
            wait_until(lambda: second.client(db=1).dbsize() == first.client(db=1).dbsize() > 0)
            first.kill()
            wait_until(lambda: stores(store, planted(5, 5)))
            assert (store.count(), store.redis.address) == (10, f"redis+sentinel://{hosts}/main/1")
        with pytest.raises(Unavailable, match="No master found for 'other'"):
            Store(fresh_settings(f"redis+sentinel://:s3cret@{hosts}/other?sentinel_password=watch"))


@pytest.mark.parametrize("clustered", [False, True])
def test_the_least_account_on_a_redis_that_evicts_keys_with_an_expiry(clustered):
    with (RedisCluster if clustered else RedisServer)("--maxmemory-policy", "volatile-lru") as server:
        rules = [*LEAST_ACL.split(), *["+cluster|slots", "+cluster|shards"] * clustered]
        for node in server.nodes if clustered else [server]:
            node.client().execute_command("ACL SETUSER", "nearkin", "on", ">s3cret", *rules)
        settings = fresh_settings(server.url.replace("//", "//nearkin:s3cret@"))
        nearkin("add", "-", input=as_lines(planted(200)), settings=settings)
        for command in (["train"], ["patch", "d0", '{"a": 1}'], ["delete", "d1"], ["status", "--verify"]):
            nearkin(*command, settings=settings)
        assert "d6" in nearkin("related", "d0", "-k", 100, settings=settings).stdout
        assert "199 documents" in nearkin("collections", settings=settings).stdout
        for node in server.primaries() if clustered else [server]:
            expiring = {key.rpartition(b":")[2] for key in node.client().scan_iter() if node.client().ttl(key) >= 0}
            assert expiring <= {b"lease", b"progress", b"trainer"}
        Store(fresh_settings(server.url)).redis.close()  # an account that sees the policy accepts it
