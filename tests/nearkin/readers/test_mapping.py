import json

import pytest

from nearkin.readers.mapping import Mapping
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event
from nearkin.settings import Settings


def mapping(**settings):
    return Mapping.from_settings(Settings(**settings))


def dumped(value, wrapped=False):
    return json.dumps({"schema": {"type": "struct"}, "payload": value} if wrapped else value).encode()


def test_the_default_mapping_is_the_native_format():
    assert mapping().decode(b'{"id": 1, "text": "x"}', b"1") == Event("1", "x")
    with pytest.raises(BadInput, match="contradicts"):
        mapping().decode(b'{"id": 1, "text": "x"}', b"2")


def test_nested_paths():
    mapped = mapping(
        id_field="doc.key",
        text_field="doc.lead, doc.parts,absent",
        title_field="doc.name",
        version_field="at",
        meta_fields="doc.lang,by=user.name,flat.key,absent",
    )
    doc = {"key": 2**53 + 1, "lead": "a", "parts": ["b", None, "c"], "name": 1984, "lang": "en"}
    record = {"doc": doc, "at": "1970-01-01T01:00:01+01:00", "user": {"name": "u"}, "flat.key": 0}
    expected = Event(str(2**53 + 1), "a\n\nb\n\nc", "1984", None, {"lang": "en", "by": "u", "key": 0}, 10**6)
    assert mapped.decode(dumped(record), b"a tenant, not the id") == mapped.event(record) == expected


def test_fields_that_are_not_named_keep_their_native_meaning():
    mapped = mapping(text_field="body")
    assert mapped.event({"id": 1, "body": None, "title": "t", "meta": {"a": 1}}) == Event("1", "", "t", meta={"a": 1})
    assert mapped.event({"id": 1, "deleted": 1, "version": "4"}) == Event("1", version=4, deleted=True)
    assert mapped.event({"id": 1, "patch": True, "meta": {"a": None}}) == Event("1", meta={"a": None}, patch=True)
    assert mapped.event({"id": 1, "picked": [2]}) == Event("1", picked=["2"])
    assert mapping(version_field="-").event({"id": 1, "text": "", "version": "1.0"}) == Event("1", "")


@pytest.mark.parametrize("key", [b"7", b'"7"', b'{"key": 7}', b'{"doc": {"key": 7}}'])
def test_the_id_in_a_key(key):
    mapped = mapping(id_field="doc.key")
    assert mapped.decode(None, key) == Event("7", deleted=True)
    assert mapped.decode(b'{"text": "x"}', key) == Event("7", "x")


@pytest.mark.parametrize(
    ("settings", "value", "reason"),
    [
        ({"text_field": "a.b"}, b'{"id": 1, "a": 3}', "no `a.b`"),
        ({"text_field": "a"}, b'{"id": 1, "a": {}}', "must hold a string"),
        ({"id_field": "key"}, b'{"id": 1, "text": ""}', "no `key`"),
        ({"id_field": "key"}, b"null", "object"),
        ({"id_field": "key"}, None, "key holds no"),
        ({"version_field": "rev"}, b'{"id": 1, "text": ""}', "no `rev`"),
        ({"version_field": "rev"}, b'{"id": 1, "text": "", "rev": "soon"}', "no whole number"),
        ({"meta_fields": "a.name,b.name"}, b"{}", "rename one"),
        ({"envelope": "debezium"}, b'{"op": "t"}', "only by ingest"),
        ({"envelope": "debezium"}, b'{"op": "m"}', "`op` is 'm'"),
        ({"envelope": "debezium"}, b'{"op": "c", "after": null}', "`after`"),
    ],
)
def test_refusals(settings, value, reason):
    with pytest.raises(BadInput, match=reason):
        mapping(**settings).decode(value)


@pytest.mark.parametrize("wrapped", [False, True])
def test_debezium(wrapped):
    mapped = mapping(envelope="debezium", text_field="body", meta_fields="lang", version_field="$.source.lsn")
    key = dumped({"id": 7}, wrapped)

    def change(op, **rows):
        return mapped.decode(dumped({"op": op, "source": {"lsn": 9}, **rows}, wrapped), key)

    for op in "cru":
        assert change(op, after={"id": 7, "body": "x", "lang": "en"}) == Event("7", "x", meta={"lang": "en"}, version=9)
    assert change("d", before={"id": 7}) == change("d", before=None) == Event("7", version=9, deleted=True)
    assert mapped.decode(None, key) == mapped.decode(dumped(None, wrapped), key) == Event("7", deleted=True)
    unchanged = {"id": 7, "body": "__debezium_unavailable_value", "lang": None}
    assert change("u", after=unchanged) == Event("7", meta={"lang": None}, version=9, patch=True)


def test_a_debezium_delete_does_not_trust_the_old_rows_version():
    mapped = mapping(envelope="debezium", version_field="rev")
    assert mapped.event({"op": "d", "before": {"id": 7, "rev": 0}}) == Event("7", deleted=True)
