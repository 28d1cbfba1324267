#!/usr/bin/env python3
"""Run one Apache Kafka node on loopback, without Docker. It needs Java 17 or later, and Maven the first time."""

import argparse
import base64
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nearkin"
# The simple compiler and collector start sooner, and leave more of a small machine to everything else.
JAVA = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
LOGGING = ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true"]


def fetch_jars(pom: Path = HERE / "pom.xml") -> Path:
    jars = CACHE / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        print(f"Installing Apache Kafka's jars in {jars}", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:  # so that half a download is never taken for a whole
            fetched = Path(scratch, "jars")
            maven = ["mvn", "--quiet", "--batch-mode", "--file", str(pom)]
            subprocess.run([*maven, "dependency:copy-dependencies", f"-DoutputDirectory={fetched}"], check=True)
            fetched.rename(jars)
    return jars


def write_properties(data: Path, port: int, controller_port: int, extra: list[str]) -> Path:
    """Of two lines with one key, Kafka takes the later."""
    lines = [
        (HERE / "server.properties").read_text(),
        f"log.dirs={data / 'log'}",
        f"listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}",
        f"controller.quorum.voters=1@127.0.0.1:{controller_port}",
        *extra,
    ]
    data.mkdir(parents=True, exist_ok=True)
    properties = data / "server.properties"
    properties.write_text("\n".join(lines) + "\n")
    return properties


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path.home() / ".nearkin-kafka", help="kept between runs")
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--controller-port", type=int, help="the port after --port, unless given")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a broker property")
    parser.add_argument("--add-scram", action="append", default=[], help="a user, as kafka-storage takes it")
    parser.add_argument("--cluster-id", help="the same for every node of one cluster")
    parser.add_argument("--fetch-only", action="store_true", help="install the jars and stop")
    options = parser.parse_args()
    if not shutil.which("java"):
        sys.exit("Kafka needs Java 17 or later: `sh ops/system-packages.sh java mvn` installs it")

    java = [*JAVA, *LOGGING, "-cp", f"{fetch_jars()}/*"]
    if options.fetch_only:
        return
    data = options.data.resolve()
    properties = str(write_properties(data, options.port, options.controller_port or options.port + 1, options.set))
    if not (data / "log" / "meta.properties").exists():
        cluster_id = options.cluster_id or base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        users = [f"--add-scram={user}" for user in options.add_scram]
        storage = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "--config", properties, *users]
        subprocess.run([*java, *storage], check=True, stdout=subprocess.DEVNULL)
    print(f"Starting Kafka with its data in {data}. Use NEARKIN_KAFKA=127.0.0.1:{options.port}", file=sys.stderr)
    os.execvp("java", [*java, "kafka.Kafka", properties])  # in place, so that signals reach the broker itself


if __name__ == "__main__":
    main()
