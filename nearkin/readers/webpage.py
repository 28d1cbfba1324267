"""The title and the words of HTML."""

import codecs
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from nearkin.readers.source import NOT_UTF8, Content, joined
from nearkin.schema.errors import BadInput

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

MAX_TAGS = 4_000_000
MAX_DEPTH = 5000  # parsing takes time in the square of the depth
PIECE_TAGS = 100_000  # a tree takes some 500 bytes a tag, so a longer page is parsed in pieces
_LONGEST_TIDIED = 1 << 20  # splitting a text into words takes up to 30 times its size
_SHORT_ARTICLE = 300

_CHARSET = re.compile(
    rb"""<!--.*?(?:-->|\Z)|(?:<meta\b[^<>]*?charset|<\?xml\b[^<>]*?encoding)\s*=[\s"']*+([\w:.-]+)""", re.I | re.S
)
_TAG = rb"(?:<!--.*?(?:-->|\Z)|<script\b.*?(?:</script|\Z)|<style\b.*?(?:</style|\Z)|<)[^<]*+"
_PIECE = rb"(?is)[^<]*+(?:%s){0,%%d}+(?:(?!<(?:p|div|li|tr|br|h[1-6])\b)%s){0,1000}+" % (_TAG, _TAG)
_CELL = re.compile(rb"<t[dh]\b", re.I)
# A tag that opens or closes an element. Left out are those that hold nothing, or that need not be closed.
_NESTING_TAG = re.compile(
    rb"<(/?)(?!(?:a|area|br|col|dd|dt|hr|img|input|li|link|meta|option|p|rp|rt|source|t[dhr]|wbr)\b)"
    rb"[a-z][^<>]*+(?<!/)>",
    re.I,
)
# XHTML may close these in their opening tag, which an HTML parser would take to hold the rest of the page.
_SELF_CLOSED = re.compile(rb"<(?:title|script|style|textarea|iframe)\b[^<>]*/>")
_UNSEEN = "script, style, noscript, template, svg, iframe, rt, rp, [hidden]"
# What every page of a site repeats would make them all look related.
_FURNITURE = "nav, footer, body > header, body > aside, [role=navigation], [role=banner], [role=contentinfo]"
_BLOCKS = (
    "address, article, aside, blockquote, br, button, caption, dd, details, div, dt, figcaption, figure, footer, "
    "h1, h2, h3, h4, h5, h6, header, hr, label, legend, li, main, option, p, pre, section, summary, td, th"
)
_MARKS = "sup, a[href*='#'], [class*=note i], [class*=sup i], [style*=super], [role=doc-noteref]"
_LONE_CHARACTER = re.compile(r">\s*+[^\W\0-\x7f](?=\s*+<)")
_NUMBER = re.compile(r"\W*\d{1,4}\W*")
ORDINAL_ENDINGS = {"st", "nd", "rd", "th", "e", "er", "re", "ère", "ème"}


def article(data: bytes) -> Content:
    """A page in UTF-8, without the menus, sidebars and comments around it."""
    if data.count(b"<") > PIECE_TAGS:
        return everything(data)
    from resiliparse.extract.html2text import extract_plain_text

    page = _parsed(data)
    title = _title(page)
    page.unwrap_tags(["figure", "figcaption"])  # the extractor drops their words
    main = page.css_first("main, [role=main]")
    content = main if (text := _text(main)) else page.body
    text = joined([text or _text(content)], "")
    cleaned = (content and content.html) or ""
    # It also takes a lone letter of an Asian script for an icon, so each gets a companion for the while.
    cleaned = _LONE_CHARACTER.sub("\\g<0>\u2060", cleaned)
    found = extract_plain_text(cleaned, main_content=True, comments=False, alt_texts=False, list_bullets=False)
    found = _tidied(found.replace("\u2060", ""))
    # The extractor finds little in a list of links, or where a class such as `sidebar` wraps the whole page.
    return Content(title, found if len(found) >= min(_SHORT_ARTICLE, len(text) // 2 + 1) else text)


def everything(data: bytes) -> Content:
    """All that a reader would see of UTF-8 markup."""
    check_tags(data.count(b"<"))
    title = ""

    def texts() -> Iterator[str]:
        nonlocal title
        for piece in _pieces(data):
            page = _parsed(piece)
            title = title or _title(page)
            yield _text(page.body)

    text = joined(texts(), "\n")
    return Content(title, text)


def check_tags(count: int) -> None:
    if count > MAX_TAGS:
        raise BadInput(f"over the limit of {MAX_TAGS:,} tags")


def in_utf8(data: bytes) -> bytes:
    """By the byte-order mark or the declared charset, under the names that browsers know."""
    from resiliparse.parse.encoding import map_encoding_to_html5

    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16").encode()
    label = b"" if data.startswith(codecs.BOM_UTF8) else next(filter(None, _CHARSET.findall(data, 0, 1 << 14)), b"")
    charset = map_encoding_to_html5(label.decode()) or "utf-8"
    if charset.lower().startswith("utf"):
        return data.removeprefix(codecs.BOM_UTF8)
    return data.decode(charset, "replace").encode()


def _pieces(data: bytes) -> Iterator[bytes]:
    """Cut before a block, and never inside a comment, a script or a style."""
    if data.count(b"<") <= PIECE_TAGS:
        yield data
        return
    for piece in re.finditer(_PIECE % PIECE_TAGS, data):
        yield _CELL.sub(b"<br", piece[0])  # outside its table, a cell's tag would be dropped and its words joined


def _parsed(data: bytes) -> "LexborHTMLParser":
    """Without what is not seen, and with white space wherever words look apart."""
    from selectolax.lexbor import LexborHTMLParser, SelectolaxError

    _check_depth(data)
    try:
        data.decode()
    except UnicodeDecodeError:
        raise BadInput(f"declares no other charset, and is {NOT_UTF8}") from None
    try:
        page = LexborHTMLParser(_SELF_CLOSED.sub(b"", data))
    except SelectolaxError:
        raise MemoryError from None  # any bytes at all are HTML
    for node in reversed(page.css(f"{_UNSEEN}, {_FURNITURE}")):
        node.decompose(recursive=False)
    for node in page.css(_BLOCKS):
        node.insert_before("\n")
        node.insert_after("\n")
    for node in page.css(_MARKS):
        mark = node.text(deep=False)
        if mark not in ORDINAL_ENDINGS if node.tag == "sup" else _NUMBER.fullmatch(mark):
            node.insert_before(" ")
            node.insert_after(" ")
    return page


def _title(page: "LexborHTMLParser") -> str:
    return next((text for tag in ("title", "h1") for node in page.css(tag) if (text := node.text().strip())), "")


def _text(node: "LexborNode | None") -> str:
    return _tidied(node.text()) if node else ""


def _tidied(text: str) -> str:
    if len(text) > _LONGEST_TIDIED:
        return text.strip()
    return "\n".join(" ".join(words) for line in text.splitlines() if (words := line.split()))


def _check_depth(data: bytes) -> None:
    if data.count(b"<") <= MAX_DEPTH:
        return
    depth = 0
    for closes in _NESTING_TAG.findall(data):
        depth = max(depth - 1, 0) if closes else depth + 1
        if depth > MAX_DEPTH:
            raise BadInput(f"its elements are nested more than {MAX_DEPTH:,} deep")
