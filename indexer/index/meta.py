"""`meta` as numbers that a filter can scan, and the same for the keys and values that a condition names."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

from nearkin.schema.booleans import truth
from nearkin.schema.conditions import Scalar

DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,300})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_LONGEST_REMEMBERED_NAME = 100
_EXACT_BELOW = 2**53


class Kind(IntEnum):
    EQUAL, PRESENT, NUMBER, HUGE_NUMBER, DATE = range(5)


class Key(NamedTuple):
    """Two 64-bit hashes, with a secret key, of a dotted path: as it is spelt, and without regard to case.

    A path's hashes follow from its parent's, so a long key is read once however many lie under it.
    """

    spelt: int = 0
    folded: int = 1

    def child(self, name: str) -> "Key":
        return _child(self, name) if len(name) > _LONGEST_REMEMBERED_NAME else _remembered_child(self, name)


def _child(key: Key, name: str) -> Key:
    spelt, folded = key
    for part in name.split("."):
        spelt, folded = hash((spelt, part)), hash((folded, part.casefold()))
    return Key(spelt, folded)


_remembered_child = lru_cache(1024)(_child)
ROOT = Key()


class MetaBatch:
    """The entries of one batch of documents, whose rows count from 0. A value that many share is read once."""

    def __init__(self, metas: Sequence[dict[str, Any]]) -> None:
        self.metas = metas
        self.entries: list[tuple[Kind, int, complex, list[int]]] = []  # with a key, a value and the rows that have it
        self._rows_with: dict[tuple[int, type, Any], list[int]] = defaultdict(list)
        for row, meta in enumerate(metas):
            if meta:
                self._gather(row, ROOT, meta, False)
        for (key, _, value), rows in self._rows_with.items():
            self.entries.append((Kind.PRESENT, key, 0, rows))
            if value is not None:
                self.entries += [(kind, key, each, rows) for kind, each in _readings(value)]

    def _gather(self, row: int, key: Key, value: Any, as_spelt: bool) -> None:
        """A nested object is reached by a dotted key, and a list matches by any of its items.

        A key's case counts only beside another spelling of it, which must not pass for it.
        """
        if (kind := type(value)) is dict or kind is list:
            self._rows_with[key.spelt if as_spelt else key.folded, kind, None] += [row] * (key is not ROOT)
        if kind is dict:
            children = list(map(key.child, value))
            folded = [child.folded for child in children]
            spellings = Counter(folded) if len(set(folded)) < len(folded) else {}
            for child, item in zip(children, value.values(), strict=True):
                self._gather(row, child, item, as_spelt or spellings.get(child.folded, 1) > 1)
        elif kind is list:
            for item in value:
                self._gather(row, key, item, as_spelt)
        elif value is not None:
            self._rows_with[key.spelt if as_spelt else key.folded, kind, value].append(row)


def _readings(value: Scalar) -> list[tuple[Kind, complex]]:
    readings: list[tuple[Kind, complex]] = [(Kind.EQUAL, identity) for identity in _stored_identities(value)]
    if (number := as_number(value)) is not None:
        readings.append((Kind.NUMBER, number) if abs(number) < _EXACT_BELOW else (Kind.HUGE_NUMBER, exactly(number)))
    elif (date := as_date(value)) is not None:
        readings.append((Kind.DATE, date))
    return readings


def _identity(value: Scalar) -> int:
    """A 64-bit hash with a secret key. A value is the same as the text that spells it: 7 is "7", and not "007"."""
    if isinstance(value, bool):
        return hash("true" if value else "false")
    return hash(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def _stored_identities(value: Scalar) -> set[int]:
    found = {_identity(value)}
    if isinstance(value, float):
        found.add(hash(("float", repr(value))))
    if (meant := truth(value)) is not None:
        found.add(hash(("boolean" if isinstance(value, bool) else "truth", meant)))
    return found


def asked_identities(value: Scalar) -> set[int]:
    """Text may also stand for a value that JSON spells otherwise: yes for true, or 4.50 for 4.5.

    True and false stand for all their spellings. No other text stands for another, as each may be a tenant's name.
    """
    found = {_identity(value)}
    if as_number(value) is None and (meant := truth(value)) is not None:
        found.add(hash(("boolean", meant)))
        if str(value).lower() in ("true", "false"):
            found.add(hash(("truth", meant)))
    elif isinstance(value, str) and "." in value and _NUMBER.fullmatch(value):
        found.add(hash(("float", repr(float(value)))))
    return found


def as_number(value: Scalar) -> float | None:
    """An int where it is written as one."""
    if not isinstance(value, str):
        return None if isinstance(value, bool) else value
    if not (match := _NUMBER.fullmatch(value)):
        return None
    return float(value) if match[2] or match[3] else int(value)


def exactly(number: float) -> complex:
    """The nearest float, and what it lacks. numpy orders complex numbers by just those, in turn."""
    try:
        return complex(number, number - int(float(number)) if isinstance(number, int) else 0)
    except OverflowError:
        return complex(math.inf if number > 0 else -math.inf)


def as_date(value: Scalar) -> float | None:
    """An ISO 8601 date or time, in seconds. Without a zone it is in UTC."""
    if not (isinstance(value, str) and DATE.match(value)):
        return None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
