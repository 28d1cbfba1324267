import gzip

import pytest

from nearkin.readers import Note, streams
from nearkin.schema.errors import BadInput

FILES = {
    "a.csv": "id,text\n1,plain\n2,crème €",
    "a.jsonl": '{"id": 1, "text": "plain"}\n{"id": 2, "text": "crème €"}',
    "a.json": '[{"id": 1, "text": "plain"},\n{"id": 2, "text": "crème €"}]',
    "a.md": "---\ntitle: é\n---\ncrème €",
    "a.html": "<meta charset=utf-8><p>crème €",
    "a.txt": "crème €",
}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("name", FILES)
def test_another_encoding_is_read_if_named_and_else_refused_whole(read_file, monkeypatch, name, encoding):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 5)
    content = FILES[name].encode(encoding)
    expected = read_file(name, FILES[name])
    assert expected[-1].text == "crème €"
    assert read_file(name, content, encoding=encoding) == expected
    assert read_file(name, gzip.compress(content), encoding=encoding) == expected
    if (name, encoding) != ("a.html", "utf-16"):
        [refusal] = read_file(name, content)
        assert "--encoding" in refusal.reason


def test_a_late_fault_keeps_the_whole_file_out(read_file):
    content = b"id,text\n" + b"1,plain\n" * 100_000 + b"2,\x81"
    [unnamed], [named] = read_file("a.csv", content), read_file("a.csv", content, encoding="cp1252")
    assert "line 100002" in unnamed.reason
    assert "not valid cp1252" in named.reason


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_an_unknown_encoding_stops_everything(read_file, encoding):
    with pytest.raises(BadInput, match="is unknown"):
        read_file("a.txt", "", encoding=encoding)


@pytest.mark.parametrize(("name", "content"), [("a.csv", "id,text\n"), ("a.json", "[]"), ("a.jsonl", "")])
def test_a_file_without_records_is_reported(read_file, name, content):
    assert read_file(name, content) == [Note(name, "it holds no records")]
