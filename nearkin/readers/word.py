"""The body of a DOCX file, Transitional or Strict, read as a stream: its tree would take 20 times its size."""

import io
from xml.parsers import expat

from nearkin.readers import titles, webpage
from nearkin.readers.archive import Archive, resolved
from nearkin.readers.source import Content, joined, refuse_ole
from nearkin.schema.errors import BadInput

_NAMESPACES = (
    "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "http://purl.oclc.org/ooxml/wordprocessingml/main",
)
_BREAKS = {"p": "\n", "br": "\n", "cr": "\n", "tab": " ", "ptab": " ", "noBreakHyphen": "-", "footnoteReference": " "}
_REPEATED = ("Fallback", "moveFrom", "tabs", "rt", "pPrChange", "rPrChange")  # copies, or no text of the body
_NAMES = {
    f"{namespace} {name}": name
    for namespace in _NAMESPACES
    for name in (*_BREAKS, *_REPEATED, "document", "r", "t", "pStyle", "rStyle", "vertAlign")
} | {"http://schemas.openxmlformats.org/markup-compatibility/2006 Fallback": "Fallback"}


def extract(file: io.BufferedReader) -> Content:
    refuse_ole(file, "DOCX")
    archive = Archive(file)
    parts = _links(archive, "")
    path = parts.get("officeDocument", "word/document.xml")
    styles = _links(archive, path).get("styles")
    body = _Body(_heading_styles(archive, styles) if styles else set())
    text = joined(map(body.feed, archive.chunks(path)), "") + body.feed(b"")
    if not body.is_word:
        raise ValueError(f"{path} is no Word document")
    stated = archive.xml(core).findtext("{*}title", "") if (core := parts.get("core-properties")) else ""
    return Content(titles.meant(stated) or body.heading, text.strip())


def _links(archive: Archive, origin: str) -> dict[str, str]:
    """The parts that a part links to, by the last word of their type. A link may dangle."""
    folder, slash, name = origin.rpartition("/")
    path = f"{folder}{slash}_rels/{name}.rels"
    links = archive.xml(path) if path in archive else ()
    targets = ((link.get("Type", "").rpartition("/")[2], resolved(link.get("Target", ""), origin)) for link in links)
    return {kind: target for kind, target in targets if target in archive}


def _heading_styles(archive: Archive, path: str) -> set[str]:
    """A style's id is in the author's language, and its name in English."""
    return {
        identifier
        for style in archive.xml(path).iterfind("{*}style")
        if any(
            text.lower() in ("title", "heading 1")
            for name in style.iterfind("{*}name")
            for text in name.attrib.values()
        )
        for key, identifier in style.items()
        if key.endswith("}styleId")
    }


class _Body:
    """Takes every run, so it reaches tables, text boxes and tracked insertions."""

    def __init__(self, heading_styles: set[str]) -> None:
        self.heading, self.is_word = "", False
        self._heading_styles = heading_styles
        self._parts: list[str] = []
        self._depth = self._skipped_at = 0
        self._in_text = self._in_heading = self._raised = False
        self._parser = expat.ParserCreate(namespace_separator=" ")
        self._parser.buffer_text = self._parser.ordered_attributes = True
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.CharacterDataHandler = self._text

    def feed(self, chunk: bytes) -> str:
        """The text that the chunk completes. An empty one is the last."""
        self._parser.Parse(chunk, not chunk)
        text, self._parts = "".join(self._parts), []
        return text

    def _start(self, tag: str, attributes: list[str]) -> None:
        self._depth += 1
        if self._depth > webpage.MAX_DEPTH:
            raise BadInput(f"its elements are nested more than {webpage.MAX_DEPTH:,} deep")
        if self._skipped_at or not (name := _NAMES.get(tag)):
            return
        if name == "t":
            self._in_text = True
        elif name == "r":
            self._raised = False
        elif name in _BREAKS:
            self._add(_BREAKS[name])
        elif name in _REPEATED:
            self._skipped_at = self._depth
        elif name == "pStyle":
            self._in_heading = not self.heading.strip() and not self._heading_styles.isdisjoint(attributes)
        elif name == "document":
            self.is_word = True
        elif "superscript" in attributes or "FootnoteReference" in attributes:
            self._raised = True

    def _end(self, tag: str) -> None:
        self._in_text = False
        if self._skipped_at == self._depth:
            self._skipped_at = 0
        self._depth -= 1
        if self._in_heading and _NAMES.get(tag) == "p":
            self._in_heading = False

    def _text(self, text: str) -> None:
        if self._in_text:
            self._add(f" {text} " if self._raised and text not in webpage.ORDINAL_ENDINGS else text)

    def _add(self, text: str) -> None:
        self._parts.append(text)
        if self._in_heading and len(self.heading) < 1000:
            self.heading += text
