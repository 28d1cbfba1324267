"""Settings, from flags, then `NEARKIN_*` variables, then one TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args, get_origin

import msgspec
from msgspec import Meta

from nearkin.schema.errors import BadInput

Positive = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(ge=1)]
Port = Annotated[int, Meta(ge=0, le=65535)]
Name = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z")]
Topic = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_.-]{1,200}\Z")]
Layers = Annotated[str, Meta(pattern=r"\A[1-9][0-9]*([-,][1-9][0-9]*)*\Z")]
Size = Annotated[int, Meta(gt=0, le=1024)]
Bits = Annotated[Size, Meta(multiple_of=8)]
Days = Annotated[int, Meta(gt=0, le=100_000)]
Processes = Annotated[int, Meta(gt=0, le=256)]
TopicCount = Annotated[int, Meta(ge=2, le=200)]
Security = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
_LETTERS = "TOPIC.dead-letters.COLLECTION"
_SECRETS = {"schema_registry", "kafka_password", "read_key", "write_key", "redis_url"}


class About(NamedTuple):
    """What `--help` and the manual say of a setting. `default` tells what holds while its value is None."""

    text: str
    default: str = ""


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Field `kafka_ca_file` is `NEARKIN_KAFKA_CA_FILE` in the environment and `kafka_ca_file` in the file."""

    home: Annotated[str, About("Where the embedded store and checkpoints are kept.")] = "~/.nearkin"
    collection: Annotated[Name, About("The collection's name, of up to 64 characters.")] = "default"
    redis_url: Annotated[str | None, About("Your own Redis, as redis://, rediss:// or unix://.", "embedded")] = None
    delete_memory_days: Annotated[Days | None, About("How long a delete's version is remembered.", "for good")] = None

    kafka: Annotated[str | None, About("Bootstrap servers. With them, every write goes through Kafka.")] = None
    topic: Annotated[Topic | None, About("The Kafka topic.", "documents, or documents.COLLECTION")] = None
    dead_letter_topic: Annotated[Topic | None, About("Where refused events go.", _LETTERS)] = None
    schema_registry: Annotated[str | None, About("A schema registry's URL, with any login.")] = None
    kafka_security: Annotated[Security, About("The protocol.")] = "PLAINTEXT"
    kafka_sasl_mechanism: Annotated[Mechanism, About("The SASL mechanism.")] = "PLAIN"
    kafka_username: Annotated[str | None, About("The SASL user.")] = None
    kafka_password: Annotated[str | None, About("The SASL password.")] = None
    kafka_ca_file: Annotated[str | None, About("The brokers' certificate authority.", "the system's")] = None
    kafka_cert_file: Annotated[str | None, About("A client certificate.")] = None
    kafka_key_file: Annotated[str | None, About("That certificate's key.")] = None
    kafka_session_seconds: Annotated[Seconds, About("How long a dead worker keeps its partitions.")] = 10

    id_field: Annotated[str | None, About("The field or column with the id; a.b reaches into objects.", "id")] = None
    text_field: Annotated[str | None, About("The field with the text, or several joined by commas.", "text")] = None
    title_field: Annotated[str | None, About("The field with the title.", "title")] = None
    label_field: Annotated[str | None, About("The field with the category.", "label")] = None
    version_field: Annotated[str | None, About("The field with the version.", "version")] = None
    meta_fields: Annotated[str | None, About("The fields to keep as meta, joined by commas; - keeps none.")] = None
    encoding: Annotated[str | None, About("The encoding of text files, such as cp1252.", "utf-8")] = None
    envelope: Annotated[Literal["none", "debezium"] | None, About("What wraps each record.", "none")] = None
    key_format: Annotated[Literal["auto", "text", "long"] | None, About("How Kafka keys hold ids.", "auto")] = None

    host: Annotated[str, About("The address to listen on.")] = "127.0.0.1"
    port: Annotated[Port, About("The HTTP port.")] = 8400
    processes: Annotated[Processes, About("How many processes answer on that port. Each holds the whole index.")] = 1
    metrics_port: Annotated[Port | None, About("Ingest's or the trainer's HTTP port.", "8401 or 8402")] = None
    read_key: Annotated[str | None, About("The API key that reads.")] = None
    write_key: Annotated[str | None, About("The API key that also writes.")] = None
    cors_origins: Annotated[str | None, About("Origins whose pages may call the server, joined by commas.")] = None
    log_format: Annotated[Literal["auto", "text", "json"], About("How roles log.")] = "auto"

    device: Annotated[Literal["auto", "cpu", "cuda"], About("Where training runs.")] = "auto"
    recipe: Annotated[Literal["default", "classic"], About("How the network is trained.")] = "default"
    teacher: Annotated[str, About("The language model to learn from: a hub name, a folder, or none.")] = "auto"
    seed: Annotated[int, About("The seed of training.")] = 0
    vocabulary: Annotated[Positive | None, About("How many words the network reads.", "20000; 2000 if classic")] = None
    layers: Annotated[Layers | None, About("The hidden layers' sizes.", "500-250-125")] = None
    dimensions: Annotated[Size | None, About("The size of the real-valued code.", "10")] = None
    bits: Annotated[Bits | None, About("The size of the binary code.", "128")] = None
    topics: Annotated[TopicCount | None, About("How many topics to find, from 2 to 200.", "up to 20")] = None
    retrain_hours: Annotated[float, Meta(ge=0), About("The trainer's schedule; 0 turns it off.")] = 24
    trainer_tick_seconds: Annotated[float, Meta(gt=0), About("How often the trainer looks for work.")] = 5
    lease_seconds: Annotated[Seconds, About("How long a dead trainer holds up the next.")] = 10

    @classmethod
    def load(cls, config: Path | str | None = None, **flags: Any) -> Self:
        """Read the settings. A flag that is None, or a variable that is empty, counts as not given."""
        variables = {name: os.environ.get(f"NEARKIN_{name.upper()}") or None for name in cls.__struct_fields__}
        values = _read_file(config or os.environ.get("NEARKIN_CONFIG"))
        for source in (variables, flags):
            values |= {name: value for name, value in source.items() if value is not None}
        try:
            return msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError as error:
            raise BadInput(f"bad setting: {error}".replace("$.", "")) from None

    @property
    def home_path(self) -> Path:
        return Path(self.home).expanduser().absolute()

    @property
    def events_topic(self) -> str:
        """A named collection has a topic of its own, so that it never reads another's documents by default."""
        return self.topic or ("documents" if self.collection == "default" else f"documents.{self.collection}")

    @property
    def consumer_group(self) -> str:
        return f"nearkin.{self.collection}.{self.events_topic}"

    @property
    def letters_topic(self) -> str:
        return self.dead_letter_topic or f"{self.events_topic}.dead-letters.{self.collection}"

    def __repr__(self) -> str:
        shown = {k: "***" if k in _SECRETS and v else v for k, v in msgspec.structs.asdict(self).items()}
        return f"Settings({shown})"


def about(name: str) -> About:
    """A setting's description with its choices, and its default as text."""
    kind, *_, found = get_args(Settings.__annotations__[name])
    choices = [word for each in (kind, *get_args(kind)) if get_origin(each) is Literal for word in get_args(each)]
    text = f"{found.text[:-1]}: {', '.join(choices[:-1])} or {choices[-1]}." if choices else found.text
    default = getattr(Settings(), name)
    return About(text, found.default if default is None else str(default))


def without_credentials(url: str) -> str:
    """The address alone: a URL may hold a password before the host or in its query."""
    return re.sub(r"(?<=//).*@", "", url).partition("?")[0]


def _read_file(path: Path | str | None) -> dict[str, Any]:
    if not path:
        return {}
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read the settings in {path}: {error}") from None
