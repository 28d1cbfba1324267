"""What the analyzer makes of each character: its kind, and the one or two characters it folds to."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dbn.kernels.compiled import Array, kernel
from dbn.text.bags import code_points, offsets_of

SEPARATOR, IGNORED, HYPHEN, DECIMAL_POINT, LETTER, DIGIT, MARK, UNSPACED = range(8)
CODE_POINT_BITS = 21
KIND_SHIFT = 2 * CODE_POINT_BITS

# Kind, second and first folded character of each code point. Filled on demand: all of Unicode would take a second.
TABLE = np.zeros(0x110000, np.int64)

# NFKC leaves a settled character as it is, and joins it to nothing before it.
_UNSEEN, _SETTLED, _CHANGING, _JOINING = range(4)
_STATES = np.zeros(len(TABLE), np.uint8)
_SHORTEST_GAP = 24  # normalising fewer characters costs less than leaving them out
_MOST_JOINED = 32  # sorting a run of marks takes quadratic time, so a longer run is normalised in parts
_JOINING_JAMO = range(0x1160, 0x1200)

_UNSPACED_SCRIPTS = (
    *("CJK ", "IDEOGRAPHIC ", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "YI "),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TAI ", "NEW TAI ", "JAVANESE", "BALINESE"),
)
# Writers of these scripts use or omit the marks at will. Elsewhere a mark is part of the spelling.
_OPTIONAL_MARKS = ("COMBINING", "ARABIC", "HEBREW", "SYRIAC", "VARIATION", "MONGOLIAN FREE")
_ACCENTED_SCRIPTS = ("LATIN", "GREEK", "ARABIC")
_WITHOUT_DECOMPOSITION = str.maketrans(
    {"ı": "i", "ø": "o", "ł": "l", "đ": "d", "ħ": "h", "æ": "ae", "œ": "oe", "ё": "е", "ی": "ي", "ک": "ك"}
)
_PUNCTUATION = {
    **dict.fromkeys("-\u2010\u2011", HYPHEN),
    **dict.fromkeys(".,", DECIMAL_POINT),
    "\u200b": SEPARATOR,  # the zero-width space, unlike other format characters, ends a word
    "\u0640": IGNORED,  # the Arabic tatweel only stretches a word
}


def normalized(texts: Sequence[str]) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """The texts in NFKC, as code points that `TABLE` knows, and where each starts.

    One odd character would send a whole text down the slow path of `unicodedata`, so it gets only those stretches.
    """
    joined, offsets = "".join(texts), offsets_of(texts)
    points = code_points(joined)
    complete, spans = _unsettled(points, offsets, _STATES)
    if not complete:
        _learn(points)
        return normalized(texts)
    if not len(spans):
        return points, offsets
    pieces: list[str] = []
    done = 0
    for start, end in spans.tolist():
        pieces += joined[done:start], unicodedata.normalize("NFKC", joined[start:end])
        done = end
    changed = pieces[1::2]
    _learn(code_points("".join(changed)))
    growth = offsets_of(changed) - np.append(0, np.cumsum(spans[:, 1] - spans[:, 0]))
    return code_points("".join([*pieces, joined[done:]])), offsets + growth[spans[:, 0].searchsorted(offsets)]


@kernel
def _unsettled(points: Array, offsets: Array, states: Array) -> tuple[bool, Array]:
    """Whether every character is known, and the start and end of each stretch that NFKC may change.

    A text's stretches start over `_SHORTEST_GAP` or `_MOST_JOINED` - 1 apart, which bounds their number.
    """
    spans, count = np.empty((len(points) // _SHORTEST_GAP + len(offsets), 2), np.int64), 0
    for text in range(len(offsets) - 1):
        first, joined, last_joined = count, 0, -1
        for at in range(offsets[text], offsets[text + 1]):
            state = states[points[np.uint64(at)]]
            if state == _SETTLED:
                continue
            if state == _UNSEEN:
                return False, spans[:0]
            if state == _JOINING:
                joined, last_joined = 1 + joined * (last_joined == at - 1), at
            if joined > _MOST_JOINED:
                spans[count, 0], joined = at, 1
                count += 1
            elif count == first or at - spans[count - 1, 1] > _SHORTEST_GAP:
                spans[count, 0] = max(at - 1, offsets[text])
                count += 1
            spans[count - 1, 1] = at + 1
    return True, spans[:count]


def _learn(points: NDArray[np.uint32]) -> None:
    for point in np.unique(points[_STATES[points] == _UNSEEN]).tolist():
        character = chr(point)
        kind, folded = _classify(character)
        first, second = (ord(each) for each in folded.ljust(2, "\0")[:2])
        TABLE[point] = kind << KIND_SHIFT | second << CODE_POINT_BITS | first
        leading = unicodedata.normalize("NFKD", character)[0]
        if unicodedata.category(leading)[0] == "M" or ord(leading) in _JOINING_JAMO or point > 0xFFFF:
            _STATES[point] = _JOINING
        else:
            _STATES[point] = _SETTLED if unicodedata.is_normalized("NFKC", character) else _CHANGING


def _classify(character: str) -> tuple[int, str]:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character in _PUNCTUATION:
        return _PUNCTUATION[character], character
    if category == "Cf":
        return IGNORED, ""
    if category == "Nd":
        return DIGIT, str(unicodedata.decimal(character))
    if category[0] == "M":
        return (IGNORED, "") if name.startswith(_OPTIONAL_MARKS) else (MARK, character)
    if category[0] != "L" and category != "Nl":
        return SEPARATOR, ""
    if name.startswith(_UNSPACED_SCRIPTS):
        return UNSPACED, character
    folded = character.casefold()
    if name.startswith(_ACCENTED_SCRIPTS):
        folded = "".join(c for c in unicodedata.normalize("NFD", folded) if not unicodedata.combining(c))
    return LETTER, folded.translate(_WITHOUT_DECOMPOSITION)


_learn(np.arange(128, dtype=np.uint32))
