import gzip
import io
import os
import sys

import pytest

from nearkin.readers import Refusal, Skipped, file_id, read, total_bytes
from nearkin.readers.mapping import Mapping
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event

RECORD = b'{"id": 1, "text": "x"}\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    files = {
        "b/notes.txt": b"two",
        "a/notes.txt": b"one",
        "c.jsonl.gz": gzip.compress(RECORD),
        "d.csv": b"no,such\n" * 100_000,
        "e.png": b"image",
        ".git/f.txt": b"hidden",
        "~$g.docx": b"lock",
    }
    for name, content in files.items():
        path = tmp_path / "docs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    monkeypatch.chdir(tmp_path)
    return tmp_path.resolve() / "docs"


def test_a_folder_is_walked_in_order_and_nothing_is_lost_in_silence(folder):
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "pipe")
    increments = []
    found = list(read(["docs"], Mapping(), increments.append))
    assert [item.text if isinstance(item, Event) else (type(item), item.source) for item in found] == [
        *["one", "two", "x"],
        (Refusal, "docs/d.csv"),
        *[(Skipped, f"docs/{name}") for name in ("e.png", "loop", "pipe")],
    ]
    assert sum(increments) == total_bytes(["docs"]) > 800_000


def test_a_files_id_is_the_same_however_it_is_reached(folder, monkeypatch):
    (folder.parent / "link").symlink_to(folder / "a")
    monkeypatch.chdir(folder / "b")
    spellings = [str(folder), "..", "../a/", "../b/../a/notes.txt", "../../link"]
    assert {next(read([path], Mapping())).id for path in spellings} == {str(folder / "a/notes.txt")}
    assert next(read(["."], Mapping())).id == file_id("notes.txt") == str(folder / "b/notes.txt")


@pytest.mark.parametrize("path", ["absent", ""])
def test_a_missing_path_raises_before_anything_is_read(folder, path):
    with pytest.raises(BadInput, match=f"cannot read {path}: No such file"):
        read(["docs", path], Mapping())


@pytest.mark.parametrize("content", [RECORD + b"{", gzip.compress(RECORD + b"{", mtime=0)])
def test_standard_input(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    event, refusal = read(["-"], Mapping())
    assert (event, refusal.source, total_bytes(["-"])) == (Event("1", "x"), "stdin:2", None)
    assert not sys.stdin.closed
