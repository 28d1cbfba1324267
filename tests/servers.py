"""Real Kafka and Redis servers on loopback, for tests and benchmarks.

Each is a context manager that starts on entry, and on exit is killed and has its files removed. In between,
`stop`, `kill`, `start` and `restart` keep the data and the ports. No server outlives the process that started it.
"""

import contextlib
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote, urlencode

import redis
from kafka import KafkaAdminClient
from kafka.errors import KafkaError
from redis.backoff import NoBackoff
from redis.retry import Retry

from nearkin.kafka import broker

KAFKA_LAUNCHER = Path(__file__).parents[1] / "ops" / "kafka" / "launch.py"
_ports_given = set()


def free_port():
    """A port below the kernel's range for outgoing connections, so none takes it while its server is down."""
    worker, workers = os.environ.get("PYTEST_XDIST_WORKER", "gw0"), os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")
    while True:  # each of pytest's processes has ports of its own
        port = random.SystemRandom().randrange(20000 + int(worker.removeprefix("gw")), 32000, int(workers))
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _ports_given:
                _ports_given.add(port)
                return port


def wait_until(condition, what="the condition", seconds=60):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return value


class Certificates:
    """A throwaway authority, and one certificate for 127.0.0.1 that serves both servers and clients."""

    def __init__(self, folder):
        self.ca_file, self.cert_file, self.key_file = (str(folder / name) for name in ("ca.pem", "cert.pem", "key.pem"))
        ca_key = str(folder / "ca-key.pem")
        self._issue("/CN=test-authority", self.ca_file, ca_key, "-addext", "keyUsage=critical,keyCertSign")
        signed = ["-CA", self.ca_file, "-CAkey", ca_key, "-addext", "basicConstraints=CA:FALSE"]
        names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
        self._issue("/CN=localhost", self.cert_file, self.key_file, *signed, *names)

    @staticmethod
    def _issue(subject, cert_file, key_file, *arguments):
        new = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
        files = ["-subj", subject, "-out", cert_file, "-keyout", key_file]
        subprocess.run([*new, *files, *arguments], check=True, capture_output=True)


class Server:
    """A child process with a folder of its own. A subclass gives `command()` and `is_ready()`."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="nearkin-server-"))
        self.log_file = self.folder / "output.log"
        self.process = None

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self, **popen_options):
        """Return once the server answers."""
        if self.running:
            return self
        with self.log_file.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(self.command(), start_new_session=True, **streams, **popen_options)
        # The pipe closes however this process ends, SIGKILL included.
        watch = ["sh", "-c", f"read _; kill -s KILL -- -{self.pid} 2>/dev/null"]
        self._watchdog = subprocess.Popen(watch, stdin=subprocess.PIPE, start_new_session=True)
        try:
            wait_until(lambda: not self.running or self.is_ready(), type(self).__name__, seconds=180)
            if not self.running:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log_file.read_text()[-3000:]}")
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def restart(self):
        """Start again, after a clean stop if it is still running."""
        self.stop()
        return self.start()

    def _end(self, how):
        if self.process is not None:
            self.process.send_signal(how)
            self.process.send_signal(signal.SIGCONT)  # a test may have frozen it
            self.process.wait(60)
            self._watchdog.communicate()
            self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)


class KafkaServer(Server):
    """One Apache Kafka node, open to all at `address`. `properties` are broker properties, as `key=value`.

    With `secure`, it also listens at `sasl_address` (SASL_SSL: PLAIN and both SCRAMs) and at `ssl_address` (SSL, with
    a client certificate). `username` may do anything; `guest` (PLAIN, same password) only what an ACL allows.
    """

    username, guest, password = "nearkin", "guest", "kafka-s3cret"

    def __init__(self, *properties, secure=False):
        super().__init__()
        self.port, self._controller_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._arguments = self._secure_listeners() if secure else []
        self._arguments += [f"--set={line}" for line in properties]

    def command(self):
        ports = [f"--port={self.port}", f"--controller-port={self._controller_port}"]
        return [sys.executable, str(KAFKA_LAUNCHER), f"--data={self.folder}", *ports, *self._arguments]

    def is_ready(self):
        try:
            socket.create_connection(("127.0.0.1", self.port)).close()
            with contextlib.closing(self.admin()) as admin:
                return bool(admin.describe_cluster()["brokers"])
        except (OSError, KafkaError):
            return False

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def _secure_listeners(self):
        self.certificates = files = Certificates(self.folder)
        self.sasl_address, self.ssl_address = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        keystore = self.folder / "keystore.pem"
        keystore.write_text(Path(files.key_file).read_text() + Path(files.cert_file).read_text())
        login = "listener.name.sasl_ssl.{}.sasl.jaas.config=org.apache.kafka.common.security.{} required {};"
        users = f'user_{self.username}="{self.password}" user_{self.guest}="{self.password}"'
        scrams = ["SCRAM-SHA-256", "SCRAM-SHA-512"]
        properties = [
            f"listeners=PLAINTEXT://{self.address},CONTROLLER://127.0.0.1:{self._controller_port},"
            f"SASL_SSL://{self.sasl_address},SSL://{self.ssl_address}",
            "ssl.keystore.type=PEM",
            f"ssl.keystore.location={keystore}",
            "ssl.truststore.type=PEM",
            f"ssl.truststore.location={files.ca_file}",
            "listener.name.ssl.ssl.client.auth=required",
            f"listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN,{','.join(scrams)}",
            login.format("plain", "plain.PlainLoginModule", users),
            *(login.format(scram.lower(), "scram.ScramLoginModule", "") for scram in scrams),
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            f"super.users=User:ANONYMOUS;User:{self.username};User:CN=localhost",
        ]
        accounts = [f"--add-scram={scram}=[name={self.username},password={self.password}]" for scram in scrams]
        return [f"--set={line}" for line in properties] + accounts


class KafkaCluster:
    """Three brokers, of which the first is the controller and has the groups. `address` is that one's."""

    def __init__(self):
        first = KafkaServer()
        self.nodes, self.address, self.admin = [first], first.address, first.admin
        for number in (2, 3):
            voters = f"controller.quorum.voters=1@127.0.0.1:{first._controller_port}"
            self.nodes.append(node := KafkaServer("process.roles=broker", f"node.id={number}", voters))
            node._arguments.append(f"--set=listeners=PLAINTEXT://{node.address}")
        for node in self.nodes:
            node._arguments.append("--cluster-id=bmVhcmtpbi1jbHVzdGVyMQ")

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.nodes[0])
            with self.admin() as admin:
                broker.commits(admin, "any")  # creates the groups' topic while there is one broker to put it on
            for node in self.nodes[1:]:
                stack.enter_context(node)
            with self.admin() as admin:
                wait_until(lambda: len(admin.describe_cluster()["brokers"]) == 3, "the brokers")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


