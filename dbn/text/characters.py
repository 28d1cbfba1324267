"""What the analyzer makes of each character: its kind, and how a term spells it."""

import unicodedata

import numpy as np

from dbn.kernels.compiled import inlined
from dbn.text.hashing import FOLDS, OPTIONAL_MARKS

# The rules test for ranges of these, so the order matters.
(
    LOWER,  # or a letter without case
    UPPER,
    DIGIT,
    MARK,  # part of its letter
    ACCENT,  # a mark that writers may leave out
    IGNORED,
    SOFT_HYPHEN,
    HYPHEN,  # or an underscore
    RAISED,  # stands before a superscript
    AMPERSAND,
    APOSTROPHE,
    POINT,
    SIGN,
    SEPARATOR,
    EMOJI,
    FLAG_LETTER,
    UNSPACED,
    SYLLABLE,
    IDEOGRAPH,
) = range(19)
LETTERS, CAPITALS, DIGITS = map(tuple, (b"az", b"AZ", b"09"))

_RAISED = "\u2064"
_UNSPACED_SCRIPTS = (
    *("IDEOGRAPHIC ", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO"),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TAI ", "NEW TAI ", "JAVANESE", "BALINESE"),
)
_PUNCTUATION = {
    **dict.fromkeys("-_\u2010\u2011\u05be\u058a", HYPHEN),
    **dict.fromkeys("'`’‘ʼʻʹ′\u05f3\u05f4", APOSTROPHE),
    **dict.fromkeys(".,", POINT),
    **dict.fromkeys("+#", SIGN),
    "&": AMPERSAND,
    _RAISED: RAISED,
    "\xad": SOFT_HYPHEN,
    "\u200b": SEPARATOR,  # the zero-width space, unlike other format characters, ends a word
    "\u0640": IGNORED,  # the Arabic tatweel only stretches a word
}
_EMOJI_BLOCKS = (
    *(range(0x231A, 0x231C), range(0x23E9, 0x23FB), range(0x2600, 0x2768), range(0x2B50, 0x2B56)),
    *(range(0x1F004, 0x1F3FB), range(0x1F400, 0x1FB00)),  # skin tones lie between
)
# PDFs often have these radicals in place of the characters. NFKC maps only the Kangxi ones.
_RADICALS = (
    "⺁厂 ⺇几 ⺊卜 ⺌小 ⺍小 ⺎尢 ⺐尢 ⺒巳 ⺓幺 ⺛旡 ⺜日 ⺝月 ⺞歺 ⺠民 ⺧牛 ⺩王 ⺪疋 ⺫目 ⺬示 ⺮竹 ⺶羊 ⺷羊 "
    "⺻聿 ⺼肉 ⺽臼 ⻁虎 ⻄西 ⻅见 ⻆角 ⻇角 ⻉贝 ⻊足 ⻋车 ⻑長 ⻓长 ⻔门 ⻗雨 ⻘青 ⻙韦 ⻚页 ⻛风 ⻜飞 ⻝食 ⻡首 "
    "⻢马 ⻣骨 ⻤鬼 ⻥鱼 ⻦鸟 ⻧卤 ⻨麦 ⻩黄 ⻪黾 ⻫斉 ⻬齐 ⻭歯 ⻮齿 ⻯竜 ⻰龙 ⻱龜 ⻲亀"
)
_LOOKALIKES = {pair[0]: pair[1] for pair in _RADICALS.split()} | {"´": "'", "♯": "#", "™": " ", "℠": " "}


def prepared(character: str) -> str:
    """What NFKC gets in the character's place. It would glue a footnote's number or a symbol's letters to a word."""
    if character in _LOOKALIKES:
        return _LOOKALIKES[character]
    if unicodedata.decomposition(character).startswith("<super>"):
        return _RAISED + character
    category, normal = unicodedata.category(character), unicodedata.normalize("NFKC", character)
    is_symbol = category[0] == "S" and len(normal) > 1
    is_numeral = category == "No" and normal != character and "SUBSCRIPT" not in unicodedata.name(character)
    return f" {character} " if is_symbol or is_numeral else character


def classify(character: str) -> tuple[int, str]:
    """Of a character in NFKC."""
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character in _PUNCTUATION:
        return _PUNCTUATION[character], character
    if category == "Cf":
        return IGNORED, character
    if category == "Nd":
        return DIGIT, str(unicodedata.decimal(character))
    if category[0] == "M":
        if not name.startswith((*OPTIONAL_MARKS, "VARIATION", "MONGOLIAN FREE")):
            return MARK, character
        return ACCENT if ord(character) < len(FOLDS) and FOLDS[ord(character)] else IGNORED, character
    if name.startswith("REGIONAL INDICATOR"):
        return FLAG_LETTER, character
    if category[0] != "L" and category != "Nl":
        return EMOJI if any(ord(character) in block for block in _EMOJI_BLOCKS) else SEPARATOR, character
    if name.startswith(("CJK ", "YI ")):
        return IDEOGRAPH, character
    if name.startswith(_UNSPACED_SCRIPTS):
        return SYLLABLE if name.startswith("HANGUL") else UNSPACED, character
    # ß and ς keep their shapes, and fold as accents do.
    folded = character.casefold()
    spelling = folded if len(folded) == 1 and character != "ς" else character.lower()[0]
    return UPPER if category in ("Lu", "Lt") else LOWER, spelling


@inlined
def within(byte: int, bounds: tuple[int, ...]) -> bool:
    """In arithmetic on bytes, so that a loop of these takes 64 at a time."""
    return bool(np.uint8(byte - bounds[0]) <= np.uint8(bounds[1] - bounds[0]))
