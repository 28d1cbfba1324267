"""Which rows meet conditions on `meta`. Keys are spread over a fixed number of columns, which a condition scans."""

import operator
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np

from dbn.kernels.compiled import Array, brief
from indexer.index.columns import Column
from indexer.index.meta import DATE, ROOT, Kind, MetaBatch, as_date, as_number, asked_identities, exactly
from nearkin.schema.conditions import RANGES, AnyOf, Clause, Condition
from nearkin.schema.errors import BadInput

T = TypeVar("T", str, float)

_COMPARISONS: dict[str, Any] = dict(zip(RANGES, (operator.gt, operator.ge, operator.lt, operator.le), strict=True))
_VALUE_TYPES = {Kind.NUMBER: np.float64, Kind.HUGE_NUMBER: np.complex128, Kind.DATE: np.float64}
_LAST_MOMENT_OF_DAY = 86_400 - 1e-6
_REMEMBERED_FILTERS = 16
_COLUMNS = 256  # of each kind: a column for every key would cost a hundred times a short key's size


class _Entries:
    """Rows, in order, each with a tag: the hash of a key or, for equality, of key and value. Ranges add the value."""

    def __init__(self, kind: Kind) -> None:
        self._rows, self._tags = Column(np.int32), Column(np.int64)
        self._values = Column(_VALUE_TYPES[kind]) if kind in _VALUE_TYPES else None

    def extend(self, first: int, entries: list[tuple[int, complex, list[int]]]) -> None:
        """The rows come last, since a reader goes by them."""
        tags, values, own_rows = zip(*entries, strict=True)
        rows = np.fromiter(chain.from_iterable(own_rows), np.int32)
        order = rows.argsort()
        sources = np.repeat(np.arange(len(entries)), list(map(len, own_rows)))[order]
        self._tags.extend(np.array(tags, np.int64)[sources])
        if self._values:
            self._values.extend(np.array(values)[sources])
        self._rows.extend(first + rows[order])

    def between(self, start: int, end: int) -> tuple[Array, Array, Array]:
        """The rows, their tags and their values."""
        rows = self._rows.values
        own = slice(*rows.searchsorted(np.array([start, end], np.int32)))
        return rows[own], self._tags.values[own], (self._values or self._tags).values[own]


class Derived(Generic[T]):
    """A key that the index works out for every row. Its values are few, so a row keeps only its value's number."""

    def __init__(self, key: str) -> None:
        self.key = key
        self._numbers, self._table = Column(np.uint32), Filters()  # the table has a row for each value
        self._values: list[T | None] = [None]
        self._number_of: dict[T | None, int] = {None: 0}

    def __getitem__(self, row: int) -> T | None:
        return self._values[self._numbers.values.item(row)] if len(self._numbers.values) else None

    def of(self, rows: Array) -> list[T | None]:
        """Empty if no row has a value."""
        numbers = self._numbers.values
        return list(map(self._values.__getitem__, numbers[rows].tolist())) if len(numbers) else []

    def extend(self, values: Sequence[T | None]) -> None:
        new = [value for value in dict.fromkeys(values) if value not in self._number_of]
        self._table.extend(len(self._values), MetaBatch([{self.key: value} for value in new]))
        self._number_of |= {value: number for number, value in enumerate(new, len(self._values))}
        self._values += new
        self._numbers.extend(list(map(self._number_of.__getitem__, values)))

    def counts(self, among: Array) -> dict[T | None, int]:
        """How many of the flagged rows have each value."""
        counts = np.bincount(self._numbers.values[: len(among)][among])
        return dict(zip(self._values, counts.tolist(), strict=False))

    def having(self, condition: Condition, start: int, end: int) -> Array:
        return self._table.having(condition, 0, len(self._values))[self._numbers.values[start:end]]


