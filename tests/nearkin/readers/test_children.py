import multiprocessing
import os
import signal
import time
import zlib
from pathlib import Path

import pytest

from nearkin.readers import Refusal, children, documents, markup, read, total_bytes, webpage
from nearkin.readers.mapping import Mapping
from nearkin.readers.source import Content
from tests.nearkin.readers.samples import epub, lines, pdf, word


def spin():
    while True:
        pass


FAULTS = {
    "crash": (lambda: os.kill(os.getpid(), signal.SIGSEGV), "crashed"),
    "hoard": (lambda: bytes(2 << 30), "memory"),
    "spin": (spin, "takes over the limit"),
    "sleep": (lambda: time.sleep(600), "takes over the limit"),
}


@pytest.fixture
def read_folder(tmp_path, monkeypatch):
    """Each PDF holds the name of a fault, or else its reader answers with its own process id."""

    def extract(file):
        if fault := FAULTS.get(text := file.read().decode()):
            fault[0]()
        return Content(str(os.getpid()), text)

    def read_folder(texts):
        for number, text in enumerate(texts):
            (tmp_path / f"{number:03}.{'pdf' if number % 7 != 6 else 'txt'}").write_text(text)
        return read([str(tmp_path)], Mapping(), read_folder.increments.append)

    read_folder.increments = []
    monkeypatch.setitem(documents._BINARY, ".pdf", extract)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3))
    return read_folder


def test_a_folder_uses_every_core_and_keeps_its_order(read_folder, tmp_path):
    texts = [f"{number} " * (100_000 if number % 10 == 0 else 1) + "end" for number in range(100)]
    found = list(read_folder(texts))
    assert [event.text for event in found] == texts
    assert len({event.title for event in found if event.id.endswith(".pdf")} - {str(os.getpid())}) == 3
    assert sum(read_folder.increments) == total_bytes([str(tmp_path)])
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_costs_one_file(read_folder, monkeypatch, fault):
    monkeypatch.setattr(children, "BASE_SECONDS", 0.1)
    texts = ["a", fault, *"bcdefghij"]
    found = list(read_folder(texts))
    refusal = found.pop(texts.index(fault))
    assert refusal.source.endswith("001.pdf")
    assert FAULTS[fault][1] in refusal.reason
    assert [event.text for event in found] == [*"abcdefghij"]


def test_children_end_with_a_reader_that_is_dropped(read_folder):
    found = read_folder(["a", "sleep"])
    next(found)
    assert len(multiprocessing.active_children()) == 2
    del found
    assert not multiprocessing.active_children()


def test_a_pdf_that_unpacks_past_the_cap(read_file, monkeypatch):
    monkeypatch.setattr(children, "MAX_MEMORY_BYTES", 64 << 20)
    packer = zlib.compressobj(1)
    once = b"".join([packer.compress(lines(b"x")), *(packer.compress(b" " * 2**20) for _ in range(80)), packer.flush()])
    [refusal] = read_file("a.pdf", pdf(once, stream=b"/Filter/FlateDecode"))
    assert "64 MiB of memory" in refusal.reason


MANY_TAGS = {
    "a.html": "<p>a" * 200_000,
    "a.md": "*a* " * 100_000,
    "a.epub": epub({"two.xhtml": "<p>a" * 200_000}),
    "a.docx": word("<w:p/>" * 400_000 + "<w:t>a</w:t>"),
}


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="only Linux enforces the cap")
@pytest.mark.parametrize("name", MANY_TAGS)
def test_memory_follows_the_piece_and_not_the_tags(read_file, monkeypatch, name):
    """A tree of any of these takes over 50 MiB."""
    monkeypatch.setattr(children, "MAX_MEMORY_BYTES", 32 << 20)
    monkeypatch.setattr(webpage, "PIECE_TAGS", 5000)
    monkeypatch.setattr(markup, "PIECE_BYTES", 10_000)
    [event] = read_file(name, MANY_TAGS[name])
    assert not isinstance(event, Refusal)
    assert event.text.endswith("a")
