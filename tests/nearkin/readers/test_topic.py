import base64
import io
import json
import threading
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest

from nearkin.readers import topic
from nearkin.readers.mapping import Partial
from nearkin.readers.topic import TopicReader
from nearkin.schema.errors import BadInput, Unavailable
from nearkin.schema.events import Event
from nearkin.settings import Settings

MARK = "__debezium_unavailable_value"


def read(key, value, **settings):
    value = json.dumps(value).encode() if isinstance(value, dict) else value
    return TopicReader(Settings(**settings)).read(key, value, native=False)


def framed(number, data):
    return b"\0" + number.to_bytes(4) + data


@pytest.mark.parametrize(
    ("key", "id"),
    [
        ((1).to_bytes(8), "1"),
        ((-5).to_bytes(8, signed=True), "-5"),
        ((2**62 + 7).to_bytes(8), str(2**62 + 7)),
        ((300).to_bytes(4), "300"),
        (b"Struct{id=1}", "1"),
        (b"Struct{tenant=a, b,id=x,y}", "x,y"),
        (framed(9, b'{"id": 4}'), "4"),
        (b"12345678", "12345678"),
    ],
)
def test_a_tombstones_key_is_read_under_a_mapping(key, id):
    assert read(key, None, text_field="body") == Event(id, deleted=True)


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        (framed(1, b"\x02"), "NEARKIN_SCHEMA_REGISTRY"),
        (framed(1, b"\x04ab"), "key_format=long"),
        (bytes(range(1, 17)), "no Integer or Long"),
        (b"Struct{other=1}", "holds no `id`"),
        (b"Struct{id=a,id=b}", "cannot tell"),
        (b"Struct{id=[B@1b6d3586}", "cannot tell"),
    ],
)
def test_a_key_that_cannot_be_told_is_refused(key, reason):
    with pytest.raises(BadInput, match=reason):
        read(key, None, text_field="body")


@pytest.mark.parametrize("key", [(1).to_bytes(8), b"Struct{id=1}", b'{"id": 1}', b'"1"', framed(1, b"\x02")])
def test_without_a_mapping_such_a_key_is_refused(key):
    with pytest.raises(BadInput, match="not an id in plain text"):
        read(key, None)


def test_the_key_format_settles_a_doubt():
    assert read(framed(1, b"\x04ab"), None, key_format="long").id == str(int.from_bytes(b"\x01\x04ab"))
    assert read(b"Struct{id=1}", None, key_format="text").id == "Struct{id=1}"


@pytest.mark.parametrize("settings", [{}, {"meta_fields": "lang"}])
def test_a_flattened_row(settings):
    assert read(b'{"id": 1}', {"id": 1, "text": "", "version": 0, "__deleted": "true"}, **settings) == Event(
        "1", deleted=True
    )
    assert read(b'{"id": 1}', {"id": 1, "text": "x", "__deleted": "false"}, **settings) == Event("1", "x")
    assert read(None, {"id": 1, "text": MARK}, **settings).text is True


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        ({"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}, "+x4=", -12.5),
        ({"name": "io.debezium.data.VariableScaleDecimal"}, {"scale": 0, "value": "Kg=="}, 42),
        ({"name": "io.debezium.time.Date"}, 20513, "2026-03-01"),
        ({"name": "io.debezium.time.MicroTimestamp"}, 1_000_001, "1970-01-01T00:00:01.000001"),
        ({"name": "io.debezium.time.MicroTimestamp"}, 9223372036825200000, "9999-12-31T23:59:59.999999"),
        ({"name": "org.apache.kafka.connect.data.Timestamp"}, -1000, "1969-12-31T23:59:59"),
        ({"name": "io.debezium.data.Json"}, '{"a": [1]}', {"a": [1]}),
        ({"type": "array", "items": {"name": "io.debezium.time.Date"}}, [0, None], ["1970-01-01", None]),
        ({"type": "string"}, "Kg==", "Kg=="),
    ],
)
def test_a_value_is_read_as_its_schema_says(schema, value, expected):
    row = {"fields": [schema | {"field": "x"}]}
    after = {"id": 1, "text": "", "x": value}
    change = {"schema": {"fields": [row | {"field": "after"}]}, "payload": {"op": "c", "after": after}}
    assert read(None, change, envelope="debezium", meta_fields="x").meta == {"x": expected}
    assert read(None, {"schema": row, "payload": after}, meta_fields="x").meta == {"x": expected}


def test_without_a_schema_the_connectors_settings_are_named(caplog):
    after = {"id": 1, "text": "", "attrs": '{"lang": "en"}', "price": "Kg=="}
    event = read(None, {"op": "c", "after": after}, envelope="debezium", meta_fields="attrs.lang,price")
    assert event.meta == {"lang": "en", "price": "Kg=="}
    assert "schemas.enable=true" in caplog.text and "decimal.handling.mode" in caplog.text


