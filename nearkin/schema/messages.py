"""What the HTTP service and its client say to each other, beside queries, answers and events."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

from nearkin.schema.classification import CategoryQuery, Prediction
from nearkin.schema.conditions import Where
from nearkin.schema.errors import BadInput
from nearkin.schema.queries import MAX_RESULTS, Answer, Query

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
    """The `written` events are durable. `searchable` is null unless the request waited.

    `stale` counts those of them that changed nothing. It is null with Kafka, where ingest decides that later.
    """

    written: int
    refused: list[Refusal]
    receipt: str
    searchable: bool | None = None
    stale: int | None = None


class Waited(msgspec.Struct):
    """False if the time ran out first."""

    searchable: bool


class Duplicates(msgspec.Struct):
    """Largest first. The first id of a group is the one that the others are copies of."""

    groups: list[list[str]]


class Listing(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """`after` is the `next` of the page before."""

    where: Where | None = []
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_RESULTS)] = 100


class Listed(msgspec.Struct):
    id: str
    title: str | None
    meta: dict[str, Any] | None
    label: str | None


class Page(msgspec.Struct):
    """`total` counts the documents of all pages. `next` is null on the last."""

    total: int
    documents: list[Listed]
    next: str | None


class Selection(msgspec.Struct, forbid_unknown_fields=True):
    where: Where


class ReplicaStatus(msgspec.Struct):
    """`staleness` is the seconds since the index was last known to hold all that the store did.

    `revision` changes whenever a document does.
    """

    ready: bool
    model: str | None = None
    documents: int = 0
    staleness: float | None = None
    revision: int = 0


class ServiceStatus(msgspec.Struct):
    """`collection` is what `nearkin status --json` prints. It is null while Redis or Kafka is down."""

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
