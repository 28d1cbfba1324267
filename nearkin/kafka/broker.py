"""How every Kafka client connects and fails, and the few questions that nearkin asks about topics."""

import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, errors
from kafka.admin import ConfigResource
from kafka.cluster import collect_hosts

from nearkin.kafka import internals
from nearkin.schema.errors import BadInput, Unavailable
from nearkin.schema.events import MAX_TEXT_BYTES
from nearkin.settings import Settings

# Marks an event as being in nearkin's own format, so that ingest applies no field mapping to it.
NATIVE_HEADER = ("nearkin", b"1")
PARTITIONS = 6
# The broker counts compressed bytes, so this leaves room for the longest text however JSON escapes it.
MAX_MESSAGE_BYTES = 2 * MAX_TEXT_BYTES
CONNECT_SECONDS = 8.0

_Client = TypeVar("_Client")
_MIB = 1 << 20
# What a new topic asks for, best first. Hosted services cap the limit, and some choose the replication themselves.
_MESSAGE_LIMITS = (MAX_MESSAGE_BYTES, 20 * _MIB, 8 * _MIB, 2 * _MIB, None)
_REPLICATIONS = (3, 2, 1, -1)
_NOT_ALLOWED = (errors.PolicyViolationError, errors.InvalidConfigurationError, errors.InvalidRequestError)


class Topic(NamedTuple):
    """`id` changes when the topic is recreated. `rights` are this account's, or None if the broker does not say."""

    name: str
    id: str
    led: list[int]
    leaderless: list[int]
    rights: list[str] | None


def client_options(settings: Settings) -> dict[str, Any]:
    """Keyword arguments that a producer, a consumer and an admin client all take."""
    if not settings.kafka:
        raise BadInput("no Kafka is set: give its bootstrap servers as NEARKIN_KAFKA, such as localhost:9092")
    options: dict[str, Any] = {
        "bootstrap_servers": settings.kafka,
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": settings.kafka_security,
    }
    if settings.kafka_security.startswith("SASL"):
        if not (settings.kafka_username and settings.kafka_password):
            raise BadInput(f"kafka_security={settings.kafka_security} needs kafka_username and kafka_password")
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password
    elif settings.kafka_username or settings.kafka_password:
        raise BadInput(f"a Kafka login needs kafka_security=SASL_SSL or SASL_PLAINTEXT, not {settings.kafka_security}")
    if settings.kafka_security.endswith("SSL"):
        options["ssl_context"] = _tls_context(settings)
    elif settings.kafka_ca_file or settings.kafka_cert_file:
        raise BadInput(f"Kafka certificates need kafka_security=SSL or SASL_SSL, not {settings.kafka_security}")
    return options


@contextmanager
def reaching(settings: Settings) -> Iterator[None]:
    """Turn a failure to connect, to log in or to be answered in time into `Unavailable`. Others pass through."""
    try:
        yield
    except (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError):
        raise _turned_away(settings) from None
    except errors.AuthorizationError as error:
        raise Unavailable(f"Kafka at {settings.kafka} denied access: {one_line(error)}") from None
    except (errors.RetriableError, errors.KafkaProtocolError, errors.UnknownBrokerIdError) as error:
        raise _unreachable(settings, error) from None


def connect(kind: type[_Client], settings: Settings, **options: Any) -> _Client:
    """A producer or a consumer. Neither lets the broker create a topic, which would get one partition and 1 MiB."""
    client: Any = kind(**client_options(settings), **options)
    internals.forbid_topic_creation(client)
    return client