@pytest.mark.parametrize("mark", [MARK, [MARK], list(MARK.encode()), base64.b64encode(MARK.encode()).decode()])
def test_no_placeholder_is_taken_as_a_value(mark):
    change = read(
        None, {"op": "u", "after": {"id": 1, "text": "x", "a": mark}}, envelope="debezium", meta_fields="a,a.b"
    )
    assert isinstance(change, Partial) and (change.meta, change.event.meta) == (["a", "b"], None)


def test_too_many_values_are_refused_before_they_are_built(monkeypatch):
    monkeypatch.setattr(topic, "MAX_VALUES", 100)
    assert read(None, {"id": 1, "body": '[,{"' * 200}, text_field="body").text == '[,{"' * 200
    for item in ([], ""):
        with pytest.raises(BadInput, match="over 100 JSON values"):
            read(None, {"id": 1, "body": "", "other": [item] * 101}, text_field="body")


def test_a_record_may_be_large_only_by_its_escapes(monkeypatch):
    monkeypatch.setattr(topic, "MAX_VALUES", 100)
    monkeypatch.setattr(topic, "MAX_UNESCAPED_BYTES", 1000)
    assert len(read(None, {"id": 1, "text": "\1" * 900}).text) == 900
    for text in ("a" * 1000, "\\u" * 400):
        with pytest.raises(BadInput, match="without escapes"):
            read(None, {"id": 1, "text": text})


ROW = {
    "type": "record",
    "name": "db.Value",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "body", "type": ["null", "string"]},
        {"name": "day", "type": ["null", {"type": "int", "connect.name": "io.debezium.time.Date"}]},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ],
}
ENVELOPE = {
    "type": "record",
    "name": "db.Envelope",
    "fields": [{"name": "after", "type": ["null", "db.Value"]}, {"name": "op", "type": "string"}],
}
DAY = {"oneOf": [{"type": "null"}, {"type": "integer", "title": "io.debezium.time.Date"}]}
ANSWERS = {
    "/schemas/ids/1": {"schema": json.dumps({"type": "record", "name": "Key", "fields": ROW["fields"][:1]})},
    "/schemas/ids/2": {
        "schema": json.dumps(ENVELOPE),
        "references": [{"name": "db.Value", "subject": "row", "version": 1}],
    },
    "/subjects/row/versions/1": {"schema": json.dumps(ROW)},
    "/schemas/ids/3": {"schemaType": "JSON", "schema": json.dumps({"properties": {"day": DAY}})},
    "/schemas/ids/4": {"schemaType": "PROTOBUF", "schema": ""},
    "/schemas/ids/5": {"schema": '"string"'},
}


@pytest.fixture
def registry():
    """A stand-in that speaks the part of the registry's API that is used."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            allowed = self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:s3cr@t").decode()
            self.send_response(401 if not allowed else server.failure or (200 if self.path in ANSWERS else 404))
            self.end_headers()
            self.wfile.write(json.dumps(ANSWERS.get(self.path, {"error_code": 40403})).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.failure, server.url = None, f"http://me:s3cr%40t@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_avro_and_framed_json_go_through_the_mapping(registry):
    named, data = {}, io.BytesIO()
    fastavro.parse_schema(ROW, named)
    row = {"id": 7, "body": "x", "day": 20513, "price": Decimal("12.50"), "at": datetime(1970, 1, 2, tzinfo=UTC)}
    fastavro.schemaless_writer(data, fastavro.parse_schema(ENVELOPE, named), {"after": row, "op": "c"})
    settings = {"schema_registry": registry.url, "text_field": "body", "meta_fields": "day,price"}
    event = read(None, framed(2, data.getvalue()), envelope="debezium", version_field="at", **settings)
    assert (event.id, event.text, event.version) == ("7", "x", 86_400 * 10**6)
    assert event.meta == {"day": "2026-03-01", "price": 12.5}
    assert read(framed(1, b"\x0e"), None, **settings) == Event("7", deleted=True)
    assert read(framed(5, b"\x04ab"), None, schema_registry=registry.url) == Event("ab", deleted=True)
    assert read(None, framed(3, b'{"id": 1, "body": "x", "day": 1}'), **settings).meta == {"day": "1970-01-02"}
    for value, reason in ((framed(2, data.getvalue()[:-3]), "not Avro"), (framed(4, b"x"), "PROTOBUF")):
        with pytest.raises(BadInput, match=reason):
            read(None, value, **settings)
    with pytest.raises(BadInput, match="has no /schemas/ids/99"):
        read(None, framed(99, b"x"), **settings)


def test_a_registry_that_is_down_is_no_fault_of_the_record(registry, caplog):
    caplog.set_level("INFO")
    reader = TopicReader(Settings(schema_registry=registry.url))
    registry.failure = 503
    with pytest.raises(Unavailable, match="status 503") as caught:
        reader.read(framed(1, b"\x0e"), None, native=False)
    registry.failure = None
    assert reader.read(framed(1, b"\x0e"), None, native=False).id == "7"
    assert "s3cr" not in str(caught.value) + caplog.text
