"""The zip archives of markup that DOCX and EPUB are."""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree import ElementTree

from nearkin.readers import webpage
from nearkin.readers.source import CHUNK_BYTES, MAX_MARKUP_BYTES
from nearkin.schema.errors import BadInput

MAX_INDEX_TAGS = 500_000  # a part that lists other parts or styles is parsed into a tree


class Archive:
    """Holds everything that is unpacked to one budget, whatever sizes the archive declares."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._zip = zipfile.ZipFile(file)
        self._bytes = self._tags = 0
        self._exact = set(self._zip.namelist())
        self._names = {_loosely(name): name for name in self._zip.namelist()}

    def __contains__(self, name: str) -> bool:
        return _loosely(name) in self._names

    def chunks(self, name: str) -> Iterator[bytes]:
        if name not in self:
            raise ValueError(f"it lacks {name}")
        entry = self._zip.getinfo(name if name in self._exact else self._names[_loosely(name)])
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadInput("uses a compression that its format does not allow")
        with self._zip.open(entry) as member:
            while chunk := member.read(CHUNK_BYTES):
                self._bytes += len(chunk)
                if self._bytes > MAX_MARKUP_BYTES:
                    raise BadInput(f"unpacks to over the limit of {MAX_MARKUP_BYTES >> 20} MiB of markup")
                self._tags += chunk.count(b"<")
                webpage.check_tags(self._tags)
                yield chunk

    def xml(self, name: str) -> ElementTree.Element:
        data = b"".join(self.chunks(name))
        if data.count(b"<") > MAX_INDEX_TAGS:
            raise BadInput(f"its {name:.80} is over the limit of {MAX_INDEX_TAGS:,} tags")
        return ElementTree.fromstring(data.lstrip())


def resolved(link: str, origin: str) -> str:
    """The name of the part that a link in the part `origin` points to."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(origin), unquote(link))).lstrip("/")


def _loosely(name: str) -> str:
    """Archives made on Windows differ from their own links in letter case and slashes."""
    return name.replace("\\", "/").lower()
