"""Lengths of time as people write them."""

import re

from nearkin.schema.errors import BadInput

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}
_FORM = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([smhdwy]?)")


def seconds(duration: str | float) -> float:
    """A bare number is seconds."""
    match = _FORM.fullmatch(duration.strip() if isinstance(duration, str) else f"{duration:f}")
    if not match or not float(match[1]):
        raise BadInput(f"{duration!r:.40} is not a length of time like 90s, 15m, 1h, 30d, 2w or 1y")
    return float(match[1]) * _UNITS[match[2]]
