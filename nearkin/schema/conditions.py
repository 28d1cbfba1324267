"""Conditions on `meta`, from text such as `year>=2020` or from a dict such as `{"year": {"gte": 2020}}`."""

import csv
import re
from typing import Any, NamedTuple

from nearkin.schema.errors import BadInput

MAX_CONDITIONS = 32
MAX_VALUES = 10_000

Scalar = str | int | float | bool
RANGES = ("gt", "gte", "lt", "lte")
_SIGNS = {"=": "in", "==": "in", "!=": "not", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
_TEXT_FORM = re.compile(r"([^=!<>]+)(==|!=|>=|<=|=|>|<)(.*)", re.DOTALL)


class Condition(NamedTuple):
    key: str
    operator: str
    values: tuple[Scalar, ...]


def parse(where: dict[str, Any] | list[str]) -> list[Condition]:
    """A document must meet all of them."""
    if isinstance(where, dict):
        tests = {key: test if isinstance(test, dict) and test else {"in": test} for key, test in where.items()}
        conditions = [_checked(key, *pair) for key, test in tests.items() for pair in test.items()]
    else:
        conditions = [_from_text(text) for text in where]
    if len(conditions) > MAX_CONDITIONS:
        raise BadInput(f"{len(conditions):,} conditions are over the limit of {MAX_CONDITIONS}")
    if (count := sum(len(condition.values) for condition in conditions)) > MAX_VALUES:
        raise BadInput(f"{count:,} values in conditions are over the limit of {MAX_VALUES:,}")
    return conditions


def _from_text(text: str) -> Condition:
    if not (match := _TEXT_FORM.fullmatch(text)) or match[3].startswith(("<", ">", "=")):
        raise BadInput(f"{text!r:.80} is not a condition like lang=en, lang=en,de, lang!=en or year>=2020")
    try:
        values = next(csv.reader([match[3].strip()], skipinitialspace=True, strict=True)) or [""]
    except csv.Error as error:
        raise BadInput(f"cannot read the values in {text!r:.80}: {error}") from None
    return _checked(match[1].strip(), _SIGNS[match[2]], values)


def _checked(key: str, operator: str, value: Any) -> Condition:
    values = tuple(value) if isinstance(value, list) else (value,)
    if operator not in ("in", "not", *RANGES):
        raise BadInput(f"unknown test {operator!r:.40} on {key!r:.80}: use in, not, gt, gte, lt or lte")
    if not all(isinstance(value, Scalar) for value in values):
        raise BadInput(f"a condition on {key!r:.80} takes text, numbers, true or false")
    if operator in RANGES and len(values) != 1:
        raise BadInput(f"a range on {key!r:.80} takes one number or date, not {len(values)}")
    return Condition(key, operator, values)
