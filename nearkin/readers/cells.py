"""What a table's cell holds."""

import re
from typing import Any

from nearkin.readers import dates

# What pandas, PostgreSQL, MySQL and spreadsheets write for a missing value.
MISSING = frozenset(("NaN", "NaT", "<NA>", "\\N", "NULL", "#N/A"))
_BOOLEANS = {"true": True, "false": False}
# Past 15 digits, or with a leading zero or plus, it is an identifier and not a quantity.
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})")
_DECIMAL = re.compile(
    rf"(?:{_INTEGER.pattern}|-?[1-9][0-9]{{0,2}}(?P<group>[., \xa0\u202f])[0-9]{{3}}(?:(?P=group)[0-9]{{3}}){{0,3}})"
    r"(?P<point>[.,])[0-9]+(?:[eE][+-][0-9]{1,2})?"
)
_MAYBE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")


def typed(cell: str | None, delimiter: str, day_first: bool | None) -> Any:
    """Semicolons mark a locale with decimal commas, where 1.234 and 1,234 could each mean two things."""
    if cell is None or cell in MISSING:
        return None
    if _MAYBE_THOUSANDS.fullmatch(cell) and (delimiter == ";" or "," in cell):
        return cell
    if _INTEGER.fullmatch(cell):
        return int(cell)
    number = _DECIMAL.fullmatch(cell)
    if not number or number["point"] == number["group"] or (number["point"] == "," and delimiter != ";"):
        return _BOOLEANS.get(cell.lower(), dates.iso(cell, day_first))
    return float(cell.replace(number["group"] or " ", "").replace(",", "."))
