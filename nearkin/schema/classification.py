"""Categories and topics, the same through Python, HTTP and the command line."""

from typing import Annotated

import msgspec
from msgspec import Meta

from nearkin.schema.errors import BadInput
from nearkin.schema.events import MAX_TEXT_BYTES
from nearkin.schema.queries import Id


class Subject(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A stored document, by `id`, or a `text`."""

    id: Id | None = None
    text: Annotated[str, Meta(max_length=MAX_TEXT_BYTES)] | None = None

    def __post_init__(self) -> None:
        if (self.id is None) == (self.text is None):
            raise BadInput("ask by exactly one of `id` and `text`")


class CategoryQuery(Subject, kw_only=True):
    """Ask by `id` or by `text`. `why` adds the words behind the answer."""

    why: bool = False


class Prediction(msgspec.Struct, omit_defaults=True):
    """`confidence` is the chance that `label` is right: 1 for a document's own. Without a known word there is none."""

    model: str
    label: str | None
    confidence: float
    why: list[str] | None = None


class Category(msgspec.Struct):
    """`size` counts the documents that have this label or are predicted to."""

    label: str
    size: int
    words: list[str]


class Categories(msgspec.Struct):
    """Largest first. `accuracy` was measured on labelled documents that were held out."""

    model: str
    accuracy: float
    categories: list[Category]


class Typical(msgspec.Struct):
    id: str
    title: str | None


class TopicSummary(msgspec.Struct):
    """`size` counts the documents whose main topic this is."""

    topic: int
    size: int
    words: list[str]
    typical: list[Typical]


class TopicList(msgspec.Struct):
    """In order of number. The numbers of two models are not comparable."""

    model: str
    topics: list[TopicSummary]


class Share(msgspec.Struct):
    """`name` is the topic's first few words."""

    topic: int
    share: float
    name: str


class Distribution(msgspec.Struct):
    """Every topic, the largest share first. Without a known word there are none."""

    model: str
    topics: list[Share]
