"""One Redis or a cluster, seen alike: as groups of a primary and its replicas, which can be saved and restored."""

import shutil
import subprocess

from tests.servers import RedisCluster


def back_up(file, *address):
    """As docs/operate/recovery.md says. `address` is how redis-cli reaches the server."""
    subprocess.run(["redis-cli", *map(str, address), "--rdb", file], check=True, capture_output=True)


def restore(file, folder):
    """As docs/operate/recovery.md says, into the folder of a stopped server. It would pass over a dump.rdb."""
    shutil.rmtree(folder / "appendonlydir", ignore_errors=True)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.copy(file, folder / "appendonly.aof")


def info(node, section):
    with node.client() as client:
        return client.info(section)


class RedisNodes:
    def __init__(self, server, wait):
        self.cluster, self._wait = server if isinstance(server, RedisCluster) else None, wait
        self.groups = [server.nodes[n::3] for n in range(3)] if self.cluster else [[server]]
        self.url = "redis://" + ",".join(f"127.0.0.1:{group[0].port}" for group in self.groups)

    def primary(self, group):
        """Once the group has one, and its replicas have all that it had when asked."""

        def settled():
            states = {node: info(node, "replication") for node in group}
            primaries = [node for node in group if states[node]["role"] == "master"]
            linked = all(state.get("master_link_status", "up") == "up" for state in states.values())
            return len(primaries) == 1 and linked and (not self.cluster or self.cluster.is_ready()) and primaries[0]

        primary = self._wait(settled, "Redis to settle", flowing=False)
        offset = info(primary, "replication")["master_repl_offset"]
        self._wait(
            lambda: all(info(node, "replication")["master_repl_offset"] >= offset for node in group),
            "Redis's replicas",
            flowing=False,
        )
        return primary

    def back_up(self):
        for group in self.groups:
            back_up(group[0].folder / "backup", "-p", self.primary(group).port)

    def restore(self, group):
        """The replicas stop first, or one would take over with the newer data."""
        primary = self.primary(group)
        replicas = [node for node in group if node is not primary]
        for node in (*replicas, primary):
            node.kill()
        for node in (primary, *replicas):
            restore(group[0].folder / "backup", node.folder)
            node.start()
