"""OpenSearch as a peer: conda-forge's build, as one node on loopback with security off."""

import itertools
import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import httpx
import msgspec

from benchmarks.corpora import Doc, whole_text
from tests.servers import Server, free_port

VERSION = "3.5"
INDEX = "documents"
BULK_SIZE = 500
TUNED = {"min_term_freq": 1, "min_doc_freq": 2, "max_query_terms": 50, "minimum_should_match": 0}
SEARCH_PATH = f"/{INDEX}/_search"


def install() -> Path:
    # OpenSearch refuses to run as root, and no other user may enter root's home.
    cache = "/var/cache" if os.geteuid() == 0 else os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    prefix = Path(cache, "nearkin", f"opensearch-{VERSION}")
    if not (prefix / "bin" / "opensearch").exists():
        if not shutil.which("micromamba"):
            raise RuntimeError("the comparison with OpenSearch needs micromamba on PATH, to install it")
        print(f"Installing OpenSearch {VERSION} in {prefix}", file=sys.stderr)
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix), "--channel", "conda-forge"]
        subprocess.run([*create, f"opensearch={VERSION}"], check=True, stdout=sys.stderr)
    return prefix


class OpenSearch(Server):
    """A context manager. `url` is its address, `pid` its JVM, and `http` a keep-alive client of it."""

    def __init__(self) -> None:
        self._prefix = install()
        super().__init__()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)
        # It writes logs and a keystore under its own home, so each run gets a copy.
        self._home = shutil.copytree(self._prefix / "libexec" / "opensearch", self.folder / "home")
        (self._home / "plugins").mkdir(exist_ok=True)

    def command(self) -> list[str]:
        settings = [
            "discovery.type=single-node",
            "network.host=127.0.0.1",
            f"http.port={self.port}",
            f"transport.port={free_port()}",
            "cluster.routing.allocation.disk.threshold_enabled=false",
        ]
        return [str(self._home / "bin" / "opensearch"), *(f"-E{setting}" for setting in settings)]

    def start(self) -> Self:
        environment = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(self._prefix / "lib" / "jvm"),
            "OPENSEARCH_JAVA_OPTS": "-Xms2g -Xmx2g",
            "OPENSEARCH_TMPDIR": str(self.folder),
        }
        account: dict[str, Any] = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, self._home, *self._home.rglob("*")):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        return super().start(cwd=self._home, env=environment, **account)

    def is_ready(self) -> bool:
        try:
            return self.http.get("/_cluster/health").is_success
        except httpx.TransportError:
            return False

    def create_index(self, term_vectors: bool = True, language: str = "english") -> None:
        """An empty index of one shard, in place of any earlier one. It is refreshed only when told to.

        Term vectors spare `more_like_this` from analysing a document again, and positions are of no use to it.
        """
        self.http.delete(f"/{INDEX}", params={"ignore_unavailable": True}).raise_for_status()
        field = {"type": "text", "analyzer": language, "index_options": "freqs"}
        definition = {
            "settings": {"number_of_shards": 1, "number_of_replicas": 0, "refresh_interval": -1},
            "mappings": {"properties": {"text": field | {"term_vector": "yes" if term_vectors else "no"}}},
        }
        self.http.put(f"/{INDEX}", json=definition).raise_for_status()

    def refresh_every(self, interval: str) -> None:
        self.http.put(f"/{INDEX}/_settings", json={"refresh_interval": interval}).raise_for_status()

    def send(self, documents: Iterable[Doc]) -> None:
        headers = {"content-type": "application/x-ndjson"}
        for body in _bulks(iter(documents)):
            path = f"/{INDEX}/_bulk?filter_path=errors,items.*.error"
            outcome = self.http.post(path, content=body, headers=headers).raise_for_status().json()
            if outcome["errors"]:
                raise RuntimeError(f"OpenSearch refused a document: {outcome['items'][0]}")

    def load(self, documents: Iterable[Doc]) -> None:
        """Returns once they are searchable."""
        self.send(documents)
        self.http.post(f"/{INDEX}/_refresh").raise_for_status()

    def related(self, like: str | dict[str, str], k: int = 10, *, tuned: bool = False) -> list[str]:
        return self._ids(more_like_this(like, k, tuned=tuned))

    def search(self, text: str, k: int) -> list[str]:
        return self._ids({"size": k, "_source": False, "query": {"match": {"text": text}}})

    def _ids(self, body: dict[str, Any]) -> list[str]:
        return [hit["_id"] for hit in self.http.post(SEARCH_PATH, json=body).raise_for_status().json()["hits"]["hits"]]


def more_like_this(like: str | dict[str, str], k: int = 10, *, tuned: bool = False) -> dict[str, Any]:
    """The body for `SEARCH_PATH`, for a text or `{"_id": id}`. It asks for ids and scores alone, which costs least."""
    query = {"fields": ["text"], "like": [like], **(TUNED if tuned else {})}
    return {"size": k, "_source": False, "track_total_hits": False, "query": {"more_like_this": query}}


def _bulks(documents: Iterator[Doc]) -> Iterator[bytes]:
    encode_lines = msgspec.json.Encoder().encode_lines
    while bulk := list(itertools.islice(documents, BULK_SIZE)):
        yield encode_lines([line for d in bulk for line in ({"index": {"_id": d["id"]}}, {"text": whole_text(d)})])
