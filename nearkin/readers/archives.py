"""DOCX and EPUB, which are both zip archives of markup."""

import io
import posixpath
import zipfile
from urllib.parse import unquote
from xml.etree import ElementTree

from nearkin.readers import markup
from nearkin.schema.errors import BadInput

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_BREAKS = {f"{_WORD}p": "\n", f"{_WORD}br": "\n", f"{_WORD}cr": "\n", f"{_WORD}tab": " ", f"{_WORD}noBreakHyphen": "-"}
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"


class _Archive:
    """Holds everything that is unpacked to one budget, whatever sizes the archive declares."""

    def __init__(self, data: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._bytes_left = markup.MAX_MARKUP_BYTES
        self._tags = 0
        self.names = dict.fromkeys(self._zip.namelist())

    def read(self, name: str) -> bytes:
        if self._zip.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadInput("uses a compression that its format does not allow")
        with self._zip.open(name) as member:
            data = member.read(self._bytes_left + 1)
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise BadInput(f"unpacks to over the limit of {markup.MAX_MARKUP_BYTES >> 20} MiB of markup")
        self._tags += data.count(b"<")
        markup.check_tags(self._tags)
        return data

    def xml(self, name: str) -> ElementTree.Element:
        return ElementTree.fromstring(self.read(name))


def docx(data: bytes) -> tuple[str, str]:
    from docx import Document

    if data.startswith(_OLE_MAGIC):
        raise BadInput("encrypted, or an old .doc file: save a copy as DOCX without a password")
    # python-docx unpacks every part with no limit, so it gets a copy that holds only the markup.
    archive, copy = _Archive(data), io.BytesIO()
    with zipfile.ZipFile(copy, "w") as parts:
        for name in archive.names:
            parts.writestr(name, archive.read(name) if name.endswith((".xml", ".rels")) else b"")
    document = Document(copy)
    # Walking the elements reaches tables, text boxes and tracked insertions, which `paragraphs` leaves out.
    body = document.element.body
    for repeated in list(body.iter(_FALLBACK, f"{_WORD}moveFrom", f"{_WORD}tabs")):
        repeated.clear()
    text = "".join(_BREAKS.get(node.tag) or node.text or "" for node in body.iter(f"{_WORD}t", *_BREAKS))
    styles = [style.style_id for style in document.styles if style.name in ("Title", "Heading 1")]
    heading = next((p.text for p in body.iter(f"{_WORD}p") if p.style in styles and p.text.strip()), "")
    # Asked for properties that a file lacks, python-docx makes up a title.
    stated = document.core_properties.title if "docProps/core.xml" in archive.names else ""
    return stated.strip() or heading, text.strip()


def epub(data: bytes) -> tuple[str, str]:
    archive = _Archive(data)
    package_path = archive.xml("META-INF/container.xml").findall(".//{*}rootfile")[0].attrib["full-path"]
    package = archive.xml(package_path)
    paths = {
        item.get("id"): posixpath.normpath(
            posixpath.join(posixpath.dirname(package_path), unquote(item.attrib["href"]))
        )
        for item in package.iterfind("{*}manifest/{*}item")
        if "html" in item.get("media-type", "")
    }
    spine = (paths.get(item.get("idref")) for item in package.iterfind("{*}spine/{*}itemref"))
    chapters = dict.fromkeys(filter(None, spine))
    if "META-INF/encryption.xml" in archive.names:
        # The list also names obfuscated fonts, which do no harm.
        locked = archive.xml("META-INF/encryption.xml").iterfind(".//{*}CipherReference")
        if any(unquote(item.get("URI", "")) in chapters for item in locked):
            raise BadInput("an EPUB encrypted with DRM")
    texts = (markup.html(archive.read(chapter))[1] for chapter in chapters)
    return package.findtext(".//{*}title", ""), "\n\n".join(filter(None, texts))
