"""What differs between a folder and the documents under a prefix.

Redis keeps a fingerprint for each synced id, so that any checkout can tell. It covers the stored document as well as
its file, which makes it a mere cache: whatever else writes, restores or fails, the file is only read again.
"""

import hashlib
import os
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from indexer.store.formats import ANALYZER_VERSION
from indexer.store.records import Record
from indexer.store.store import Store
from nearkin.readers import Refusal, Skipped, documents, folders, streams
from nearkin.schema.errors import BadInput
from nearkin.schema.events import MAX_ID_BYTES
from workers.cli.output import counted, say

T = TypeVar("T")

_HASH_BYTES = 12
_AT_ONCE = 1000
_SETTLED_NANOSECONDS = 2 * 10**9  # some file systems' clocks tick so slowly that a second write may not show


class _Fingerprint(NamedTuple):
    status: bytes  # of the file's size, times and inode; if it is the same, the file is not even opened
    content: bytes
    record: bytes


_UNKNOWN = bytes(_HASH_BYTES)


class Plan:
    """`changed` has the path for each id to add or update, and `gone` the ids to delete."""

    def __init__(self, store: Store, folder: str, prefix: str, exclude: Sequence[str], encoding: str | None) -> None:
        if not (folder and Path(folder).is_dir()):
            raise BadInput(f"{folders.shown(folder)} is not a folder")
        if folders.shown(prefix) != prefix:
            raise BadInput("the prefix is not valid UTF-8")
        if encoding:
            streams.check_encoding(encoding)
        self._store, self._key = store, store.key("synced")
        self._folder, self._prefix = str(Path(folder)), prefix
        self._method = f"{documents.VERSION} {ANALYZER_VERSION} {encoding}".encode()
        self.refused = self.unchanged = 0
        self.changed: dict[str, str] = {}
        self._seen: dict[str, _Fingerprint] = {}
        wanted = prefix.encode()
        self.stored = {r.id.decode(): _of_record(r) for page in store.scan() for r in page if r.id.startswith(wanted)}
        paths, unread = self._files(exclude)
        self.gone = sorted(id for id in self.stored if id not in paths and not f"{id}/".startswith(unread))
        for ids in _batches(list(paths)):
            for id, packed in zip(ids, store.redis("HMGET", self._key, *map(_field, ids)), strict=True):
                self._compare(id, paths[id], packed or b"")

    def forget(self) -> None:
        """Before writing, since through Kafka a write may land after this command has failed."""
        batches = _batches([*self.changed, *self.gone])
        self._store.redis.pipeline(("HDEL", self._key, *map(_field, ids)) for ids in batches)

    def remember(self, sent: Sequence[str], all_written: bool) -> None:
        """Once the store has the documents that were sent."""
        known = {id: seen for id, seen in self._seen.items() if id not in self.changed}
        for ids in _batches(sent):
            for record in self._store.get(id.encode() for id in ids):
                id, now = record.id.decode(), _of_record(record)
                with suppress(OSError, KeyError):
                    # The file may have changed between its hashing and its reading.
                    seen, after = self._seen[id], self._of_file(self.changed[id], self._seen[id])
                    if after.content == seen.content and (all_written or now != self.stored.get(id)):
                        known[id] = after._replace(record=now)
        self._store.redis.pipeline(
            ("HSET", self._key, *(part for id in ids for part in (_field(id), b"".join(known[id]))))
            for ids in _batches(list(known))
        )

    def _files(self, exclude: Sequence[str]) -> tuple[dict[str, str], tuple[str, ...]]:
        """The path for each id, and the beginnings of ids whose files cannot be seen, and so may well be there."""
        paths: dict[str, str] = {}
        unread: list[str] = []
        others: Counter[str] = Counter()
        for entry in folders.walk(self._folder, exclude):
            if isinstance(entry, Refusal):
                self._refuse(entry.source, entry.reason)
                unread.append("" if entry.source == self._folder else f"{self._id(entry.source)}/")
            elif isinstance(entry, Skipped):
                say(f"skipped {entry.source}: {entry.reason.partition(':')[0]}")
                if Path(entry.source).is_symlink():
                    unread.append(f"{self._id(entry.source)}/")
            elif (suffix := folders.suffix_of(entry)) not in documents.SUFFIXES:
                others[suffix] += 1
            elif folders.shown(id := self._id(entry)) != id or len(id.encode()) > MAX_ID_BYTES:
                self._refuse(entry, f"its id would not be valid UTF-8 of at most {MAX_ID_BYTES:,} bytes")
            elif paths.setdefault(id, entry) != entry:
                self._refuse(entry, "another file has the same name, with its accents composed otherwise")
        if others:
            kinds = " ".join(folders.shown(suffix) for suffix, _ in others.most_common(10))
            say(f"skipped {counted(others.total(), 'file')} of types that are not one document each: {kinds}")
        return paths, tuple(unread)

    def _id(self, path: str) -> str:
        """Composed, as macOS may spell a name otherwise than the machine that made it."""
        within = path[len(os.path.join(self._folder, "")) :]  # noqa: PTH118
        return self._prefix + unicodedata.normalize("NFC", within)

    def _compare(self, id: str, path: str, packed: bytes) -> None:
        before = _Fingerprint(*(packed[at * _HASH_BYTES : (at + 1) * _HASH_BYTES] for at in range(3)))
        try:
            now = self._of_file(path, before)._replace(record=self.stored.get(id, _UNKNOWN))
        except OSError as error:
            return self._refuse(path, f"cannot be read: {error.strerror}")
        if now != before:
            self._seen[id] = now
        if now[1:] == before[1:]:
            self.unchanged += 1
        else:
            self.changed[id] = path

    def _of_file(self, path: str, before: _Fingerprint) -> _Fingerprint:
        status = Path(path).stat()
        figures = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        settled = (
            _hash(self._method, figures.encode())
            if time.time_ns() - status.st_ctime_ns > _SETTLED_NANOSECONDS
            else _UNKNOWN
        )
        if settled == before.status != _UNKNOWN:
            return before
        with Path(path).open("rb") as file:
            return _Fingerprint(settled, _hash(self._method, hashlib.file_digest(file, "sha256").digest()), _UNKNOWN)

    def _refuse(self, path: str, reason: str) -> None:
        self.refused += 1
        say(f"refused {folders.shown(path)}: {reason}")


def _of_record(record: Record) -> bytes:
    return _hash(record.digest, record.info)


def _field(id: str) -> bytes:
    """A hash, so that no id outlives its document here."""
    return _hash(id.encode())


def _hash(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"\0".join(parts), digest_size=_HASH_BYTES).digest()


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _AT_ONCE] for start in range(0, len(items), _AT_ONCE))
