"""Questions and answers, the same through Python, HTTP and the command line."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from nearkin.schema.conditions import Where
from nearkin.schema.durations import seconds
from nearkin.schema.errors import BadInput
from nearkin.schema.events import MAX_TEXT_BYTES

MAX_RESULTS = 1000
MAX_EXAMPLES = 20
MAX_EXCLUDED = 10_000

T = TypeVar("T")
By = Literal["ranked", "vector", "bits"]
Id = str | int
Fraction = Annotated[float, Meta(ge=0, le=1)]


class Query(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Ask by `id`, by `text`, or by the ids in `like`."""

    id: Id | None = None
    text: Annotated[str, Meta(max_length=MAX_TEXT_BYTES)] | None = None
    like: Annotated[list[Id], Meta(max_length=MAX_EXAMPLES)] = []
    unlike: Annotated[list[Id], Meta(max_length=MAX_EXAMPLES)] = []
    exclude: Annotated[list[Id], Meta(max_length=MAX_EXCLUDED)] = []
    where: Where | None = []
    k: Annotated[int, Meta(ge=1, le=MAX_RESULTS)] = 10
    offset: Annotated[int, Meta(ge=0, lt=MAX_RESULTS)] = 0
    by: By = "ranked"
    min_score: Fraction = 0.0
    diversity: Fraction = 0.0
    collapse: bool = True
    why: bool = False
    typing: bool = False
    correct: bool = True
    fresh: str | None = None
    half_life: str | float = "30d"

    def __post_init__(self) -> None:
        if (self.id is not None) + (self.text is not None) + bool(self.like) != 1:
            raise BadInput("ask by exactly one of `id`, `text` and `like`")
        if self.typing and self.text is None:
            raise BadInput("`typing` needs a `text`, whose last word it completes")
        if self.half_life != "30d" and seconds(self.half_life) and not self.fresh:
            raise BadInput("`half_life` needs `fresh`, the key of meta that holds the date")
        if self.offset + self.k > MAX_RESULTS:
            raise BadInput(f"`offset` + `k` is {self.offset + self.k:,}, over the limit of {MAX_RESULTS:,}")


class Hit(msgspec.Struct, omit_defaults=True):
    """`copies` counts the other documents that were collapsed into this one.

    `why` has the shared words. If there are none to speak of, `by_meaning` says so.
    """

    id: str
    score: float
    title: str | None
    meta: dict[str, Any] | None = None
    label: str | None = None
    copies: int = 0
    why: list[str] | None = None
    category: str | None = None
    confidence: float | None = None
    by_meaning: bool = False


class Answer(msgspec.Struct, omit_defaults=True):
    """`model` is None before the first model. `copies` has up to `k` copies of the documents that were asked by.

    `corrected` has each word of the text that the collection lacks, and the near spelling that took its place.
    """

    model: str | None
    related: list[Hit]
    copies: list[Hit] = []
    corrected: dict[str, str] = {}


class Document(msgspec.Struct, omit_defaults=True):
    """`bits` is hexadecimal, most significant bit first. Without a model or a known word there are no codes.

    If the model has a classifier, `category` is the `label`, with a `confidence` of 1, or else the predicted one.
    """

    id: str
    title: str | None
    meta: dict[str, Any] | None
    label: str | None
    model: str | None
    vector: list[float] | None
    bits: str | None
    category: str | None = None
    confidence: float | None = None


def checked_query(**fields: Any) -> Query:
    return checked(Query, fields)


def checked(kind: type[T], fields: dict[str, Any]) -> T:
    """Build a query from values that nothing has validated yet."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise BadInput(f"bad query: {error}".replace("`$.", "`")) from None
