"""Texts that are hard on the analyzer: long repeats of a few characters, each of a kind that it treats specially."""

from hypothesis import strategies as st

ALPHABET = (
    "aZs19 \n-_.,'+#&<>;=/\x1b[\0"  # ASCII with rules of its own
    "яЖéßǅİᾳאبก東のカ가"  # scripts that take more bits, or fold to two letters
    "𐐨𠮷𝐀🍕🇩\U0010ffff\ud800"  # beyond the basic plane, and half of a pair
    "\u0301\u0323\u0e34\u093f\u064e\u3099\u0f73\u1161\u11a8\u200d\xad\u200b\ufe0f"  # marks and joiners
    "ﷺ㌖½™²ﬃ…ｶﾞ⻘"  # changed or expanded by NFKC
)

_repeats = st.builds(str.__mul__, st.text(st.sampled_from(ALPHABET), min_size=1, max_size=4), st.integers(1, 70))
# One word shape with different letters: many distinct terms, each of which packs to far more than its characters.
_variations = st.builds(
    lambda letters, shape, repeats: " ".join((letter + shape) * repeats for letter in letters),
    st.text("яжéก𐐨𠮷a", min_size=1, max_size=5),
    st.sampled_from(["-1", "_1", "'", "1.1", "A", "++", "\u0301", "\u093f", "²"]),
    st.integers(1, 40),
)
harsh_text = st.lists(_repeats | _variations, max_size=4).map("".join)
