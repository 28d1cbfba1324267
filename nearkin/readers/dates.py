"""Dates as people write them, in the one spelling by which filters compare them."""

import re
from collections.abc import Iterable
from datetime import date

_MONTHS = "january february march april may june july august september october november december"
_NUMBER_OF = {name[:length]: str(at) for at, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, None)}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:[\d:.Z+-]+)?")
_DATE = re.compile(
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?P<gap>[-/. ])\s?(?P<b>\d\d?|[a-z]{3,9})(?:(?P=gap)|,)\s?(?P<c>\d{1,4})"
    r"(?:(?:,? |T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<noon>[ap]m)? ?(?P<zone>Z|[-+][\d:]{2,5})?)?",
    re.IGNORECASE | re.ASCII,
)


def iso(text: str, day_first: bool | None = None) -> str:
    """The text itself unless it is surely a date. `day_first` settles 01/03/2026."""
    if len(text) > 40 or _ISO.fullmatch(text) or not (found := _DATE.fullmatch(text)):
        return text
    a, b, c = found["a"].lower(), found["b"].lower(), found["c"]
    if a in _NUMBER_OF or b in _NUMBER_OF or found["gap"] == ".":
        day_first = a not in _NUMBER_OF
    elif found["gap"] == " ":
        return text
    if len(a) == 4 and a.isdigit() and found["gap"] != ".":  # 2026.3.1 is more likely a version
        year, month, day = a, b, c
    elif len(c) == 4 and day_first is not None:
        year, month, day = (c, b, a) if day_first else (c, a, b)
    else:
        return text
    try:
        spelt = date(int(year), int(_NUMBER_OF.get(month, month)), int(day)).isoformat()
    except ValueError:
        return text
    if not 1500 <= int(year) <= 2500:
        return text
    if not found["hour"]:
        return spelt
    hour = int(found["hour"]) % 12 + 12 * (found["noon"].lower() == "pm") if found["noon"] else int(found["hour"])
    return f"{spelt}T{hour:02}{found['rest']}{found['zone'] or ''}"


def orders(texts: Iterable[str]) -> set[bool]:
    """The values of `day_first` that could be right for a column. It is empty if no cell depends on that."""
    readings = [(text, iso(text, True), iso(text, False)) for text in texts if len(text) <= 40 and iso(text) == text]
    dates = [(text != first, text != second) for text, first, second in readings if text != first or text != second]
    return {order for order in (True, False) if dates and all(fits[not order] for fits in dates)}
