"""Cutting a text in two, where the text is at hand."""

_LONGEST_WORD = 30


def halve_text(text: str) -> tuple[str, str]:
    """At the first space after the middle, or at the middle itself in a script without spaces."""
    middle = len(text) // 2
    cut = max(text.find(" ", middle, middle + _LONGEST_WORD), middle)
    return text[:cut], text[cut:]
