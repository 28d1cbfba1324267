"""Both images, built and run by buildah, with a root that is read-only as under Compose: `make test-images`, as root.

CPU_LEVELS=avx2 in the environment builds fewer levels than all, which is quicker.
"""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from dbn.kernels.cache import runnable
from tests.servers import free_port, wait_until
from tests.support import ROOT, TOPICS, as_lines, planted

LEVELS = os.environ.get("CPU_LEVELS", "")
# buildah has no such option, so the container's root is mounted again, in a mount namespace that ends with the command.
# buildah itself must be able to write in /run.
READ_ONLY = [
    "unshare",
    "-m",
    "sh",
    "-ec",
    'mount -B -o ro "$0" "$0"; mount -t tmpfs -o mode=755 run "$0/run"; exec "$@"',
]
# Runs a command, and tells of each kernel that it has to compile.
WATCHED = """
import sys, dbn.kernels.cache as cache, workers.cli
cache.Cache.save_overload = lambda self, types, _: print("COMPILED", self, types, file=sys.stderr, flush=True)
workers.cli.main()
"""


@pytest.fixture(scope="module", autouse=True)
def images():
    subprocess.run(["sh", ROOT / "ops/stand-in-base.sh"], check=True)
    for target in ("server", "trainer"):
        build = [
            "buildah",
            "build",
            "--layers",
            "--pull-never",
            "--isolation=chroot",
            f"--build-arg=CPU_LEVELS={LEVELS}",
        ]
        naming = ["--file=ops/Dockerfile", f"--target={target}", f"--tag=nearkin-test-{target}"]
        subprocess.run([*build, *naming, "."], cwd=ROOT, check=True)


def buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


@contextmanager
def container(target, settings):
    """What to put before a command to run it in a new container. Only the trainer has anywhere to write."""
    variables = {"REDIS_URL": settings.redis_url, "COLLECTION": settings.collection, "TEACHER": "none"}
    options = [f"--env=NEARKIN_{name}={value}" for name, value in variables.items()] + ["--env=OMP_NUM_THREADS=1"]
    if target == "trainer":
        options += [f"--mount=type=tmpfs,target={path},tmpfs-mode=1777" for path in ("/tmp", "/var/lib/nearkin")]
    name = buildah("from", "--pull-never", f"localhost/nearkin-test-{target}")
    try:
        start = ["run", "--isolation=chroot", "--cap-drop=ALL", *options, name, "--"]
        root = buildah("mount", name)
        for mount_point in ("etc/hosts", "etc/hostname", "etc/resolv.conf"):
            Path(root, mount_point).touch()
        yield [*READ_ONLY, root, "buildah", *start]
    finally:
        buildah("rm", name)


def run(target, settings, *command, input=""):
    with container(target, settings) as start:
        done = subprocess.run([*start, *command], input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "COMPILED" not in done.stderr, done.stderr
    return done.stdout


def nearkin(target, settings, *arguments, input=""):
    return run(target, settings, "python", "-c", WATCHED, *arguments, input=input)


@contextmanager
def serving(settings, folder):
    port, log = free_port(), folder / "serve.log"
    command = ["python", "-c", WATCHED, "serve", f"--port={port}"]
    with (
        container("server", settings) as start,
        log.open("w") as output,
        subprocess.Popen([*start, *command], stdin=subprocess.DEVNULL, stderr=output) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as http,
    ):

        def is_ready():
            assert process.poll() is None, log.read_text()
            try:
                return http.get("/readyz").is_success
            except httpx.TransportError:
                return False

        try:
            wait_until(is_ready, "serve to be ready", 300)
            print(f"serve was ready after {cpu_seconds(innermost(process.pid)):.1f} s of CPU")
            yield http
        finally:
            if process.poll() is None:
                os.kill(innermost(process.pid), signal.SIGTERM)
    assert process.returncode == 0, log.read_text()
    assert "COMPILED" not in log.read_text(), log.read_text()


def innermost(pid):
    """The command itself, below buildah's own processes."""
    children = [child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]
    return innermost(int(children[0])) if children else pid


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("target", ["server", "trainer"])
def test_an_image_has_its_own_user_and_the_best_kernels_that_the_host_can_run(target, collection):
    script = """
import importlib.util, os, dbn.kernels.cache, numba
print(os.getuid(), bool(os.statvfs("/").f_flag & os.ST_RDONLY), bool(importlib.util.find_spec("torch")))
print(os.path.basename(numba.config.CACHE_DIR))
"""
    best = next(name for name in runnable() if not LEVELS or name in LEVELS.split())
    assert run(target, collection, "python", "-c", script).split() == ["10001", "True", str(target == "trainer"), best]
    assert run(target, collection, "nearkin", "--version").startswith("nearkin ")


def test_add_train_and_query_compile_nothing(collection, tmp_path):
    nearkin("server", collection, "add", "-", input=as_lines(planted(360)))
    nearkin("trainer", collection, "train", "--layers=64-32")
    answer = json.loads(nearkin("server", collection, "related", "d1", "--by=vector", "--json"))
    assert answer["model"]
    assert [hit["meta"]["topic"] for hit in answer["related"]] == [1] * 10
    with serving(collection, tmp_path) as http:
        http.post("/documents?wait=true", json=planted(1, start=60 * TOPICS + 2)).raise_for_status()
        found = http.get("/related", params={"id": "d362", "why": True, "where": "number<300"}).json()
    assert found["model"] == answer["model"]
    assert [hit["meta"]["topic"] for hit in found["related"]] == [2] * 10
