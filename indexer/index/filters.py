"""Which rows meet conditions on `meta`. Each key has flat columns, which a condition scans."""

import math
import operator
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

import numpy as np

from dbn.kernels.compiled import Array
from nearkin.schema.conditions import RANGES, Condition, Scalar
from nearkin.schema.errors import BadInput

T = TypeVar("T", str, float)

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,300})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_COMPARISONS = dict(zip(RANGES, (operator.gt, operator.ge, operator.lt, operator.le), strict=True))
_LAST_MOMENT_OF_DAY = 86_400 - 1e-6
_REMEMBERED_FILTERS = 16
_EXACT, _NUMBERS, _DATES = "exact", "numbers", "dates"


class _Column:
    def __init__(self, kind: str) -> None:
        self.rows = array("i")
        self.values: array[Any] = array("q" if kind == _EXACT else "d")

    def since(self, row: int) -> tuple[Array, Array]:
        """`row` must be the first of a batch: within one, rows are in no order."""
        rows = np.frombuffer(self.rows, np.int32)
        start = rows.searchsorted(np.int32(row))
        return rows[start:], np.frombuffer(self.values, self.values.typecode)[start:]


class Described:
    """The columns of one batch of documents, whose rows count from 0. A value that many share is read once."""

    def __init__(self, metas: Sequence[dict[str, Any]]) -> None:
        self.metas = metas
        self.columns: dict[tuple[str, str], tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
        self._rows_with: dict[tuple[str, type, Any], list[int]] = defaultdict(list)
        for row, meta in enumerate(metas):
            self._gather(row, meta.items())
        for (key, _, value), rows in self._rows_with.items():
            self._put(_EXACT, key, rows, _identity(value))
            if isinstance(value, float):
                self._put(_EXACT, key, rows, hash(("float", repr(value))))
            if (number := _number(value)) is not None:
                self._put(_NUMBERS, key, rows, number)
            elif (date := _date(value)) is not None:
                self._put(_DATES, key, rows, date)

    def _gather(self, row: int, items: Iterable[tuple[str, Any]]) -> None:
        """A nested object is reached by a dotted key, and a list matches by any of its items."""
        for key, value in items:
            if (kind := type(value)) is dict:
                self._gather(row, [(f"{key}.{name}", item) for name, item in value.items()])
            elif kind is list:
                self._gather(row, [(key, item) for item in value])
            elif value is not None:
                self._rows_with[key, kind, value].append(row)

    def _put(self, column: str, key: str, rows: list[int], value: float) -> None:
        own_rows, values = self.columns[column, key]
        own_rows += rows
        values += [value] * len(rows)


class Derived(Generic[T]):
    """A key that the index works out for every row. Its values are few, so a row keeps only its value's number."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.overridden = array("i")  # the rows whose meta has the same key: conditions go by that
        self._numbers, self._table = array("I"), Filters()  # the table has a row for each value
        self._values: list[T | None] = [None]
        self._number_of: dict[T | None, int] = {None: 0}

    def __getitem__(self, row: int) -> T | None:
        return self._values[self._numbers[row]] if self._numbers else None

    def extend(self, values: Sequence[T | None]) -> None:
        new = [value for value in dict.fromkeys(values) if value not in self._number_of]
        self._table.extend(len(self._values), Described([{self.key: value} for value in new]))
        self._number_of |= {value: number for number, value in enumerate(new, len(self._values))}
        self._values += new
        self._numbers.extend(map(self._number_of.__getitem__, values))

    def counts(self, among: Array) -> dict[T | None, int]:
        """How many of the flagged rows have each value."""
        counts = np.bincount(np.frombuffer(self._numbers, np.uint32)[among], minlength=len(self._values))
        return dict(zip(self._values, counts.tolist(), strict=True))

    def meets(self, condition: Condition, start: int) -> Array:
        """A flag for each row from `start` on."""
        by_number = np.zeros(len(self._values), np.bool_)
        by_number[self._table.matches(condition, 0)] = True
        met, overridden = by_number[np.frombuffer(self._numbers, np.uint32)[start:]], np.asarray(self.overridden)
        met[overridden[overridden >= start] - start] = False
        return met


class Filters:
    """Rows are added in order and never change, so a remembered result only has to be extended."""

    def __init__(self, *derived: Derived[Any]) -> None:
        self.derived = {column.key: column for column in derived}
        self._columns: dict[tuple[str, str], _Column] = {}
        self._remembered: dict[str, Array] = {}

    def extend(self, first: int, batch: Described) -> None:
        for name, (rows, values) in batch.columns.items():
            column = self._columns.get(name) or self._columns.setdefault(name, _Column(name[0]))
            column.rows.fromlist([first + row for row in rows])
            column.values.fromlist(values)
        for key, derived in self.derived.items():
            derived.overridden.extend(row for row, meta in enumerate(batch.metas, first) if key in meta)

    def passing(self, conditions: Sequence[Condition], size: int) -> Array:
        """One flag for each of the first `size` rows. Do not change it."""
        name = repr(conditions)
        known = self._remembered.pop(name, np.zeros(0, np.bool_))
        if len(known) < size or not size:
            new = np.ones(size - len(known), np.bool_)
            for condition in conditions:
                derived = self.derived.get(condition.key)
                met = derived.meets(condition, len(known)) if derived else np.zeros_like(new)
                met[self.matches(condition, len(known)) - len(known)] = True
                new &= ~met if condition.operator == "not" else met
            known = np.concatenate([known, new])
        self._remembered[name] = known
        if len(self._remembered) > _REMEMBERED_FILTERS:
            del self._remembered[next(iter(self._remembered))]
        return known

    def matches(self, condition: Condition, start: int) -> Array:
        """The rows from `start` on that have a value which the condition names, even if it says "not"."""
        key, test, wanted = condition
        if test not in RANGES:
            rows, values = self._column(_EXACT, key).since(start)
            identities = [identity for value in wanted for identity in _identities(value)]
            return rows[np.isin(values, np.array(identities, np.int64), kind="sort")]
        if (bound := _number(wanted[0])) is not None:
            kind = _NUMBERS
        elif (bound := _date(wanted[0])) is not None:
            kind = _DATES
            if test in ("gt", "lte") and _DATE.fullmatch(str(wanted[0])):
                bound += _LAST_MOMENT_OF_DAY
        else:
            raise BadInput(f"a range on {key!r:.80} needs a number or a date like 2026-01-31, not {wanted[0]!r:.80}")
        rows, values = self._column(kind, key).since(start)
        matches: Array = rows[_COMPARISONS[test](values, bound)]
        return matches

    def _column(self, kind: str, key: str) -> _Column:
        return self._columns.get((kind, key)) or _Column(kind)


def _identity(value: Scalar) -> int:
    """A 64-bit hash with a secret key. A value is the same as the text that spells it: 7 is "7", and not "007"."""
    if isinstance(value, bool):
        return hash("true" if value else "false")
    return hash(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def _identities(value: Scalar) -> set[int]:
    """Text may also stand for a value that JSON spells otherwise: True for true, or 4.50 for 4.5."""
    if value in ("True", "False", "TRUE", "FALSE"):
        return {_identity(value), _identity(str(value).lower())}
    if isinstance(value, str) and "." in value and _NUMBER.fullmatch(value):
        return {_identity(value), hash(("float", repr(float(value))))}
    return {_identity(value)}


def _number(value: Scalar) -> float | None:
    if isinstance(value, bool) or (isinstance(value, str) and not _NUMBER.fullmatch(value)):
        return None
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf  # type: ignore[operator]


def _date(value: Scalar) -> float | None:
    """An ISO 8601 date or time, in seconds. Without a zone it is in UTC."""
    if not (isinstance(value, str) and _DATE.match(value)):
        return None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
