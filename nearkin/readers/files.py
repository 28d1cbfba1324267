"""Walks the paths, and hands each file to the reader of its type."""

import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from nearkin.readers import documents, json_records, tables
from nearkin.readers.mapping import Mapping
from nearkin.readers.source import Counted, Refusal, Skipped, Source, refuse_utf16, unzipped
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event

STDIN = "-"
_RECORD_READERS: dict[str, Callable[[Source], Iterator[Event | Refusal]]] = {
    ".jsonl": json_records.read_lines,
    ".ndjson": json_records.read_lines,
    ".json": json_records.read_values,
    ".csv": tables.read,
    ".tsv": tables.read,
}
_SUFFIXES = [*_RECORD_READERS, *documents.EXTRACTORS]
_HIDDEN = (".", "~$")  # the second is Word's lock file


def read(
    paths: Sequence[str], mapping: Mapping, on_bytes: Callable[[int], None] | None = None, *, need_id: bool = True
) -> Iterator[Event | Refusal | Skipped]:
    """Stream the records of files, folders and `-` (standard input), in order.

    A path that does not exist raises `BadInput` at once; any later fault is a `Refusal`, and the rest is read.
    `on_bytes` gets increments that add up to `total_bytes`. Without `need_id`, a record that has no id gets its
    `PATH:LINE`. PDFium is not thread-safe, so read PDFs in one thread at a time.
    """
    entries = _entries(paths)
    return (
        item
        for entry in entries
        for item in (_read_file(entry, mapping, on_bytes, need_id) if isinstance(entry, str) else [entry])
    )


def total_bytes(paths: Sequence[str]) -> int | None:
    """The size on disk of what `read` will open, or None if a pipe is among it."""
    sizes = [_size(entry) for entry in _entries(paths) if isinstance(entry, str)]
    return None if None in sizes else sum(filter(None, sizes))


def file_id(path: str) -> str:
    """The id of a one-document file: its absolute path, which is the same from every directory and for no other."""
    return str(Path(path).parent.resolve() / Path(path).name)


def _entries(paths: Sequence[str]) -> Iterator[str | Refusal | Skipped]:
    for path in paths:
        try:
            if path != STDIN:
                os.stat(path)  # noqa: PTH116 (Path("") would be the current directory)
        except OSError as error:
            raise BadInput(f"cannot read {_shown(path)}: {error.strerror}") from None
    return (entry for path in paths for entry in (_walk(path) if path != STDIN and Path(path).is_dir() else [path]))


def _walk(folder: str) -> Iterator[str | Refusal | Skipped]:
    try:
        children = sorted(os.scandir(folder), key=lambda child: child.name)
    except OSError as error:
        yield Refusal(_shown(folder), f"cannot be read: {error.strerror}")
        return
    for child in children:
        if child.name.startswith(_HIDDEN):
            continue
        if child.is_symlink():
            # A link in an unpacked upload could point at any private file of this machine.
            yield Skipped(_shown(child.path), "a link: name it to add it")
        elif child.is_dir():
            yield from _walk(child.path)
        elif child.is_file() and _suffix(child.path) in _SUFFIXES:
            yield child.path
        else:
            yield Skipped(_shown(child.path), "not a type that nearkin reads")


def _read_file(
    path: str, mapping: Mapping, on_bytes: Callable[[int], None] | None, need_id: bool
) -> Iterator[Event | Refusal]:
    name, size, suffix = "stdin" if path == STDIN else _shown(path), _size(path), _suffix(path)
    if size is None and not suffix:
        suffix = ".jsonl"
    counted = None
    try:
        if suffix not in _SUFFIXES:
            raise BadInput(f"not a type that nearkin reads ({' '.join(filter(None, _SUFFIXES))})")
        with nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb") as file:
            stream = unzipped(counted := Counted(file, on_bytes))
            if suffix in _RECORD_READERS:
                refuse_utf16(stream.peek())
                yield from _RECORD_READERS[suffix](Source(name, stream, mapping, need_id))
            else:
                yield documents.read(stream, suffix, file_id(path), _without_gz(path).stem)
    except BadInput as error:
        yield Refusal(name, str(error))
    except (OSError, EOFError, zlib.error) as error:
        yield Refusal(name, f"cannot be read to its end: {getattr(error, 'strerror', None) or error}")
    if on_bytes and size and (unread := size - (counted.count if counted else 0)) > 0:
        on_bytes(unread)


def _size(path: str) -> int | None:
    try:
        return Path(path).stat().st_size if path != STDIN and Path(path).is_file() else None
    except OSError:
        return 0


def _without_gz(path: str) -> Path:
    return Path(path[:-3] if path.lower().endswith(".gz") else path)


def _suffix(path: str) -> str:
    return _without_gz(path).suffix.lower()


def _shown(path: str) -> str:
    """A file's name may hold bytes that cannot be printed."""
    return path.encode(errors="backslashreplace").decode()
