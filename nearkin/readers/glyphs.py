"""A PDF page's text, mended by where its glyphs stand: accents, footnote marks and right-to-left words."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from pypdfium2 import raw  # type: ignore[import-untyped, unused-ignore]

_ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{''.join(_ACCENTS)}]")
_DIGIT_AFTER_WORD = re.compile(r"[0-9](?<=[^\W\d_]{2}.)")
_RIGHT_TO_LEFT = re.compile(
    "[\u05b0-\u05f4\u0610-\u061a\u0620-\u065f\u066e-\u06d3\u06d5-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]{2,}"
)
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def text_of(page: Any) -> str:
    """`page` is a text page. PDFium is asked for positions only where the text looks as if it needs mending."""
    text: str = page.get_text_range()
    if not (_ACCENT.search(text) or _DIGIT_AFTER_WORD.search(text) or _RIGHT_TO_LEFT.search(text)):
        return text
    # PDFium counts in UTF-16, so a character past it must take two places.
    text = _ASTRAL.sub(lambda found: found[0] + "\0", text)
    glyphs = _Glyphs(page, text)
    characters = list(text)
    for mend in (glyphs.accents, glyphs.marks, glyphs.reversed_words):
        for at, replacement in mend():
            characters[at] = replacement
    return "".join(characters).replace("\0", "")


class _Glyphs:
    """Each mending gives places in the text, with what should stand there."""

    def __init__(self, page: Any, text: str) -> None:
        self._page, self._text = page, text

    def accents(self) -> Iterator[tuple[int, str]]:
        """TeX sets an accent as a glyph over or under its letter. One beside a letter is a quote or code."""
        text = self._text
        for found in _ACCENT.finditer(text):
            at = found.start()
            left, _, right, _ = self._box(at)
            for letter in (at + 1, at - 1, at + 2, at - 2):
                if 0 <= letter < len(text) and text[letter].isalpha() and text[letter] not in _ACCENTS:
                    start, _, end, _ = self._box(letter)
                    if start < (left + right) / 2 < end and self._upright(at):
                        base = text[letter].replace("ı", "i").replace("ȷ", "j")
                        yield letter, unicodedata.normalize("NFC", base + _ACCENTS[found[0]])
                        yield at, ""
                        break

    def marks(self) -> Iterator[tuple[int, str]]:
        """A digit that stands above the line after a word is a footnote's mark."""
        for found in _DIGIT_AFTER_WORD.finditer(self._text):
            at = found.start()
            _, bottom, _, top = self._box(at - 1)
            if (
                self._box(at)[1] > bottom + (top - bottom) / 3
                and self._baseline(at) > self._baseline(at - 1)
                and self._upright(at)
            ):
                yield at, f" {found[0]}"

    def reversed_words(self) -> Iterator[tuple[int, str]]:
        """PDFium gives some right-to-left words in the order of drawing. The letters of a ligature share one box."""
        for found in _RIGHT_TO_LEFT.finditer(self._text):
            first, last = found.start(), found.end() - 1
            if self._box(first)[0] < self._box(last)[0] and self._upright(first):
                drawn = groupby(range(first, last + 1), self._box)
                units = ["".join(self._text[at] for at in places) for _, places in drawn]
                yield from enumerate("".join(reversed(units)), first)

    def _index(self, at: int) -> int:
        return raw.FPDFText_GetCharIndexFromTextIndex(self._page, at)

    def _box(self, at: int) -> tuple[float, float, float, float]:
        """Left, bottom, right and top."""
        return self._page.get_charbox(index) if (index := self._index(at)) >= 0 else (0, 0, 0, 0)

    def _baseline(self, at: int) -> float:
        raw.FPDFText_GetCharOrigin(self._page, self._index(at), ctypes.c_double(), y := ctypes.c_double())
        return y.value

    def _upright(self, at: int) -> bool:
        return math.cos(raw.FPDFText_GetCharAngle(self._page, self._index(at))) > 0.9
