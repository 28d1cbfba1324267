"""What every reader shares: an opened input, its limits, and the ways to turn something down."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from nearkin.readers.mapping import Mapping
from nearkin.schema.booleans import truth
from nearkin.schema.errors import BadInput
from nearkin.schema.events import MAX_TEXT_BYTES, Event

MAX_RECORD_BYTES = 64 << 20  # the longest text fits even when JSON escapes triple it
MAX_VALUES = 2_000_000  # in one record: parsed, a value of three bytes takes sixty
MAX_MARKUP_BYTES = 64 << 20
CHUNK_BYTES = 1 << 18
NOT_UTF8 = "not valid UTF-8: name its encoding, as in --encoding cp1252, or save it as UTF-8"
TOO_LONG = f"a record is over the limit of {MAX_RECORD_BYTES >> 20} MiB"
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"


class Refusal(msgspec.Struct, frozen=True):
    """A record or file that should have gone in and could not. `source` is `PATH` or `PATH:LINE`."""

    source: str
    reason: str


class Skipped(msgspec.Struct, frozen=True):
    """Something in a folder or a workbook that is not a document. It is worth a mention, and is no failure."""

    source: str
    reason: str


class Note(msgspec.Struct, frozen=True):
    """Something that the user would not expect of a file that was read. It is no failure."""

    source: str
    reason: str


Item = Event | Refusal | Skipped | Note


class Content(NamedTuple):
    """What a one-document file holds. The title may be empty."""

    title: str
    text: str
    meta: dict[str, Any] | None = None


class Source(msgspec.Struct, frozen=True):
    """A file of records. Its reader yields a `Refusal` for one record, and raises `BadInput` to give up the rest."""

    name: str
    id: str
    stream: io.BufferedReader
    mapping: Mapping
    need_id: bool

    def at(self, line: int) -> str:
        return f"{self.name}:{line}"

    def fallback_id(self, line: int) -> str | None:
        return None if self.need_id else self.at(line)


@contextmanager
def library_errors(suffix: str) -> Iterator[None]:
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except ModuleNotFoundError:
        raise BadInput(f"reading {suffix} files needs the `files` extra: pip install 'nearkin[files]'") from None
    except Exception as error:  # what a damaged file makes these libraries raise is an open list
        raise BadInput(f"damaged, or not a {suffix} file: {' '.join(str(error).split()):.200}") from None


def refuse_ole(file: io.BufferedIOBase, kind: str) -> None:
    if file.read(len(_OLE_MAGIC)) == _OLE_MAGIC:
        raise BadInput(f"encrypted, or in an old format: save a copy as {kind} without a password")
    file.seek(0)


def joined(parts: Iterable[str], separator: str) -> str:
    """Stops at the limit of a text, so that the rest of the file is never unpacked."""
    kept, length = [], 0
    for part in filter(None, parts):
        kept.append(part)
        if (length := length + len(part)) > MAX_TEXT_BYTES:
            raise BadInput(f"its text is over the limit of {MAX_TEXT_BYTES >> 20} MiB")
    return separator.join(kept)


def is_deleted(value: Any) -> bool:
    """A mark that is not understood must not leave the record live in silence."""
    if value is None or value == "":
        return False
    if (deleted := truth(value)) is None:
        raise BadInput(f"`deleted` is {value!r:.40}, which is neither true nor false")
    return deleted


def with_hint(error: BadInput) -> str:
    """For a record whose meta was gathered from its other fields."""
    return f"{error}: choose what to keep with --meta-fields" if str(error).startswith("`meta`") else str(error)


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"{name!r:.40}" for name in islice(names, 30)) or "none"
