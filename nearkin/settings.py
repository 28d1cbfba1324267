"""Settings, from flags, then `NEARKIN_*` variables, then one TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from nearkin.schema.errors import BadInput

Positive = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(ge=0)]
Topic = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_.-]{1,200}\Z")]
_SECRETS = {"schema_registry", "kafka_password", "read_key", "write_key", "redis_url"}


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Field `kafka_ca_file` is `NEARKIN_KAFKA_CA_FILE` in the environment and `kafka_ca_file` in the file."""

    home: str = "~/.nearkin"
    collection: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z")] = "default"
    redis_url: str | None = None
    delete_memory_days: Annotated[int, Meta(gt=0, le=100_000)] | None = None

    kafka: str | None = None
    topic: Topic | None = None
    dead_letter_topic: Topic | None = None
    schema_registry: str | None = None
    kafka_security: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: str | None = None
    kafka_ca_file: str | None = None
    kafka_cert_file: str | None = None
    kafka_key_file: str | None = None
    kafka_session_seconds: Annotated[float, Meta(ge=1)] = 10

    id_field: str | None = None
    text_field: str | None = None
    title_field: str | None = None
    label_field: str | None = None
    version_field: str | None = None
    meta_fields: str | None = None
    encoding: str | None = None
    envelope: Literal["none", "debezium"] | None = None
    key_format: Literal["auto", "text", "long"] | None = None

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8400
    metrics_port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    read_key: str | None = None
    write_key: str | None = None
    cors_origins: str | None = None
    log_format: Literal["auto", "text", "json"] = "auto"

    device: Literal["auto", "cpu", "cuda"] = "auto"
    recipe: Literal["default", "classic"] = "default"
    teacher: str = "auto"
    seed: int = 0
    vocabulary: Positive | None = None
    layers: Annotated[str, Meta(pattern=r"\A[1-9][0-9]*([-,][1-9][0-9]*)*\Z")] | None = None
    dimensions: Annotated[int, Meta(gt=0, le=1024)] | None = None
    bits: Annotated[int, Meta(gt=0, le=1024, multiple_of=8)] | None = None
    topics: Annotated[int, Meta(ge=2, le=200)] | None = None
    retrain_hours: Seconds = 24
    trainer_tick_seconds: Annotated[float, Meta(gt=0)] = 5
    lease_seconds: Annotated[float, Meta(ge=1)] = 10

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
