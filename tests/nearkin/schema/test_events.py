import json
import subprocess
import sys
from contextlib import suppress
from datetime import date
from pathlib import Path
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.schema import events
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event, decode, encode, from_record

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4)
metas = st.dictionaries(st.text(), values, max_size=3)
ids = st.text(min_size=1)
versions = st.none() | st.integers(0, events.MAX_VERSION)
texts = st.none() | st.text()
valid_events = st.one_of(
    st.builds(Event, ids, st.text(), texts, texts, st.none() | metas, versions),
    st.builds(Event, ids, meta=metas, version=versions, patch=st.just(True)),
    st.builds(Event, ids, version=versions, deleted=st.just(True)),
)


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


def assert_valid(event):
    assert [event.text is not None, event.patch, event.deleted].count(True) == 1
    assert decode(encode(event), event.id.encode()) == event


@seeded
@given(valid_events)
def test_an_event_survives_json_and_a_dict(event):
    assert_valid(event)
    assert from_record(json.loads(encode(event))) == event


@seeded
@given(valid_events, st.integers(0, 200), st.binary(max_size=3))
def test_damaged_bytes_are_refused_or_valid(event, at, noise):
    data = encode(event)
    with suppress(BadInput):
        assert_valid(decode(data[:at] + noise + data[at + 1 :]))


@seeded
@given(valid_events, st.sampled_from(Event.__struct_fields__), values)
def test_any_value_in_any_field_is_refused_or_valid(event, field, value):
    with suppress(BadInput):
        assert_valid(from_record(json.loads(encode(event)) | {field: value}))


@pytest.mark.parametrize("number", [0, 7, -7, 2**53 + 1, 10**40 + 1])
def test_a_number_and_its_digits_are_one_id(number):
    assert decode(b'{"id": %d, "text": "", "label": 3}' % number) == Event(str(number), "", label="3")


def test_the_key():
    assert decode(None, b"a") == Event("a", deleted=True)
    assert decode(b'{"text": "x", "extra": [1]}', b"a") == Event("a", "x")
    assert decode(b'{"id": 7, "text": "x"}', b"7").id == "7"
    for value, key, reason in [
        (b'{"id": "b", "text": "x"}', b"a", "contradicts"),
        (None, None, "no key"),
        (None, b"\xff", "UTF-8"),
    ]:
        with pytest.raises(BadInput, match=reason):
            decode(value, key)


def test_a_delete_keeps_no_words():
    event = from_record({"id": "a", "deleted": True, "text": "secret", "meta": {"a": 1}, "version": 5})
    assert encode(event) == b'{"id":"a","version":5,"deleted":true}'


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"", "not valid JSON"),
        (b"[]", "Expected `object`"),
        (b'{"text": "x"}', "no `id`"),
        (b'{"id": "", "text": "x"}', "empty"),
        (b'{"id": true, "text": "x"}', "`id`"),
        (b'{"id": 1.5, "text": "x"}', "`id`"),
        (b'{"id": %s, "text": "x"}' % (b"9" * 5000), "`id`"),
        (b'{"id": 1, "txet": "x", "meta": {}}', "no `text`"),
        (b'{"id": 1, "text": "\xff"}', "UTF-8"),
        (b'{"id": 1, "text": "\\ud800 alone"}', "surrogate"),
        (b'{"id": 1, "text": "", "version": -1}', "version"),
        (b'{"id": 1, "text": "", "version": 9223372036854775808}', "version"),
        (b'{"id": 1, "text": "", "meta": {"a": NaN}}', "not valid JSON"),
        (b'{"id": 1, "text": "", "meta": {"a": 1e999}}', "out of range"),
        (b'{"id": 1, "text": "", "meta": %s}' % nested(events.MAX_META_DEPTH + 1), "nested"),
        (b'{"id": 1, "text": "", "meta": %s}' % nested(100_000), "nested"),
        (b'{"id": 1, "text": "", "other": %s}' % nested(100_000), "nested"),
        (b'{"id": 1, "patch": true}', "`meta` alone"),
        (b'{"id": 1, "patch": true, "meta": {}, "text": "x"}', "`meta` alone"),
        (b'{"id": 1, "patch": true, "meta": {}, "deleted": true}', "both"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_refusals_name_their_cause(value, reason):
    with pytest.raises(BadInput, match=reason):
        decode(value)


@pytest.mark.parametrize("field", ["id", "text", "title", "label"])
def test_limits_count_bytes(field):
    longest = "é" * (getattr(events, f"MAX_{field.upper()}_BYTES") // 2)
    assert getattr(from_record({"id": "a", "text": "", field: longest}), field) == longest
    with pytest.raises(BadInput, match=f"`{field}` is .* over the limit"):
        from_record({"id": "a", "text": "", field: longest + "x"})


def test_python_values():
    meta = {"day": date(2026, 1, 2), "tags": ("a",), "deep": json.loads(nested(events.MAX_META_DEPTH - 1))}
    event = from_record({"id": UUID(int=1), "text": "", "meta": meta, "ignored": object()})
    assert event == Event(str(UUID(int=1)), "", meta=meta | {"day": "2026-01-02", "tags": ["a"]})


def test_python_values_that_json_cannot_carry():
    loop = {}
    loop["self"] = loop
    for meta in [{"a": [float("nan")]}, {"\ud800": 1}, {"a": object()}, {1: 2}, loop, {"a": "x" * 70_000}]:
        with pytest.raises(BadInput):
            from_record({"id": "a", "patch": True, "meta": meta})
    for record in [None, {"id": "\udc80", "text": ""}, {"id": 10**5000, "text": ""}, {"id": "a", "text": b"x"}]:
        with pytest.raises(BadInput):
            from_record(record)


def test_importing_the_readers_loads_nothing_heavy():
    heavy = {"numpy", "numba", "torch", "pypdfium2", "docx", "selectolax"}
    code = f"import sys, nearkin.readers; print({heavy} & set(sys.modules))"
    root = Path(events.__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).strip() == "set()"
