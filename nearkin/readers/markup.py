"""The title and the words of HTML, Markdown and plain text."""

import re

from nearkin.readers.source import NOT_UTF8, refuse_utf16
from nearkin.schema.errors import BadInput

MAX_MARKUP_BYTES = 64 << 20
MAX_TAGS = 4_000_000  # a parsed tag costs far more memory than its bytes
MAX_DEPTH = 5000  # parsing takes time in the square of the depth

# A tag that opens or closes an element. Left out are those that hold nothing, or that need not be closed.
_NESTING_TAG = re.compile(
    rb"<(/?)(?!(?:a|area|br|col|dd|dt|hr|img|input|li|link|meta|option|p|rp|rt|source|t[dhr]|wbr)\b)"
    rb"[a-z][^<>]*+(?<!/)>",
    re.IGNORECASE,
)
_UNSEEN = "script, style, noscript, template, svg, iframe, rt, rp, [hidden]"
# What every page of a site repeats would make them all look related.
_FURNITURE = "nav, footer, body > header, body > aside, [role=navigation], [role=banner], [role=contentinfo]"
_BLOCKS = (
    "address, article, aside, blockquote, br, button, caption, dd, details, div, dt, figcaption, figure, footer, "
    "h1, h2, h3, h4, h5, h6, header, hr, label, legend, li, main, option, p, pre, section, summary, td, th"
)
# XHTML may close these in their opening tag, which an HTML parser would take to hold the rest of the page.
_SELF_CLOSED = re.compile(rb"<(?:title|script|style|textarea|iframe)\b[^<>]*/>")
_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n((?:#.*\n)*[\w-]+ *[:=](?s:.*?))\n\1[ \t]*$", re.MULTILINE)
_FRONT_TITLE = re.compile(r"^title *[:=](.*)", re.MULTILINE | re.IGNORECASE)


def plain(data: bytes) -> tuple[str, str]:
    refuse_utf16(data)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(NOT_UTF8) from None
    if "\0" in text:
        raise BadInput("holds NUL bytes, so it is not UTF-8 text")
    return "", text.replace("\r\n", "\n").replace("\r", "\n").strip()


def markdown(data: bytes) -> tuple[str, str]:
    from markdown_it import MarkdownIt

    _, source = plain(data)
    title = ""
    if front := _FRONT_MATTER.match(source):
        source = source[front.end() :]
        title = found[1].strip(" \t\"'") if (found := _FRONT_TITLE.search(front[2])) else ""
    heading, text = html(b'<meta charset="utf-8">' + MarkdownIt().enable("table").render(source).encode())
    return title or heading, text


def html(data: bytes) -> tuple[str, str]:
    from selectolax.lexbor import LexborHTMLParser

    check_tags(data.count(b"<"))
    _check_depth(data)
    page = LexborHTMLParser(_SELF_CLOSED.sub(b"", data), encoding=True)
    try:
        page.raw_html.decode()
    except UnicodeDecodeError:
        raise BadInput(f"{NOT_UTF8}, or declare its charset") from None
    for node in reversed(page.css(f"{_UNSEEN}, {_FURNITURE}")):
        node.decompose(recursive=False)
    title = next((text for tag in ("title", "h1") for node in page.css(tag) if (text := node.text().strip())), "")
    main = page.css_first("main, [role=main]")
    content = main if main and main.text().strip() else page.body
    if content is None:
        return title, ""
    for node in content.css(_BLOCKS):
        node.insert_before("\n")
        node.insert_after("\n")
    return title, "\n".join(" ".join(words) for line in content.text().splitlines() if (words := line.split()))


def check_tags(count: int) -> None:
    if count > MAX_TAGS:
        raise BadInput(f"over the limit of {MAX_TAGS:,} tags")


def _check_depth(data: bytes) -> None:
    depth = 0
    for closes in _NESTING_TAG.findall(data):
        depth = max(depth - 1, 0) if closes else depth + 1
        if depth > MAX_DEPTH:
            raise BadInput(f"its elements are nested more than {MAX_DEPTH:,} deep")
