"""Which rows meet conditions on `meta`. Keys are spread over a fixed number of columns, which a condition scans."""

import operator
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np

from dbn.kernels.compiled import Array
from indexer.index.columns import Column
from indexer.index.meta import DATE, DATES, EQUAL, NUMBERS, ROOT, MetaBatch, as_date, as_number, asked_identities
from nearkin.schema.conditions import RANGES, Condition
from nearkin.schema.errors import BadInput

T = TypeVar("T", str, float)

_COMPARISONS = dict(zip(RANGES, (operator.gt, operator.ge, operator.lt, operator.le), strict=True))
_LAST_MOMENT_OF_DAY = 86_400 - 1e-6
_REMEMBERED_FILTERS = 16
_COLUMNS = 256  # of each kind: a column for every key would cost a hundred times a short key's size
_NONE = np.zeros(0, np.int32)


class _Entries:
    """Rows with a value each. Those for equality are hashed with their key; the others have its hash beside them."""

    def __init__(self, kind: int) -> None:
        self._rows, self._values = Column(np.int32), Column(np.int64 if kind == EQUAL else np.float64)
        self._keys = None if kind == EQUAL else Column(np.int64)

    def extend(self, first: int, entries: list[tuple[int, float, list[int]]]) -> None:
        """The rows come last, since a reader goes by them."""
        keys, values, rows = zip(*entries, strict=True)
        repeats = list(map(len, rows))
        if self._keys:
            self._keys.extend(np.repeat(keys, repeats))
        self._values.extend(
            np.repeat(values if self._keys else list(map(hash, zip(keys, values, strict=True))), repeats)
        )
        self._rows.extend(first + np.fromiter(chain.from_iterable(rows), np.int32, sum(repeats)))

    def between(self, start: int, end: int, key: int) -> tuple[Array, Array]:
        """Both must be the first row of a batch: within one, rows are in no order."""
        rows = self._rows.values
        own: Any = slice(*rows.searchsorted(np.array([start, end], np.int32)))
        rows, values = rows[own], self._values.values[own]
        if self._keys and not (own := self._keys.values[own] == key).all():
            return rows[own], values[own]
        return rows, values


class Derived(Generic[T]):
    """A key that the index works out for every row. Its values are few, so a row keeps only its value's number."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.overridden = Column(np.int32)  # the rows whose meta has the same key: conditions go by that
        self._numbers, self._table = Column(np.uint32), Filters()  # the table has a row for each value
        self._values: list[T | None] = [None]
        self._number_of: dict[T | None, int] = {None: 0}

    def __getitem__(self, row: int) -> T | None:
        return self._values[self._numbers.values.item(row)] if len(self._numbers.values) else None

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

    def meets(self, condition: Condition, start: int, end: int) -> Array:
        """A flag for each row from `start` to `end`."""
        by_number = np.zeros(len(self._values), np.bool_)
        for numbers in self._table.matches(condition, 0, len(by_number)):
            by_number[numbers] = True
        met, overridden = by_number[self._numbers.values[start:end]], self.overridden.values
        met[overridden[(overridden >= start) & (overridden < end)] - start] = False
        return met


class Filters:
    """One thread extends while others ask about the rows before. Those never change, so results are remembered."""

    def __init__(self, *derived: Derived[Any]) -> None:
        self._derived = {column.key: column for column in derived}
        self._columns: dict[tuple[int, int], _Entries] = {}
        self._remembered = OrderedDict[str, Array]()

    def extend(self, first: int, batch: MetaBatch) -> None:
        spread = defaultdict(list)
        for kind, key, value, rows in batch.entries:
            spread[kind, key % _COLUMNS].append((key, value, rows))
        for name, entries in spread.items():
            (self._columns.get(name) or self._columns.setdefault(name, _Entries(name[0]))).extend(first, entries)
        for own, derived in self._derived.items():
            derived.overridden.extend([row for row, meta in enumerate(batch.metas, first) if own in meta])

    def passing(self, conditions: Sequence[Condition], size: int) -> Array:
        """One flag for each of the first `size` rows. Do not change it."""
        name = repr(conditions)
        known = self._remembered.pop(name, np.zeros(0, np.bool_))
        if (start := len(known)) < size or not size:
            new = np.ones(max(0, size - start), np.bool_)
            for condition in conditions:
                derived = self._derived.get(condition.key)
                met = derived.meets(condition, start, size) if derived else np.zeros_like(new)
                for rows in self.matches(condition, start, size):
                    met[rows - start] = True
                new &= ~met if condition.operator == "not" else met
            known = np.concatenate([known, new])
        self._remembered[name] = known
        if len(self._remembered) > _REMEMBERED_FILTERS:
            self._remembered.popitem(last=False)
        return known[:size]

    def matches(self, condition: Condition, start: int, end: int) -> Iterator[Array]:
        """The rows from `start` to `end` that have a value which the condition names, even if it says "not"."""
        kind, bound = _range_of(condition) if condition.operator in RANGES else (EQUAL, 0)
        for key in ROOT.child(condition.key):
            column = self._columns.get((kind, key % _COLUMNS))
            rows, values = column.between(start, end, key) if column else (_NONE, _NONE)
            if kind != EQUAL:
                yield rows[_COMPARISONS[condition.operator](values, bound)]
            elif len(rows):
                wanted = [hash((key, identity)) for value in condition.values for identity in asked_identities(value)]
                yield rows[np.isin(values, np.array(wanted, np.int64), kind="sort")]


def _range_of(condition: Condition) -> tuple[int, float]:
    key, test, (wanted,) = condition
    if (bound := as_number(wanted)) is not None:
        return NUMBERS, bound
    if (bound := as_date(wanted)) is not None:
        return DATES, bound + _LAST_MOMENT_OF_DAY * (test in ("gt", "lte") and bool(DATE.fullmatch(str(wanted))))
    raise BadInput(f"a range on {key!r:.80} needs a number or a date like 2026-01-31, not {wanted!r:.80}")
