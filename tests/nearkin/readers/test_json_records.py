import gzip
import json
import random

import pytest

from nearkin.readers import Note, Refusal, json_fields, json_records, json_splitter
from nearkin.schema.events import Event

A, B = '{"id": 1, "text": "é ]}"}', '{"id": "b", "text": ""}'
BOTH = [Event("1", "é ]}"), Event("b", "")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.jsonl", f"\ufeff{A}\r\n\r\n\ufeff{B}"),
        ("D.NDJSON.GZ", gzip.compress(f"{A}\n{B}\n".encode(), mtime=0)),
        ("d.jsonl", f"[\n{A},\n{B}\n]"),
        ("d.json", f"\ufeff[{A},{B}]\r\n"),
        ("d.json", f"{A}\n{B}"),
    ],
)
def test_the_same_records_however_they_are_saved(read_file, name, content):
    assert read_file(name, content) == BOTH


@pytest.mark.parametrize("chunk", [3, 7, 64])
@pytest.mark.parametrize("indent", [None, 2])
def test_records_are_cut_right_wherever_a_chunk_ends(read_file, monkeypatch, chunk, indent):
    monkeypatch.setattr(json_splitter, "CHUNK_BYTES", chunk)
    rng = random.Random(chunk)
    texts = ["".join(rng.choices('"\\[]{},\n aé', k=rng.randrange(30))) for _ in range(100)]
    records = [{"id": 2**70 + i, "text": text, "meta": {"a": [[text]]}} for i, text in enumerate(texts)]
    expected = [Event(str(r["id"]), r["text"], meta=r["meta"]) for r in records]
    assert read_file("d.json", json.dumps(records, indent=indent, ensure_ascii=False)) == expected


@pytest.mark.parametrize("broken", ['{"id": 2, "text": "5" disk"}', '{"id": 2 "text": ""}', '{"id": 2}', "7", "[1]"])
@pytest.mark.parametrize(("name", "layout"), [("d.jsonl", "{}\n{}\n{}"), ("d.json", "[{},\n{},\n{}]")])
def test_a_broken_record_spoils_no_other(read_file, broken, name, layout):
    first, refusal, last = read_file(name, layout.format(A, broken, B))
    assert ([first, last], refusal.source) == (BOTH, f"{name}:2")


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("d.json", f"[{A},{B}", "cut short"),
        ("d.json", f'[{A},{B},\n{{"id": "c', "line 2 never closes"),
        ("d.jsonl.gz", gzip.compress(f"{A}\n{B}\n".encode(), mtime=0)[:-4], "to its end"),
    ],
)
def test_a_file_cut_short_says_so(read_file, name, content, reason):
    *good, refusal = read_file(name, content)
    assert good == BOTH
    assert reason in refusal.reason


@pytest.mark.parametrize("count", [1, 3, 2000])
def test_other_field_names_are_one_refusal(read_file, count):
    content = '{"key": 1, "body": "x"}\n' * count
    [refusal] = read_file("d.jsonl", content)
    assert "'key', 'body': choose with --id-field and --text-field" in refusal.reason
    assert read_file("d.jsonl", content, id_field="key", text_field="body") == [Event("1", "x")] * count


def test_a_bad_first_line_keeps_its_place(read_file):
    assert read_file("d.jsonl", f'{{"text": ""}}\n{A}') == [Refusal("d.jsonl:1", "no `id`"), BOTH[0]]


def test_queries_need_no_id(read_file):
    assert read_file("q.jsonl", f'{A}\n{{"text": "x"}}', need_id=False) == [BOTH[0], Event("q.jsonl:2", "x")]


def test_other_fields_are_meta_unless_there_is_one(read_file):
    content = """{"ID": 1, "Text": "x", "Private": true, "gone": null, "Version": "beta"}
        {"id": 2, "text": "x"}
        {"id": 1, "patch": true, "Private": null}
        {"id": 3, "text": "x", "meta": {"a": 1}, "private": true}"""
    *found, note = read_file("d.jsonl", content)
    assert [event.meta for event in found] == [{"Private": True, "Version": "beta"}, None, {"Private": None}, {"a": 1}]
    assert isinstance(note, Note)
    assert "'private'" in note.reason


@pytest.mark.parametrize(("chosen", "meta"), [(None, {"Lang": "en", "n": 1}), ("lang", {"lang": "en"}), ("-", None)])
def test_other_fields_under_a_mapping(read_file, chosen, meta):
    content = '{"id": 1, "post": {"body": "x"}, "Lang": "en", "n": 1}'
    assert read_file("d.json", content, text_field="post.body", meta_fields=chosen) == [Event("1", "x", meta=meta)]


def test_too_many_other_fields_name_the_flag(read_file):
    assert "--meta-fields" in read_file("d.json", json.dumps({"id": 1, "text": "", "html": "x" * 70_000}))[0].reason


@pytest.mark.parametrize("text_field", [None, "text,more"])
def test_what_pandas_and_databases_write(read_file, text_field):
    content = """{"id": 1.0, "text": "NaN", "label": 2.0, "version": NaN, "rating": NaN, "deleted": "f"}
        {"id": 2.0, "text": null, "title": "Ice"}
        {"id": 3, "text": "x", "Deleted": "Yes"}
        {"id": 4, "text": "x", "deleted": 1}
        {"id": 5, "text": "x", "deleted": "soon"}
        {"id": 1e17, "text": "x"}"""
    *found, unsure, rounded = read_file("d.jsonl", content, text_field=text_field)
    assert found == [Event("1", "NaN", label="2"), Event("2", "", "Ice"), *(Event(id, deleted=True) for id in "34")]
    assert "neither true nor false" in unsure.reason
    assert "`id`" in rounded.reason


def test_long_and_endless_records(read_file, monkeypatch):
    for name, value in {"MAX_RECORD_BYTES": 100, "MAX_LINE_BYTES": 1000, "CHUNK_BYTES": 10}.items():
        monkeypatch.setattr(json_records, name, value)
        monkeypatch.setattr(json_splitter, name, value, raising=False)
    first, long, last, endless = read_file("d.jsonl", f"{A}\n{'x' * 500}\n{B}\n{'x' * 5000}")
    assert ([first, last], long.source) == (BOTH, "d.jsonl:2")
    assert "line 4 runs past" in endless.reason
    assert "over the limit" in read_file("d.json", "[" * 5000)[0].reason


def test_a_record_of_too_many_values_is_never_parsed(read_file, monkeypatch):
    monkeypatch.setattr(json_fields, "MAX_VALUES", 100)
    records = [{"id": 1, "text": "", "a": [[]] * 60}, {"id": 2, "text": '",[{' * 200, "a": [0] * 90}]
    refusal, last = read_file("d.json", json.dumps(records))
    assert ("values" in refusal.reason, last.id) == (True, "2")


@pytest.mark.parametrize("text_field", [None, "text,more"])
def test_picks_pass_through(read_file, text_field):
    content = """{"id": 1, "picked": [2]}
        {"id": 1, "picked": ["2"], "at": "noon"}
        {"id": 1, "text": "x", "picked": true}"""
    picks, document = Event("1", picked=["2"]), Event("1", "x", meta={"picked": True})
    assert read_file("d.jsonl", content, text_field=text_field) == [picks, picks, document]
