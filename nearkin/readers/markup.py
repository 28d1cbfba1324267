"""Plain text, Markdown and HTML as their authors keep them: with front matter, template tags and imports."""

import codecs
import re
from collections.abc import Iterator

from nearkin.readers import front_matter, webpage
from nearkin.readers.source import NOT_UTF8, Content, joined
from nearkin.readers.streams import refuse_utf16
from nearkin.schema.errors import BadInput

PIECE_BYTES = 1 << 17  # Markdown's tree and then HTML's take up to 300 bytes for a byte

# Code is matched so that it can be kept: a page about templates shows their tags there.
_CODE = (
    rb"^[ \t]*+(?P<fence>`{3,}+|~{3,}+)[^`\n]*+\n(?s:.*?)(?:^[ \t]*+(?P=fence)|\Z)"
    rb"|(?<!`)(?P<ticks>`{1,2}+)[^`\n]++(?P=ticks)"
)
_TEMPLATE = (
    rb"\{%-?\s*+comment\s*+-?%\}(?s:.*?)(?:endcomment\s*+-?%\}|\Z)"
    rb"|\{\{(?:[^{}]|\{[^{}]*+\})*+\}\}|\{%(?:[^{}%]|%(?!\})|\{[^{}%]*+\}|\{\{[^{}%]*+\}\})*+%\}|\{#[^{}#]*+#\}"
)
_IMPORT = rb"""^import\s++(?:(?:[\w$*, ]|\{[^{}]*+\})+?\sfrom\s++)?["'][^"'\n]++["'];?[ \t]*$"""
_BRACES = rb"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}"
_EXPORT = rb"^export\s++(?:const|default|function|let|var|\{|\*).*+(?:\n.++)*+"
_COMPONENT = rb"</?[A-Z](?:[^<>{}]|%s)*+>" % _BRACES
_NOT_MARKDOWN = rb"(?m)(?P<code>%s)|%s|%s" % (_CODE, _TEMPLATE, _IMPORT)
_NOT_MDX = b"|".join((_NOT_MARKDOWN, _EXPORT, _COMPONENT, _BRACES))
_FENCE = re.compile(rb"^(?:```|~~~)", re.MULTILINE)


def plain(data: bytes) -> Content:
    return Content("", _checked(data).decode().strip())


def html(data: bytes) -> Content:
    front, body = front_matter.split(webpage.in_utf8(data))
    # Only a site's source has front matter. In any other page, braces are what the reader saw.
    return front_matter.apply(front, webpage.article(body if front is None else re.sub(_TEMPLATE, b" ", body)))


def markdown(data: bytes, unwanted: bytes = _NOT_MARKDOWN) -> Content:
    import pyromark

    options = pyromark.Options
    render = pyromark.Markdown(options=options.ENABLE_TABLES | options.ENABLE_FOOTNOTES).html
    front, body = front_matter.split(_checked(data))
    heading = ""

    def texts() -> Iterator[str]:
        nonlocal heading
        for piece in _pieces(body):
            if b"{" in piece or b"import" in piece or unwanted is _NOT_MDX:
                piece = re.sub(unwanted, lambda found: found["code"] or b"", piece)
            content = webpage.everything(render(piece.decode()).encode())
            heading = heading or content.title
            yield content.text

    text = joined(texts(), "\n")
    return front_matter.apply(front, Content(heading, text))


def mdx(data: bytes) -> Content:
    return markdown(data, _NOT_MDX)


def _checked(data: bytes) -> bytes:
    refuse_utf16(data)
    try:
        data.decode()
    except UnicodeDecodeError:
        raise BadInput(NOT_UTF8) from None
    if b"\0" in data:
        raise BadInput(f"holds NUL bytes, so it is {NOT_UTF8}")
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _pieces(data: bytes) -> Iterator[bytes]:
    """Cut between paragraphs where there are any. A fence that is cut is opened again."""
    start, fence = 0, b""
    while start < len(data):
        least, most = start + PIECE_BYTES, start + 2 * PIECE_BYTES
        cuts = (data.find(gap, least, most) for gap in (b"\n\n", b"\n", b" "))
        end = next((cut for cut in cuts if cut >= 0), most)
        while end < len(data) and data[end] & 0xC0 == 0x80:  # inside a character
            end += 1
        piece, start = fence + data[start:end], end
        fences = _FENCE.findall(piece) if start < len(data) else []
        fence = fences[-1] + b"\n" if len(fences) % 2 else b""
        yield piece
