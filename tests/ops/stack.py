"""docker-compose.yml without Docker: each service's own command, environment and health check, as a local process.

Only host names, ports and paths are rewritten. Everything listens on loopback.
"""

import functools
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import yaml

from tests.servers import KAFKA_LAUNCHER, Server, free_port
from tests.support import ROOT

SECRETS = {
    "REDIS_PASSWORD": "redis-s3cret",
    "GRAFANA_PASSWORD": "grafana-s3cret",
    "NEARKIN_READ_KEY": "read-s3cret-0123456789",
    "NEARKIN_WRITE_KEY": "write-s3cret-0123456789",
}
_HOST = re.compile(r"0\.0\.0\.0|\b(kafka|redis)(?=:[0-9])")
_PORT = re.compile(r"\b(29092|909[023]|6379|840[012])\b")
_PATH = re.compile(r"(?<![\w/])(/var/lib/|/etc/prometheus\b|/data\b|/prometheus\b)")


def compose_config(*overrides, **variables):
    """Compose's own reading of its files, with .env.example and these variables for a .env."""
    files = [f"--file={ROOT / name}" for name in ("docker-compose.yml", *overrides)]
    with tempfile.TemporaryDirectory() as folder:
        dotenv = Path(folder, ".env")
        lines = [f"{name}={value}" for name, value in variables.items()]
        dotenv.write_text("\n".join([(ROOT / ".env.example").read_text(), *lines]))
        named = re.findall(r"(?:\$\{|(?=NEARKIN_))(\w+)", (ROOT / "docker-compose.yml").read_text())
        inherited = {name: value for name, value in os.environ.items() if name not in named}
        return subprocess.run(
            ["sh", ROOT / "ops/compose.sh", f"--env-file={dotenv}", *files, "config", "--format=json"],
            env=inherited | {"DOCKER_HOST": f"unix://{folder}/no-engine"},
            capture_output=True,
            text=True,
        )


@functools.cache
def services(*overrides, **variables):
    done = compose_config(*overrides, **SECRETS | variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.replace("$$", "$"))["services"]


class Container(Server):
    """`start` does not wait. `ports` maps the file's ports to this machine's, and `folder` stands for its root."""

    def __init__(self, service, ports):
        super().__init__()
        self.service, self.ports = service, ports
        own = {name: self.local(value) for name, value in service.get("environment", {}).items() if value is not None}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = {"PATH": path, "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"} | own
        for volume in service.get("volumes", []):
            if volume["type"] == "bind":
                shutil.copytree(volume["source"], self.local(volume["target"]))
            else:
                Path(self.local(volume["target"])).mkdir(parents=True)

    def local(self, text):
        text = _PORT.sub(lambda port: str(self.ports[int(port[0])]), _HOST.sub("127.0.0.1", text))
        return _PATH.sub(lambda path: f"{self.folder}{path[0]}", text)

    def command(self):
        return [self.local(part) for part in (self.service["entrypoint"] or []) + self.service["command"]]

    def start(self):
        return super().start(env=self.environment, cwd=self.folder)

    def is_ready(self):
        return True

    def is_healthy(self):
        assert self.running, self.log
        kind, *check = map(self.local, self.service["healthcheck"]["test"])
        return self.execute(*["sh", "-c"] * (kind == "CMD-SHELL"), *check).returncode == 0

    def execute(self, *command, **options):
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=120, **options)

    @property
    def address(self):
        """Where a role has its HTTP port."""
        return f"127.0.0.1:{self.environment.get('NEARKIN_PORT') or self.environment['NEARKIN_METRICS_PORT']}"

    @property
    def log(self):
        return self.log_file.read_text()


class Kafka(Container):
    def command(self):
        """As the image does: Kafka's own wrapper turns the environment into properties and formats the storage."""
        launcher = runpy.run_path(str(KAFKA_LAUNCHER))
        java = shlex.join([*launcher["JAVA"], *launcher["LOGGING"], "-cp", f"{launcher['fetch_jars']()}/*"])
        setup = "kafka.docker.KafkaDockerWrapper setup --default-configs-dir=none --mounted-configs-dir=none"
        return ["sh", "-c", f"{java} {setup} --final-configs-dir=. && exec {java} kafka.Kafka server.properties"]


class Prometheus(Container):
    def resolve(self, containers):
        """Stand in for Docker's DNS, which would answer each name with all of that service's containers."""
        file = Path(self.local("/etc/prometheus/prometheus.yml"))
        config = yaml.safe_load(file.read_text())
        for job in config["scrape_configs"]:
            (lookup,) = job.pop("dns_sd_configs")
            found = [container for name in lookup["names"] for container in containers[name]]
            job["static_configs"] = [{"targets": [f"127.0.0.1:{each.ports[lookup['port']]}" for each in found]}]
        file.write_text(yaml.safe_dump(config))


def containers_of(definitions):
    """Every service but Grafana, by name, with as many containers as it has replicas."""
    shared = {port: free_port() for port in (29092, 9092, 6379)}
    kinds = {"kafka": Kafka, "prometheus": Prometheus}
    containers = {
        name: [
            kinds.get(name, Container)(service, defaultdict(free_port, shared))
            for _ in range(service.get("deploy", {}).get("replicas", 1))
        ]
        for name, service in definitions.items()
        if name != "grafana"
    }
    containers["prometheus"][0].resolve(containers)
    return containers


def dashboard():
    return json.loads((ROOT / "ops/grafana/dashboards/nearkin.json").read_text())


def panel_queries():
    return [target["expr"] for panel in dashboard()["panels"] for target in panel.get("targets", [])]


def alert_rules():
    groups = yaml.safe_load((ROOT / "ops/prometheus/alerts.yml").read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]
