"""PostgreSQL, and Kafka Connect with Debezium's connector for it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import httpx

from ops.kafka import launch
from tests.servers import Server, free_port

_JSON = "org.apache.kafka.connect.json.JsonConverter"


class PostgresServer(Server):
    def __init__(self):
        super().__init__()
        self.port = free_port()
        self._bin = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or Path(shutil.which("initdb")).parent
        self._as = {"user": "nobody", "cwd": self.folder} if os.getuid() == 0 else {}  # it refuses to run as root
        if self._as:
            shutil.chown(self.folder, "nobody")
        create = [
            self._bin / "initdb",
            "--no-sync",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            self.folder / "data",
        ]
        subprocess.run(create, check=True, capture_output=True, **self._as)

    def command(self):
        options = ["-c", "wal_level=logical", "-c", "fsync=off", "-h", "127.0.0.1", "-k", "", "-p", str(self.port)]
        return [self._bin / "postgres", "-D", self.folder / "data", *options]

    def start(self):
        return super().start(**self._as)

    def kill(self):
        self._end(2)  # its fast shutdown: after SIGKILL its children would go on for a while

    def is_ready(self):
        return self._psql("SELECT 1").returncode == 0

    def run(self, sql):
        done = self._psql(sql)
        assert done.returncode == 0, done.stderr

    def _psql(self, sql):
        login = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres", "-X", "-v", "ON_ERROR_STOP=1"]
        return subprocess.run([self._bin / "psql", *login], input=sql, capture_output=True, text=True)


class ConnectServer(Server):
    def __init__(self, kafka, postgres):
        super().__init__()
        self._postgres, self._url = postgres, f"http://127.0.0.1:{free_port()}"
        worker = {
            "bootstrap.servers": kafka.address,
            "listeners": self._url,
            "key.converter": _JSON,
            "value.converter": _JSON,
            "offset.storage.file.filename": self.folder / "offsets",
            "plugin.discovery": "service_load",
        }
        (self.folder / "worker.properties").write_text("".join(f"{key}={value}\n" for key, value in worker.items()))

    def command(self):
        jars = launch.fetch_jars(Path(__file__).with_name("pom.xml"))
        main = ["org.apache.kafka.connect.cli.ConnectStandalone", self.folder / "worker.properties"]
        return [*launch.JAVA, "-Xmx384m", *launch.LOGGING, "-cp", f"{jars}/*", *main]

    def is_ready(self):
        try:
            return httpx.get(f"{self._url}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    def capture(self, table, more):
        """The table's changes go to the topic `TABLE.public.TABLE`."""
        config = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": "127.0.0.1",
            "database.port": str(self._postgres.port),
            "database.user": "postgres",
            "database.dbname": "postgres",
            "topic.prefix": table,
            "slot.name": table,
            "table.include.list": f"public.{table}",
            "skipped.operations": "none",
            "poll.interval.ms": "50",
        }
        answer = httpx.put(f"{self._url}/connectors/{table}/config", json=config | more, timeout=90, trust_env=False)
        assert answer.is_success, json.dumps(answer.json())

    def release(self, table):
        httpx.delete(f"{self._url}/connectors/{table}", timeout=90, trust_env=False)
