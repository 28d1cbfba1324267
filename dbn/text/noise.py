"""Taking out of a text what is not words: markup, terminal codes and base64.

Patterns are slow, so a compiled scan says which texts need which. No pattern backtracks or reads past the next
place where it could start, which keeps them all linear.
"""

import html
import io
import re
from collections.abc import Callable
from itertools import islice

import numpy as np

from dbn.kernels.compiled import Array, kernel, leading_zeros, trailing_zeros
from dbn.kernels.simd import at_least, load
from dbn.text.characters import DIGITS, LETTERS, within

_BASE64, _MARKUP, _ESCAPES = 1, 2, 4
_BLOCK = 64
_SHORTEST_BASE64 = 60
_LESS, _AND, _SLASH, _BANG, _QUERY, _SHARP, _ESCAPE, _BRACKET, _M, _PLUS, _DASH, _UNDERSCORE = b"<&/!?#\x1b[m+-_"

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
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])|AAA")


def cleaned(text: str, kinds: int) -> str:
    """`kinds` is from `noise_in`. It saves time alone: a step that it leaves out would change nothing."""
    if kinds & _BASE64:
        text = _replace(_ENCODED, text, lambda run: " " if run["uri"] or _looks_random(run[0][:2000]) else run[0])
    if kinds & _ESCAPES:
        text = _replace(_TERMINAL_CODE, text, lambda code: "" if code[0][-1] in "mK" else " ")
        if _WRITTEN_RESET.search(text):
            text = _replace(_WRITTEN_COLOUR, text, lambda code: " ")
    if kinds & (_MARKUP | _ESCAPES):
        closed = {tag[1] for tag in islice(_CLOSING_TAG.finditer(text), _MOST_CLOSING_TAGS)}
        text = _replace(_TAG_OR_ENTITY, text, lambda found: _without_markup(found, closed))
    return text


def _replace(pattern: re.Pattern[str], text: str, replacement: Callable[[re.Match[str]], str]) -> str:
    """`pattern.sub` would hold every piece at once, at many times the text's size."""
    out, done = io.StringIO(), 0
    for found in pattern.finditer(text):
        out.write(text[done : found.start()] + replacement(found))
        done = found.end()
    return out.getvalue() + text[done:] if done else text


def _looks_random(run: str) -> bool:
    """Base64 changes between capitals, small letters and digits at 4 places in 10, and a name or a path at 1."""
    return run != run.lower() and run != run.upper() and 4 * len(_CHANGE_OF_KIND.findall(run)) >= len(run)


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


@kernel
def noise_in(text: Array, offsets: Array) -> Array:
    """For each text of these bytes, the kinds of noise that it may have. Zero is sure.

    What is found in a block counts for every text that reaches into it or the block before.
    """
    size = len(text)
    signs, kinds = np.zeros(size + _BLOCK, np.uint8), np.zeros(len(offsets) - 1, np.uint8)
    for i in range(size - 2):
        own, after, second = text[i], text[i + 1], text[i + 2]
        opens = within(after | 32, LETTERS) | (after == _SLASH) | (after == _BANG) | (after == _QUERY)
        markup = ((own == _LESS) & opens) | ((own == _AND) & (within(after | 32, LETTERS) | (after == _SHARP)))
        reset = (own == _BRACKET) & within(after, DIGITS) & ((second == _M) | (second == 48) | (second == 57))
        alphabet = within(own | 32, LETTERS) | within(own, DIGITS) | (own == _SLASH) | (own == _PLUS)
        base64 = alphabet | (own == _DASH) | (own == _UNDERSCORE)
        signs[i] = np.uint8(_BASE64 * base64 | _MARKUP * markup | _ESCAPES * (reset | (own == _ESCAPE)))
    for i in range(max(size - 2, 0), size):
        signs[i] = _ESCAPES if text[i] == _ESCAPE else _BASE64
    row = run = 0
    for block in range(0, size, _BLOCK):
        lanes = load(signs, block, _BLOCK)
        gaps = ~at_least(lanes, 1)
        found = _BASE64 * (run + trailing_zeros(gaps) >= _SHORTEST_BASE64 or _has_long_run(~gaps))
        found |= _MARKUP * (at_least(lanes, _MARKUP) != 0) | _ESCAPES * (at_least(lanes, _ESCAPES) != 0)
        run = leading_zeros(gaps)
        if found:
            while offsets[row + 1] <= block - _BLOCK:
                row += 1
            for near in range(row, len(kinds)):
                if offsets[near] >= block + _BLOCK:
                    break
                kinds[near] |= found
    return kinds


@kernel
def _has_long_run(bits: np.uint64) -> bool:
    for shift in (1, 2, 4, 8, 16, _SHORTEST_BASE64 - 32):
        bits &= bits >> np.uint64(shift)
    return bool(bits)
