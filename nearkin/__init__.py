"""Related documents for a collection that never stops changing: what an application imports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.client import AsyncClient as AsyncClient
    from nearkin.client import Client as Client
    from nearkin.kafka.delivery import NotDelivered as NotDelivered
    from nearkin.publisher import Publisher as Publisher
    from nearkin.schema.classification import CategoryQuery as CategoryQuery
    from nearkin.schema.errors import BadInput as BadInput
    from nearkin.schema.errors import NearkinError as NearkinError
    from nearkin.schema.errors import Unavailable as Unavailable
    from nearkin.schema.errors import UnknownDocument as UnknownDocument
    from nearkin.schema.messages import Refused as Refused
    from nearkin.schema.queries import Answer as Answer
    from nearkin.schema.queries import Document as Document
    from nearkin.schema.queries import Hit as Hit
    from nearkin.schema.queries import Query as Query
    from nearkin.settings import Settings as Settings

_HOMES = {
    "Answer": "schema.queries",
    "AsyncClient": "client",
    "BadInput": "schema.errors",
    "CategoryQuery": "schema.classification",
    "Client": "client",
    "Document": "schema.queries",
    "Hit": "schema.queries",
    "NearkinError": "schema.errors",
    "NotDelivered": "kafka.delivery",
    "Publisher": "publisher",
    "Query": "schema.queries",
    "Refused": "schema.messages",
    "Settings": "settings",
    "Unavailable": "schema.errors",
    "UnknownDocument": "schema.errors",
}


def __getattr__(name: str) -> Any:
    """On first use, so that a command pays for neither kafka-python nor httpx unless it needs them."""
    if name in _HOMES:
        return getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
