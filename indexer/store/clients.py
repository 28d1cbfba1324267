"""From a URL to a client of one Redis, of a cluster, or of whichever primary some sentinels name."""

import re
from contextlib import suppress
from typing import Any

import redis
from redis.backoff import ConstantBackoff, NoBackoff
from redis.connection import parse_url
from redis.exceptions import NoPermissionError
from redis.retry import Retry

from nearkin.schema.errors import BadInput

# RESP2 replies have the same shape on every server and client version.
OPTIONS: dict[str, Any] = {"protocol": 2, "socket_timeout": 10, "socket_connect_timeout": 5}
_SEVERAL_HOSTS = re.compile(r"(rediss?://(?:[^/?]*@)?)([^/?@]+,[^/?@]+)([/?].*|)")
_SENTINELS = re.compile(r"(rediss?)\+sentinel://([^/?]*@)?([^/?@]+)/([^/?]+)([/?].*|)")
_SENTINEL_PORT = 26379


def connect(url: str) -> Any:
    """A URL may name several nodes of a cluster, as in redis://a:6379,b:6379, so that any one of them may be down."""
    try:
        if through := _SENTINELS.fullmatch(url):
            return _through_sentinels(*through.groups(""))
        named = _SEVERAL_HOSTS.fullmatch(url)
        *others, last = [named[1] + host + named[3] for host in named[2].split(",")] if named else [url]
        for other in others:
            with suppress(redis.ConnectionError, redis.TimeoutError):
                return _connect(other, cluster_only=True)
        return _connect(last, cluster_only=bool(others))
    except BadInput:
        raise
    except ValueError:
        raise BadInput(
            "NEARKIN_REDIS_URL must look like redis://host:6379, rediss://host, unix:///path or "
            "redis+sentinel://host:26379,other:26379/NAME"
        ) from None


def _connect(url: str, cluster_only: bool) -> Any:
    client: Any = redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), **OPTIONS)
    try:
        clustered = client.info("cluster").get("cluster_enabled")
    except NoPermissionError:
        clustered = b"cluster" in client.execute_command("HELLO")  # which every account may send
    if not clustered:
        if cluster_only:  # or two processes could write to two servers
            raise BadInput("NEARKIN_REDIS_URL names several hosts, but they are not nodes of a Redis Cluster")
        return client
    client.close()
    # A cluster client needs its retries to follow slots that have moved. Every write here is safe to repeat.
    return redis.RedisCluster.from_url(url, retry=Retry(ConstantBackoff(0.1), 2), **OPTIONS)


def _through_sentinels(scheme: str, login: str, hosts: str, name: str, rest: str) -> Any:
    """The login is the primary's. The sentinels' own is `sentinel_username` and `sentinel_password` in the query."""
    parsed: list[dict[str, Any]] = [parse_url(f"{scheme}://{login}{host}{rest}") for host in hosts.split(",")]  # type: ignore[no-untyped-call]
    addresses = [(each.pop("host", ""), each.pop("port", _SENTINEL_PORT)) for each in parsed]
    options: dict[str, Any] = parsed[0] | OPTIONS | {"ssl": scheme == "rediss"}
    options.pop("connection_class", None)
    own = {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
    sentinels = redis.Sentinel(addresses, sentinel_kwargs=options | own | {"db": 0})  # type: ignore[no-untyped-call]
    return sentinels.master_for(name, retry=Retry(NoBackoff(), 0), **options)