class Filters:
    """One thread extends while others ask about the rows before. Those never change, so results are remembered."""

    def __init__(self, *derived: Derived[Any]) -> None:
        self._derived = {column.key: column for column in derived}
        self._columns: dict[tuple[Kind, int], _Entries] = {}
        self._remembered = OrderedDict[str, Array]()

    def extend(self, first: int, batch: MetaBatch) -> None:
        spread = defaultdict(list)
        for kind, key, value, rows in batch.entries:
            spread[kind, key % _COLUMNS].append((hash((key, value)) if kind is Kind.EQUAL else key, value, rows))
        for name, entries in spread.items():
            (self._columns.get(name) or self._columns.setdefault(name, _Entries(name[0]))).extend(first, entries)

    def passing(self, clauses: Sequence[Clause], size: int) -> Array:
        """One flag for each of the first `size` rows. Do not change it."""
        name = repr(clauses)
        known = self._remembered.pop(name, np.zeros(0, np.bool_))
        if len(known) < size or not size:
            known = np.concatenate([known, self._meeting(clauses, min(len(known), size), size)])
        self._remembered[name] = known
        if len(self._remembered) > _REMEMBERED_FILTERS:
            self._remembered.popitem(last=False)
        return known[:size]

    def having(self, condition: Condition, start: int, end: int) -> Array:
        """A flag for each row from `start` to `end`: whether it has what the condition names, even to refuse it."""
        flags = np.zeros(end - start, np.bool_)
        for rows in self._matches(condition, start, end):
            flags[rows - start] = True
        return flags

    def largest(self, kind: Kind, name: str, rows: Array) -> Array:
        """Each row's largest date or number under a key, or minus infinity."""
        found = np.full(len(rows), -np.inf)
        for key, *column in self._entries(kind, name, 0, int(rows.max(initial=0)) + 1):
            _raise_to_values(found, rows, key, *column)
        return found

    def _meeting(self, clauses: Sequence[Clause], start: int, end: int) -> Array:
        met = np.ones(end - start, np.bool_)
        for clause in clauses:
            if isinstance(clause, AnyOf):
                met &= np.any([self._meeting(each, start, end) for each in clause.alternatives], axis=0)
                continue
            has = self.having(clause, start, end)
            if derived := self._derived.get(clause.key.casefold()):  # where meta has the same key, that counts
                has |= derived.having(clause, start, end) & ~self.having(
                    Condition(clause.key, "exists", ()), start, end
                )
            met &= ~has if clause.operator in ("not", "absent") else has
        return met

    def _matches(self, condition: Condition, start: int, end: int) -> Iterator[Array]:
        name, test, wanted = condition
        if test in RANGES:
            for kind, bound in _bounds(condition):
                for key, rows, tags, values in self._entries(kind, name, start, end):
                    yield rows[(tags == key) & _COMPARISONS[test](values, bound)]
        elif test in ("exists", "absent"):
            yield from (rows[tags == key] for key, rows, tags, _ in self._entries(Kind.PRESENT, name, start, end))
        else:
            for key, rows, tags, _ in self._entries(Kind.EQUAL, name, start, end):
                asked = [hash((key, identity)) for value in wanted for identity in asked_identities(value)]
                yield rows[np.isin(tags, np.array(asked, np.int64), kind="sort")]

    def _entries(self, kind: Kind, name: str, start: int, end: int) -> Iterator[tuple[int, Array, Array, Array]]:
        for key in ROOT.child(name):
            if column := self._columns.get((kind, key % _COLUMNS)):
                yield key, *column.between(start, end)


class LateFilters(Filters):
    """It reads the meta of a stretch of rows only when a condition needs it, which most commands never do."""

    def __init__(self, read: Callable[[int, int], MetaBatch], *derived: Derived[Any]) -> None:
        super().__init__(*derived)
        self._read, self._reading, self._reached = read, threading.Lock(), 0

    def extend(self, first: int, batch: MetaBatch) -> None:
        pass

    def _entries(self, kind: Kind, name: str, start: int, end: int) -> Iterator[tuple[int, Array, Array, Array]]:
        with self._reading:
            if end > self._reached:
                super().extend(self._reached, self._read(self._reached, end))
                self._reached = end
        return super()._entries(kind, name, start, end)


def _bounds(condition: Condition) -> list[tuple[Kind, complex]]:
    key, test, (wanted,) = condition
    if (number := as_number(wanted)) is not None and number == number:  # NaN is none
        return [(Kind.NUMBER, exactly(number).real), (Kind.HUGE_NUMBER, exactly(number))]
    if (date := as_date(wanted)) is not None:
        return [(Kind.DATE, date + _LAST_MOMENT_OF_DAY * (test in ("gt", "lte") and bool(DATE.fullmatch(str(wanted)))))]
    raise BadInput(f"a range on {key!r:.80} needs a number or a date like 2026-01-31, not {wanted!r:.80}")


@brief
def _raise_to_values(found: Array, asked: Array, key: int, rows: Array, tags: Array, values: Array) -> None:
    """`found` is as long as `asked`, and the column's three arrays are as long as each other."""
    for i, row in enumerate(asked):
        for at in range(np.searchsorted(rows, row), np.searchsorted(rows, row + 1)):
            if tags[at] == key:
                found[i] = max(found[i], values[at])
