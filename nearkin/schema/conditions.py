"""Conditions on `meta`, from text such as `year>=2020` or from a dict such as `{"year": {"gte": 2020}}`."""

import csv
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from nearkin.schema.errors import BadInput

MAX_CONDITIONS = 32
MAX_VALUES = 10_000
MAX_DEPTH = 8

Scalar = str | int | float | bool
Where = dict[str, Any] | list[str]
RANGES = ("gt", "gte", "lt", "lte")
_SIGNS = {"=": "in", "==": "in", "!=": "not", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
_TEXT_FORM = re.compile(r"([^=!<>]+)(==|!=|>=|<=|=|>|<)(.*)", re.DOTALL)
_PRESENCE_FORM = re.compile(r"([^=!<>]+?)( NOT)? EXISTS", re.IGNORECASE)
_QUOTED_OR_OR = re.compile(r'"[^"]*"| OR ', re.IGNORECASE)


class Condition(NamedTuple):
    """`operator` is in, not, exists, absent or one of `RANGES`."""

    key: str
    operator: str
    values: tuple[Scalar, ...]


class AnyOf(NamedTuple):
    """Met by a document that meets all the clauses of one alternative."""

    alternatives: tuple[list["Clause"], ...]


Clause = Condition | AnyOf


def parse(where: Where | None) -> list[Clause]:
    """A document must meet all of them."""
    clauses = _from_dict(where, 1) if isinstance(where, dict) else [_from_text(text) for text in where or ()]
    conditions = list(conditions_in(clauses))
    _check_count(len(conditions))
    if (count := sum(len(condition.values) for condition in conditions)) > MAX_VALUES:
        raise BadInput(f"{count:,} values in conditions are over the limit of {MAX_VALUES:,}")
    return clauses


def conditions_in(clauses: list[Clause]) -> Iterator[Condition]:
    for clause in clauses:
        if isinstance(clause, Condition):
            yield clause
        else:
            for alternative in clause.alternatives:
                yield from conditions_in(alternative)


def _check_count(count: int) -> None:
    if count > MAX_CONDITIONS:
        raise BadInput(f"{count:,} conditions are over the limit of {MAX_CONDITIONS}")


def _from_dict(where: dict[str, Any], depth: int) -> list[Clause]:
    """A list of objects is no value of a key, so meta may still have keys called `or` and `and`."""
    _check_count(len(where))
    clauses: list[Clause] = []
    for key, test in where.items():
        if key in ("or", "and") and isinstance(test, list) and test and all(isinstance(t, dict) and t for t in test):
            _check_count(len(test))
            if depth >= MAX_DEPTH:
                raise BadInput(f"conditions are nested more than {MAX_DEPTH} deep")
            parts = tuple(_from_dict(each, depth + 1) for each in test)
            clauses += [AnyOf(parts)] if key == "or" else [clause for part in parts for clause in part]
        else:
            tests = test if isinstance(test, dict) and test else {"in": test}
            clauses += [_checked(key, *pair) for pair in tests.items()]
    return clauses


def _from_text(text: str) -> Clause:
    """OR joins conditions only where a condition follows it, so `title=To be or not` is one."""
    cuts = [match.span() for match in _QUOTED_OR_OR.finditer(text) if match[0][0] != '"']
    starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(text)]
    spans = [[0, ends[0]]]
    for start, end in zip(starts[1:], ends[1:], strict=True):
        if re.match(r'[^=!<>"]+([=<>]|!=| EXISTS\s*$)', text[start:end], re.IGNORECASE):
            spans.append([start, end])
        spans[-1][1] = end
    _check_count(len(spans))
    conditions = [_one_from_text(text[start:end]) for start, end in spans]
    return conditions[0] if len(conditions) == 1 else AnyOf(tuple([condition] for condition in conditions))


def _one_from_text(text: str) -> Condition:
    if presence := _PRESENCE_FORM.fullmatch(text.strip()):
        return _checked(presence[1].strip(), "exists", not presence[2])
    if not (match := _TEXT_FORM.fullmatch(text)) or match[3].startswith(("<", ">", "=")):
        raise BadInput(f"{text!r:.80} is not a condition like lang=en,de, lang!=en, year>=2020 or 'lang EXISTS'")
    try:
        values = next(csv.reader([match[3].strip()], skipinitialspace=True, strict=True)) or [""]
    except csv.Error as error:
        raise BadInput(f"cannot read the values in {text!r:.80}: {error}") from None
    return _checked(match[1].strip(), _SIGNS[match[2]], values)


def _checked(key: str, operator: str, value: Any) -> Condition:
    values = tuple(value) if isinstance(value, list) else (value,)
    if operator == "exists":
        if not isinstance(value, bool):
            raise BadInput(f"`exists` on {key!r:.80} takes true or false")
        return Condition(key, "exists" if value else "absent", ())
    if operator not in ("in", "not", *RANGES):
        raise BadInput(f"unknown test {operator!r:.40} on {key!r:.80}: use in, not, gt, gte, lt, lte or exists")
    if not all(isinstance(value, Scalar) for value in values):
        raise BadInput(f"a condition on {key!r:.80} takes text, numbers, true or false")
    if operator in RANGES and len(values) != 1:
        raise BadInput(f"a range on {key!r:.80} takes one number or date, not {len(values)}")
    return Condition(key, operator, values)
