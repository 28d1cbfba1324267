"""Walks the paths, and hands each file to the reader of its type."""

import os
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from nearkin.readers import documents, json_records, streams, tables, workbooks
from nearkin.readers.children import Children
from nearkin.readers.folders import shown, suffix_of, walk, without_gz
from nearkin.readers.mapping import Mapping
from nearkin.readers.source import Item, Note, Refusal, Skipped, Source
from nearkin.schema.errors import BadInput

STDIN = "-"
_STREAMED: dict[str, Callable[[Source], Iterator[Item]]] = {
    ".jsonl": json_records.read_lines,
    ".ndjson": json_records.read_lines,
    ".json": json_records.read_values,
    ".csv": tables.read,
    ".tsv": tables.read,
}
_WORKBOOKS = (".xlsx", ".xlsm")
_SUFFIXES = [*_STREAMED, *_WORKBOOKS, *documents.SUFFIXES]
_RISKY = {*_WORKBOOKS, *documents.SUFFIXES} - {*documents.PLAIN}  # a library parses these whole

OnBytes = Callable[[int], None]


def read(
    paths: Sequence[str],
    mapping: Mapping,
    on_bytes: OnBytes | None = None,
    *,
    need_id: bool = True,
    encoding: str | None = None,
) -> Iterator[Item]:
    """Stream the records of files, folders and `-` (standard input), in order.

    A path that does not exist raises `BadInput` at once; any later fault is a `Refusal`, and the rest is read.
    `on_bytes` gets increments that add up to `total_bytes`. Without `need_id`, a record that has no id gets its
    `PATH:LINE`. Risky files are read ahead in child processes, which end when the iterator is exhausted or dropped.
    """
    if encoding:
        streams.check_encoding(encoding)
    return _in_order(_entries(paths), partial(_read_file, mapping, need_id, encoding), on_bytes or (lambda _: None))


def total_bytes(paths: Sequence[str]) -> int | None:
    """The size on disk of what `read` will open, or None if a pipe is among it."""
    sizes = [_size(entry) for entry in _entries(paths) if isinstance(entry, str)]
    return None if None in sizes else sum(filter(None, sizes))


def file_id(path: str) -> str:
    """The id of a one-document file: its absolute path, which is the same from every directory and for no other."""
    return str(Path(path).parent.resolve() / Path(path).name)


def _in_order(
    entries: Iterator[str | Refusal | Skipped], read_file: Callable[..., Iterator[Item]], on_bytes: OnBytes
) -> Iterator[Item]:
    ahead: deque[Iterable[Item]] = deque()
    with closing(Children(read_file)) as children:
        for entry in entries:
            if not isinstance(entry, str):
                ahead.append([entry])
            elif suffix_of(entry) in _RISKY:
                size = _size(entry) or 0
                ahead.append(_awaited(entry, children.submit(entry, size), partial(on_bytes, size)))
            else:
                ahead.append(_counted(entry, read_file, on_bytes))
            if len(ahead) > children.files_ahead:
                yield from ahead.popleft()
        while ahead:
            yield from ahead.popleft()


def _awaited(path: str, results: Iterator[Item], on_done: Callable[[], None]) -> Iterator[Item]:
    try:
        yield from results
    except BadInput as error:
        yield Refusal(shown(path), str(error))
    on_done()


def _counted(path: str, read_file: Callable[..., Iterator[Item]], on_bytes: OnBytes) -> Iterator[Item]:
    unread = _size(path) or 0

    def advance(size: int) -> None:
        nonlocal unread
        unread -= size
        on_bytes(size)

    yield from read_file(path, advance)
    if unread > 0:
        on_bytes(unread)


def _read_file(
    mapping: Mapping, need_id: bool, encoding: str | None, path: str, on_bytes: OnBytes | None = None
) -> Iterator[Item]:
    name = "stdin" if path == STDIN else shown(path)
    suffix = suffix_of(path) or (".jsonl" if _size(path) is None else "")
    file: Any
    try:
        if suffix not in _SUFFIXES:
            raise BadInput(f"not a type that nearkin reads ({' '.join(filter(None, _SUFFIXES))})")
        with nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb") as file:
            if suffix in _STREAMED:
                if file.seekable():
                    streams.check_text(file, encoding)
                stream = streams.as_text(streams.Counted(file, on_bytes), encoding)
                streams.refuse_utf16(stream.peek())
                items = _STREAMED[suffix](Source(name, file_id(path), stream, mapping, need_id))
            elif suffix in _WORKBOOKS:
                items = workbooks.read(Source(name, file_id(path), streams.seekable(file), mapping, need_id))
            else:
                items = documents.read(file, suffix, encoding, name, file_id(path), without_gz(path).stem)
            yield next(items, None) or Note(name, "it holds no records")
            yield from items
    except BadInput as error:
        yield Refusal(name, str(error))
    except (OSError, EOFError, zlib.error) as error:
        yield Refusal(name, f"cannot be read to its end: {getattr(error, 'strerror', None) or error}")


def _entries(paths: Sequence[str]) -> Iterator[str | Refusal | Skipped]:
    for path in paths:
        try:
            if path != STDIN:
                os.stat(path)  # noqa: PTH116 (Path("") would be the current directory)
        except OSError as error:
            raise BadInput(f"cannot read {shown(path)}: {error.strerror}") from None
    return (entry for path in paths for entry in (_walk(path) if path != STDIN and Path(path).is_dir() else [path]))


def _walk(folder: str) -> Iterator[str | Refusal | Skipped]:
    for entry in walk(folder):
        unread = isinstance(entry, str) and suffix_of(entry) not in _SUFFIXES
        yield Skipped(shown(str(entry)), "not a type that nearkin reads") if unread else entry


def _size(path: str) -> int | None:
    try:
        return Path(path).stat().st_size if path != STDIN and Path(path).is_file() else None
    except OSError:
        return 0
