"""How every Kafka client connects and fails, and the few questions that nearkin asks about topics."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from kafka import KafkaAdminClient, errors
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


def connect_admin(settings: Settings) -> KafkaAdminClient:
    """A client to keep and close, or to use in a `with`. It reconnects by itself after an outage."""
    options = client_options(settings)
    _knock(settings, options.get("ssl_context"))
    with reaching(settings):
        try:
            return internals.Admin(**options, request_timeout_ms=int(CONNECT_SECONDS * 1000))
        except errors.KafkaTimeoutError:  # which is also all that kafka-python tells of a refused login
            raise _turned_away(settings) from None


def topic_id(admin: KafkaAdminClient, name: str) -> str | None:
    """The UUID, which changes when the topic is recreated; None if it is absent. Call it inside `reaching`."""
    (topic,) = admin.describe_topics([name])
    error = errors.for_code(topic["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return None
    if error is errors.InvalidTopicError:
        raise BadInput(f"Kafka does not allow a topic to be named {name!r}")
    if error is not errors.NoError:
        raise error(f"topic {name}")
    return str(topic.get("topic_id"))


def ensure_topic(settings: Settings, name: str) -> None:
    """Create the topic unless it exists. One that exists is left as it is, and needs no right to create."""
    with connect_admin(settings) as admin, reaching(settings):
        create_if_missing(admin, name)


def create_if_missing(admin: KafkaAdminClient, name: str) -> None:
    if topic_id(admin, name) is not None:
        return
    wanted = {"num_partitions": PARTITIONS, "configs": {"max.message.bytes": str(MAX_MESSAGE_BYTES)}}
    (result,) = admin.create_topics({name: wanted}, raise_errors=False)["topics"]
    error = errors.for_code(result["error_code"])
    if issubclass(error, errors.RetriableError):
        raise error(f"creating topic {name}")
    if error not in (errors.NoError, errors.TopicAlreadyExistsError):
        raise Unavailable(f"topic {name} is missing and Kafka will not create it: {result['error_message'] or error()}")
    admin.wait_for_topics([name])


def message_limit(admin: KafkaAdminClient, name: str) -> int | None:
    """The topic's max.message.bytes, or None without the right to read its configuration."""
    configs = admin.describe_configs([ConfigResource("topic", name, ["max.message.bytes"])], config_filter="all")
    limit = configs["topic"][name].get("max.message.bytes")
    return int(limit["value"]) if limit else None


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