def consumer(settings: Settings, **options: Any) -> KafkaConsumer:
    """One that polls whole batches, as `internals.keep_batches_whole` says, and commits only when told."""
    usual = {"enable_auto_commit": False, "isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    client = connect(KafkaConsumer, settings, fetch_max_bytes=8 * _MIB, metrics_enabled=False, **usual | options)
    internals.keep_batches_whole(client)
    internals.finish_joins(client)
    return client


def connect_admin(settings: Settings) -> KafkaAdminClient:
    """A client to keep and close, or to use in a `with`. It reconnects by itself after an outage."""
    options = client_options(settings)
    _knock(settings, options.get("ssl_context"))
    with reaching(settings):
        try:
            return internals.Admin(**options, request_timeout_ms=int(CONNECT_SECONDS * 1000))
        except errors.KafkaTimeoutError:  # which is also all that kafka-python tells of a refused login
            raise _turned_away(settings) from None


def describe(admin: KafkaAdminClient, name: str, or_denied: bool = False) -> Topic | None:
    """None if it is absent or, with `or_denied`, hidden from this account. Call it inside `reaching`."""
    (topic,) = admin.describe_topics([name])
    error = errors.for_code(topic["error_code"])
    denied = error is errors.TopicAuthorizationFailedError
    if error is errors.UnknownTopicOrPartitionError or (denied and or_denied):
        return None
    if error is errors.InvalidTopicError:
        raise BadInput(f"Kafka does not allow a topic to be named {name!r}")
    if error is not errors.NoError:
        raise error(f"this account has no right on topic {name}, not even Describe" if denied else f"topic {name}")
    leaders = {partition["partition_index"]: partition["leader_id"] for partition in topic["partitions"]}
    led, leaderless = ([n for n in sorted(leaders) if (leaders[n] >= 0) == has] for has in (True, False))
    return Topic(name, str(topic.get("topic_id")), led, leaderless, topic.get("authorized_operations"))


def topic_id(admin: KafkaAdminClient, name: str) -> str | None:
    topic = describe(admin, name)
    return topic.id if topic else None


def require_right(admin: KafkaAdminClient, name: str, right: str) -> None:
    topic = describe(admin, name)
    if topic and topic.rights and right.upper() not in topic.rights:
        raise Unavailable(f"this Kafka account lacks the right to {right} topic {name}")


def commits(admin: KafkaAdminClient, group: str) -> dict[Any, Any]:
    """By partition. A new cluster has no coordinator until one is asked for, and a moved one takes a while to load."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            return admin.list_group_offsets(group)[group]
        except errors.GroupAuthorizationFailedError:
            raise Unavailable(f"this Kafka account lacks the right to Read group {group}") from None
        except errors.RetriableError:
            internals.forget_coordinators(admin)
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def ensure_topic(settings: Settings, name: str) -> None:
    """Create the topic unless it exists. One that exists is left as it is, and needs no right to create."""
    with connect_admin(settings) as admin, reaching(settings):
        create_if_missing(admin, name)


def create_if_missing(
    admin: KafkaAdminClient, name: str, partitions: int = PARTITIONS, configs: Mapping[str, str] = {}
) -> None:
    """With as much replication and as high a message limit as the cluster allows."""
    if topic_id(admin, name) is not None:
        return
    for replication in _REPLICATIONS:
        for limit in _MESSAGE_LIMITS:
            wanted = {"num_partitions": partitions, "replication_factor": replication}
            own = {**configs, **({"max.message.bytes": str(limit)} if limit else {})}
            (result,) = admin.create_topics({name: wanted | {"configs": own}}, raise_errors=False)["topics"]
            if (error := errors.for_code(result["error_code"])) not in _NOT_ALLOWED:
                break
        if error not in (errors.InvalidReplicationFactorError, *_NOT_ALLOWED):
            break
    if issubclass(error, errors.RetriableError):
        raise error(f"creating topic {name}")
    if error not in (errors.NoError, errors.TopicAlreadyExistsError):
        denied = issubclass(error, errors.AuthorizationError)
        reason = "this account lacks the right to Create it" if denied else result["error_message"] or error()
        raise Unavailable(f"topic {name} is missing and Kafka will not create it: {reason}")
    admin.wait_for_topics([name])


def configuration(admin: KafkaAdminClient, name: str) -> dict[str, str]:
    """What matters of the topic's. It is empty without the right to read it."""
    wanted = ConfigResource("topic", name, ["max.message.bytes", "cleanup.policy", "retention.ms"])
    found = admin.describe_configs([wanted], config_filter="all")["topic"][name]
    return {key: entry["value"] for key, entry in found.items() if entry["value"]}


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())


def _tls_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password="")  # never prompt
    except OSError as error:
        files = filter(None, (settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file))
        raise BadInput(f"cannot load Kafka's TLS files ({', '.join(files)}): {error}") from None
    return context


def _knock(settings: Settings, tls: ssl.SSLContext | None) -> None:
    """kafka-python reports a closed port and a bad certificate alike as a timeout, and never times a handshake out."""
    try:
        hosts = collect_hosts(settings.kafka)
    except ValueError:
        hosts = []
    if not hosts or not all(host and 0 < port < 65536 for host, port, _ in hosts):
        raise BadInput(f"kafka must be HOST:PORT, or several joined by commas, not {settings.kafka!r}")
    for host, port, _ in hosts:
        try:
            with socket.create_connection((host, port), max(2, CONNECT_SECONDS / len(hosts))) as connection:
                if tls:
                    tls.wrap_socket(connection, server_hostname=host.rstrip(".")).close()
                return
        except (OSError, UnicodeError) as error:
            failure = error
    raise _unreachable(settings, failure)


def _unreachable(settings: Settings, error: Exception) -> Unavailable:
    return Unavailable(f"cannot reach Kafka at {settings.kafka} ({settings.kafka_security}): {one_line(error)}")


def _turned_away(settings: Settings) -> Unavailable:
    suspects = f"kafka_security={settings.kafka_security}"
    if settings.kafka_username:
        suspects = f"the password of {settings.kafka_username}, {settings.kafka_sasl_mechanism} and {suspects}"
    elif settings.kafka_security == "SSL":
        suspects = f"the client certificate and {suspects}"
    return Unavailable(f"Kafka at {settings.kafka} is listening but did not let us in: check {suspects}")
