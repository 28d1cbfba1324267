"""Finding a document by a part of its title or id."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import islice
from weakref import WeakKeyDictionary

import msgspec

from indexer.index.snapshot import Snapshot

_FOUND = 10
_CANDIDATES = 1000
_ROWS_PER_BLOCK = 2048
_CHARACTERS = 200  # from the start of a title, and from the end of an id, which is where paths differ
_ACCENTS = re.compile("[\u0300-\u036f]")


class Titled(msgspec.Struct):
    id: str
    title: str | None


class _Info(msgspec.Struct):
    title: str | None = None


_decode_info = msgspec.json.Decoder(_Info).decode


def title_of(snapshot: Snapshot, row: int) -> str | None:
    return _decode_info(snapshot.infos[row]).title


class Titles:
    """Not thread-safe. A row never changes, so its line, `\\nTITLE\\tID`, is made once, when it is first searched."""

    def __init__(self) -> None:
        self._blocks: WeakKeyDictionary[object, list[bytes]] = WeakKeyDictionary()

    def find(self, snapshot: Snapshot, part: str) -> list[Titled]:
        """That very id, then titles that are or begin with `part`, then whatever has all its words. Shortest first."""
        blocks, folded, exact = self._blocks_of(snapshot), _folded(part), snapshot.find(part)
        rows = [] if exact is None else [exact]
        for wanted in ([b"\n%b\t" % folded], [b"\n" + folded], folded.split()) if folded else ():
            if len(set(rows)) < _FOUND:
                matches = _matches(snapshot, blocks, lambda text: all(each in text for each in wanted))  # noqa: B023
                rows += [row for *_, row in sorted(islice(matches, _CANDIDATES))]
        return [Titled(snapshot.ids[row].decode(), title_of(snapshot, row)) for row in [*dict.fromkeys(rows)][:_FOUND]]

    def _blocks_of(self, snapshot: Snapshot) -> list[bytes]:
        blocks, rows = self._blocks.setdefault(snapshot.infos, [b""]), len(snapshot.alive)
        while (done := (len(blocks) - 1) * _ROWS_PER_BLOCK + blocks[-1].count(b"\n")) < rows:
            if done == len(blocks) * _ROWS_PER_BLOCK:
                blocks.append(b"")
            blocks[-1] += b"".join(
                _line(snapshot, row) for row in range(done, min(rows, len(blocks) * _ROWS_PER_BLOCK))
            )
        return blocks


def _matches(
    snapshot: Snapshot, blocks: list[bytes], passes: Callable[[bytes], bool]
) -> Iterator[tuple[int, bytes, int]]:
    for number, block in enumerate(blocks):
        for row, line in enumerate(block.split(b"\n")[1:] if passes(block) else (), number * _ROWS_PER_BLOCK):
            if passes(b"\n" + line) and row < len(snapshot.alive) and snapshot.alive[row]:
                yield line.index(b"\t") or len(line), line, row


def _line(snapshot: Snapshot, row: int) -> bytes:
    title, document_id = title_of(snapshot, row) or "", snapshot.ids[row].decode()
    return b"\n%b\t%b" % (_folded(title), _folded(document_id[-_CHARACTERS:]))


def _folded(text: str) -> bytes:
    return " ".join(_ACCENTS.sub("", unicodedata.normalize("NFKD", text[:_CHARACTERS])).casefold().split()).encode()
