"""Reaching Redis, whether embedded, alone or a cluster, and saying in one line why it cannot be reached."""

import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import Any

import redis
from redis.exceptions import NoPermissionError, RedisClusterException

from indexer.store import caches
from indexer.store.clients import OPTIONS, connect
from indexer.store.embedded import EmbeddedServer
from nearkin.schema.errors import NearkinError, Unavailable
from nearkin.settings import Settings, without_credentials

_OLDEST_VERSION = 7

log = logging.getLogger(__name__)


class Full(Unavailable):
    """Redis has reached its `maxmemory`."""


class ReadOnly(Unavailable):
    """The server is not, or is no longer, a primary."""


def script(*names: str) -> bytes:
    """Scripts are sent whole each time: a cluster pipeline cannot load them, and a restart would forget them."""
    source = b"".join(files("indexer.store").joinpath("lua", f"{name}.lua").read_bytes() for name in names)
    return re.sub(rb"(?m)^ *(--.*)?", b"", source)


class Connection:
    """Thread-safe. Commands are not retried here: every failure is an `Unavailable`, and the caller decides."""

    def __init__(self, settings: Settings) -> None:
        self.embedded = None if settings.redis_url else EmbeddedServer(settings.home_path)
        self._home = settings.home_path
        self.address = without_credentials(settings.redis_url or str(settings.home_path))
        with self.reaching():
            self.client: Any = self.embedded.client(**OPTIONS) if self.embedded else connect(settings.redis_url or "")
            self._check_servers()

    def __call__(self, *command: Any) -> Any:
        return self.pipeline([command])[0]

    def pipeline(self, commands: Iterable[Sequence[Any]]) -> list[Any]:
        """Send commands together, not as a transaction. Each must have a key, so that a cluster can route it."""
        with self.reaching(), self.client.pipeline(transaction=False) as pipeline:
            for command in commands:
                pipeline.execute_command(*command)
            replies: list[Any] = pipeline.execute(raise_on_error=False)
            # redis-py would quote the failed command, which holds users' text.
            for reply in replies:
                if isinstance(reply, Exception):
                    raise reply
            return replies

    def server_info(self) -> list[dict[str, Any]]:
        """The reply to INFO from each primary, or none if the account may not ask."""
        with self.reaching(), suppress(NoPermissionError):
            if isinstance(self.client, redis.RedisCluster):
                return [self.client.get_redis_connection(node).info() for node in self.client.get_primaries()]
            return [self.client.info()]
        return []

    @property
    def full(self) -> Full:
        return Full(f"Redis at {self.address} is out of memory, so nothing is stored: raise its maxmemory")

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.OutOfMemoryError:
            raise self.full from None
        except redis.ReadOnlyError:
            if pool := getattr(self.client, "connection_pool", None):  # after a failover, the address leads elsewhere
                pool.disconnect(inuse_connections=False)
            raise ReadOnly(f"Redis at {self.address} is a read-only replica") from None
        except (redis.RedisError, RedisClusterException) as error:
            cause = self.embedded.last_complaint() if self.embedded and isinstance(error, redis.ConnectionError) else ""
            raise Unavailable(f"cannot use Redis at {self.address}: {cause or error}") from None

    def compact(self) -> None:
        """Rewrite the embedded server's files, which drops what was deleted or replaced. Blocks until it is done."""
        if not self.embedded:
            return
        caches.discard_all(self._home)
        self._await_rewrite()
        with self.reaching():
            try:
                self.client.bgrewriteaof()
            except Exception as error:
                if "in progress" not in str(error):  # else another command has just asked for the same
                    raise
        if not self._await_rewrite():
            log.warning("the store's files could not be rewritten, so they still hold deleted words: is the disk full?")

    def close(self) -> None:
        self.client.close()
        if self.embedded:
            self.embedded.leave()

    def _await_rewrite(self) -> bool:
        """Returns whether the last one succeeded."""
        while (info := self.server_info()[0])["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]:
            time.sleep(0.02)
        return info["aof_last_bgrewrite_status"] == "ok"

    def _check_servers(self) -> None:
        for info in self.server_info():
            # The other policies evict only keys with an expiry, which nothing that matters has.
            if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
                raise NearkinError(
                    f"Redis at {self.address} may evict documents: its maxmemory-policy is {policy}, "
                    "not noeviction or volatile-*"
                )
            if int(str(info["redis_version"]).partition(".")[0]) < _OLDEST_VERSION:
                raise NearkinError(f"Redis at {self.address} is {info['redis_version']}, but 7.0 or later is needed")
