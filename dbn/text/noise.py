"""Taking out of a text what is not words: markup, terminal codes and base64.

No pattern backtracks or reads past the next place where it could start, which keeps them all linear.
"""

import html
import io
import re
from collections.abc import Callable
from itertools import islice

from dbn.text.hashing import code_points
from dbn.text.scan import BASE64, ESCAPES, LONGEST_JUDGED, MARKUP, looks_random

_TAG_OR_ENTITY = re.compile(
    r"""<(?: !--(?:[^<-]++|<(?!!--)|-(?!->))*+-->
           | (?P<hidden>style|script)\b[^<>]*+>(?:[^<]++|<(?!/?(?P=hidden)))*+</(?P=hidden)>
           | (?:!doctype|\?xml)[^<>]*+>
           | (?P<closing>/)?(?P<name>[a-z][\w:.-]*+)
             (?P<attributes>(?:\s++[\w:.@-]++(?:\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>]++))?+)*+)\s*+(?P<empty>/)?> )
      | &(?:\#\d{1,7}|\#x[\da-f]{1,6}|[a-z]\w{1,31});""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_CLOSING_TAG = re.compile(r"</([a-zA-Z][\w:.-]*+)>")
_MOST_CLOSING_TAGS = 50_000
_QUOTED_VALUE = re.compile(r"""=\s*+["']""")
_WORDED_VALUE = re.compile(r"""\s(?:alt|title|name|value|key|label)=("[^"]*+"|'[^']*+')""")
_NEVER_CLOSED = frozenset(("br", "hr", "p", "li", "tr", "td", "img", "wbr"))
_INLINE = frozenset(("b", "i", "u", "em", "strong", "span", "font", "mark", "sub", "wbr"))

_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+|[ -/]*+[0-~])")
# In a pasted log the escape character is often written out, or lost.
_WRITTEN_COLOUR = re.compile(r"(?:\\(?:0?33|x1[bB]|u001[bB]|e)|#033|\^\[|ESC)?\[\d[\d;]{0,20}+m")
_WRITTEN_RESET = re.compile(r"\[(?:00?|39)m")

_ENCODED = re.compile(
    r"""(?P<uri>data:[\w/+.;=-]{0,80}+,)? (?<![\w+/-])[\w+/-]{60,}+ (?:\r?\n[ \t>]*+[\w+/-]{60,}+)*+
        (?:\r?\n[ \t>]*+(?:[\w+/]++(?==++\r?$)|(?=[\w+/]+?[A-Z\d])(?:[\w+/]{4})++(?=\r?$)))?""",
    re.ASCII | re.MULTILINE | re.VERBOSE,
)


def cleaned(text: str, kinds: int) -> str:
    """`kinds` is from `noise_in`."""
    if kinds & BASE64:
        text = _replace(_ENCODED, text, lambda run: " " if _is_encoded(run) else run[0])
    if kinds & ESCAPES:
        text = _replace(_TERMINAL_CODE, text, lambda code: "" if code[0][-1] in "mK" else " ")
        if _WRITTEN_RESET.search(text):
            text = _replace(_WRITTEN_COLOUR, text, lambda code: " ")
    if kinds & MARKUP:
        closed = {tag[1] for tag in islice(_CLOSING_TAG.finditer(text), _MOST_CLOSING_TAGS)}
        text = _replace(_TAG_OR_ENTITY, text, lambda found: _without_markup(found, closed))
    return text


def _replace(pattern: re.Pattern[str], text: str, replacement: Callable[[re.Match[str]], str]) -> str:
    """`pattern.sub` would hold every piece at once, at many times the text's size."""
    out, done = io.BytesIO(), 0
    for found in pattern.finditer(text):
        out.write((text[done : found.start()] + replacement(found)).encode(errors="surrogatepass"))
        done = found.end()
    return out.getvalue().decode(errors="surrogatepass") + text[done:] if done else text


def _is_encoded(run: re.Match[str]) -> bool:
    return bool(run["uri"]) or looks_random(code_points(run[0][:LONGEST_JUDGED]))


def _without_markup(found: re.Match[str], closed: set[str]) -> str:
    """`vector<Widget>`, `<file>` and `a<b and c>d` stay: a tag is closed somewhere, or has a quoted value."""
    name, attributes = found["name"], found["attributes"]
    if not name:
        return html.unescape(found[0]) if found[0][0] == "&" else " "
    known = (name in closed or name.lower() in _NEVER_CLOSED) and (not attributes or "=" in attributes)
    if not (known or found["closing"] or found["empty"] or _QUOTED_VALUE.search(attributes)):
        return found[0]
    if attributes and (words := _WORDED_VALUE.findall(attributes)):
        return f" {html.unescape(' '.join(words))} "
    beside_a_tag = found.string.startswith("<", found.end()) or found.string.endswith(">", 0, found.start())
    return "" if name.lower() in _INLINE and not beside_a_tag else " "
