"""What the HTTP service and its client say to each other, beside queries, answers and events."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

from nearkin.schema.classification import CategoryQuery, Prediction
from nearkin.schema.errors import BadInput
from nearkin.schema.queries import Answer, Query

MAX_BODY_BYTES = 64 << 20
MAX_QUERIES = 1000
MAX_BATCH_RESULTS = 100_000
MAX_EVENTS = 10_000
MAX_WAIT_SECONDS = 300
WAIT_SECONDS = 30


class Batch(msgspec.Struct, forbid_unknown_fields=True):
    """If one query cannot be answered, the whole batch fails, and the error gives that query's position."""

    queries: Annotated[list[Query], Meta(max_length=MAX_QUERIES)]


class Answers(msgspec.Struct):
    """In the order of the queries, and all from one model."""

    answers: list[Answer]


class CategoryBatch(msgspec.Struct, forbid_unknown_fields=True):
    """It fails as a whole, as a `Batch` does."""

    queries: Annotated[list[CategoryQuery], Meta(max_length=MAX_QUERIES)]


class Predictions(msgspec.Struct):
    """In the order of the queries, and all from one model."""

    answers: list[Prediction]


class Refusal(msgspec.Struct):
    """`position` counts from 0."""

    position: int
    reason: str


class Refused(BadInput):
    """Some events of a list were not written. All the others were."""

    def __init__(self, message: str, refused: Sequence[Refusal] = ()) -> None:
        super().__init__(message)
        self.refused = list(refused)

    @classmethod
    def among(cls, refused: Sequence[Refusal], written: int) -> Self:
        first, count = refused[0], len(refused) + written
        where = f"refused {len(refused):,} of {count:,} events, first at position {first.position}: " * (count > 1)
        return cls(where + first.reason, refused)


class Written(msgspec.Struct):
    """The `written` events are durable. `searchable` is null unless the request waited."""

    written: int
    refused: list[Refusal]
    receipt: str
    searchable: bool | None = None


class Waited(msgspec.Struct):
    """False if the time ran out first."""

    searchable: bool


class Duplicates(msgspec.Struct):
    """Largest first. The first id of a group is the one that the others are copies of."""

    groups: list[list[str]]


class ReplicaStatus(msgspec.Struct):
    """`staleness` is the seconds since the index was last known to hold all that the store did."""

    ready: bool
    model: str | None = None
    documents: int = 0
    staleness: float | None = None


class ServiceStatus(msgspec.Struct):
    """`collection` is what `nearkin status --json` prints. While Redis or Kafka is down, `problem` takes its place."""

    replica: ReplicaStatus
    collection: dict[str, Any] | None
    problem: str | None


class Problem(msgspec.Struct, omit_defaults=True):
    """`error` is for programs and `message` for people. `refused` comes with a list of which nothing was written."""

    error: str
    message: str
    refused: list[Refusal] = []


def checked_key(key: str) -> str:
    """The message must not quote the key."""
    if not re.fullmatch(r"[!-~]+", key):
        raise BadInput("an API key must be printable ASCII without spaces, as from `openssl rand -hex 32`")
    return key