class RedisServer(Server):
    """One Redis at `url`, which carries the password and the authority's file where there are any.

    Writes go to an append-only file, unsynced: they survive `kill`. `arguments` come last on the command line, so
    `RedisServer("--appendonly", "no")` forgets. `binary` defaults to `TEST_REDIS_SERVER`, then to `redis-server`.
    """

    def __init__(self, *arguments, password=None, tls=False, binary=None):
        super().__init__()
        self.port = free_port()
        self.binary = binary or os.environ.get("TEST_REDIS_SERVER") or "redis-server"
        self.arguments = ["--port", self.port, "--bind", "127.0.0.1", "--dir", self.folder]
        self.arguments += ["--save", "", "--appendonly", "yes", "--appendfsync", "no", "--rdbcompression", "no"]
        login = f":{quote(password, safe='')}@" if password else ""
        self.url = f"redis://{login}127.0.0.1:{self.port}"
        if password:
            self.arguments += ["--requirepass", password]
        if tls:
            self.certificates = files = Certificates(self.folder)
            self.arguments += ["--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no"]
            self.arguments += ["--tls-cert-file", files.cert_file, "--tls-key-file", files.key_file]
            self.url = f"rediss://{login}127.0.0.1:{self.port}?{urlencode({'ssl_ca_certs': files.ca_file})}"
        self.arguments += arguments

    def command(self):
        return [str(part) for part in (self.binary, *self.arguments)]

    def is_ready(self):
        with self.client() as client, contextlib.suppress(redis.ConnectionError, redis.TimeoutError):
            return client.ping()
        return False

    def client(self, **options):
        """A plain client of this one server."""
        return redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 0), **options)


class RedisCluster:
    """Three primaries with a replica each. `nodes` are six RedisServers, and `url` is the first one's."""

    def __init__(self, *arguments, binary=None):
        cluster = ["--cluster-enabled", "yes", "--cluster-node-timeout", 2000, "--repl-diskless-sync-delay", 0]
        self._bus_ports = [free_port() for _ in range(6)]
        self.nodes = [
            RedisServer(*cluster, "--cluster-port", port, *arguments, binary=binary) for port in self._bus_ports
        ]
        self.url = self.nodes[0].url

    def primaries(self):
        """The running nodes that are primaries now: a failover changes them."""
        return [node for node in self.nodes if node.running and _replication(node)["role"] == "master"]

    def replica_of(self, primary):
        running = (node for node in self.nodes if node.running)
        return next(node for node in running if _replication(node).get("master_port") == primary.port)

    def is_ready(self):
        """Whether every running node sees all slots served, and every running replica is in step."""
        running = [node for node in self.nodes if node.running]
        return all(
            _run(node, "CLUSTER INFO")["cluster_state"] == "ok"
            and _replication(node).get("master_link_status", "up") == "up"
            for node in running
        )

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for node in self.nodes:
                stack.enter_context(node)
            self._form()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _form(self):
        primaries, replicas = self.nodes[:3], self.nodes[3:]
        for n, node in enumerate(primaries):
            _run(node, "CLUSTER ADDSLOTSRANGE", 16384 * n // 3, 16384 * (n + 1) // 3 - 1)
        for n, node in enumerate(self.nodes):
            _run(node, "CLUSTER SET-CONFIG-EPOCH", n + 1)
        for n, node in enumerate(self.nodes):  # every pair meets, which is quicker than gossip
            for other, bus_port in zip(self.nodes[:n], self._bus_ports, strict=False):
                _run(node, "CLUSTER MEET", "127.0.0.1", other.port, bus_port)
        self._wait_for_flag("master", 6)
        for primary, replica in zip(primaries, replicas, strict=True):
            _run(replica, "CLUSTER REPLICATE", _run(primary, "CLUSTER MYID"))
        self._wait_for_flag("slave", 3)
        wait_until(self.is_ready, "the cluster")

    def _wait_for_flag(self, flag, count):
        def seen_by(node):
            return sum(flag in peer["flags"] for peer in _run(node, "CLUSTER NODES").values())

        wait_until(lambda: all(seen_by(node) == count for node in self.nodes), "the nodes to meet")


def _run(node, *command):
    with node.client(decode_responses=True) as client:
        return client.execute_command(*command)


def _replication(node):
    return _run(node, "INFO", "replication")
