import gzip
import sys

import pytest

from nearkin.readers import Note
from tests.nearkin.readers.samples import epub, lines, pdf, word

# No password opens a file with these made-up keys.
ENCRYPT = b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%s)/U(%s)>>/ID[(a)(a)]" % (b"o" * 32, b"u" * 32)
BODY = """<w:p><w:pPr><w:pStyle w:val="Kop1"/><w:tabs><w:tab/></w:tabs></w:pPr><w:r><w:t>Tides</w:t></w:r></w:p>
    <w:p><w:r><w:t>moon</w:t></w:r><w:ins><w:r><w:t>light</w:t></w:r></w:ins><w:r><w:delText>beam</w:delText></w:r>
    <w:moveFrom><w:r><w:t>moved</w:t></w:r></w:moveFrom>
    <w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>3</w:t></w:r></w:p>
    <w:tbl><w:tr><w:tc><w:p><w:r><w:t>sea</w:t></w:r></w:p></w:tc></w:tr></w:tbl>"""
PAGE = "<title>Tides</title><nav>Home</nav><script>x()</script><p>moon<b>light</b><br>café &amp; sea<footer>Legal"
DRM = {"META-INF/encryption.xml": '<encryption><CipherReference URI="two.xhtml"/></encryption>'}
READABLE = {
    "a.pdf": (pdf(lines(b"bright moon")), "bright moon"),
    "a.pdf.gz": (gzip.compress(pdf(lines(b"moon")), mtime=0), "moon"),
    "a.docx": (word(BODY, title="Untitled document"), "Tides\nmoonlight 3 \nsea"),
    "strict.docx": (word(BODY, "http://purl.oclc.org/ooxml/wordprocessingml/main"), "Tides\nmoonlight 3 \nsea"),
    "b.docx": (word("<w:p><w:r><w:t>sea</w:t></w:r></w:p>", title="Tides"), "sea"),
    "a.epub": (epub(), "moon\n\nsea"),
    "a.html": (PAGE, "moonlight\ncafé & sea"),
    "b.htm": (f'<!--<meta charset=koi8-r>--><meta charset="latin1">{PAGE}'.encode("cp1252"), "moonlight\ncafé & sea"),
    "d.htm": (PAGE.encode("utf-16"), "moonlight\ncafé & sea"),
    "c.html": ("<div>Menu</div><main><h1>Tides</h1>sea</main>", "Tides\nsea"),
    "long.html": ("<title>Tides</title>" + "<div><p><br><img></div>" * 6000 + "sea", "sea"),
    "a.md": ("# Tides\n\n*café* [sea](https://example.org)", "Tides\ncafé sea"),
    "Tides.txt": ("\ufeffmoon\r\nsea\r\n", "moon\nsea"),
}
REFUSED = {
    "scan.pdf": (pdf(b"q 99 0 0 99 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"), "scanned"),
    "locked.pdf": (pdf(b"", trailer=ENCRYPT), "encrypted"),
    "locked.docx": (b"\xd0\xcf\x11\xe0", "encrypted"),
    "locked.epub": (epub(DRM), "DRM"),
    "a.pdf": (b"junk", "damaged"),
    "a.docx": (epub(), "damaged"),
    "b.docx": (word("", "urn:other"), "damaged"),
    "a.epub": (epub()[:200], "damaged"),
    "a.txt": (b"caf\xe9", "--encoding"),
    "b.txt": ("café".encode("utf-16"), "--encoding utf-16"),
    "a.html": (b"<p>caf\xe9", "--encoding"),
    "deep.html": ("<div>" * 6000 + "</div>" * 6000, "nested"),
    "deep.docx": (word("<w:sdt>" * 6000), "nested"),
    "deep.md": (">" * 6000 + " a", "nested"),
    "a.png": (b"", "not a type"),
}
WORDLESS = {
    "a.epub": epub(dict.fromkeys(("two.xhtml", "b/o ne.xhtml"), "<img src=a.png>")),
    "a.docx": word("<w:p/>"),
    "a.html": "<script>render()</script>...",
    "a.md": "---\ndraft: true\n---",
    "a": "",
}


@pytest.mark.parametrize("name", READABLE)
def test_title_and_text(read_file, name):
    content, text = READABLE[name]
    [event] = read_file(name, content)
    assert (event.title, event.text) == ("Tides", text)


@pytest.mark.parametrize("name", REFUSED)
def test_refused_by_name(read_file, name):
    content, reason = REFUSED[name]
    [refusal] = read_file(name, content)
    assert refusal.source == name
    assert reason in refusal.reason


@pytest.mark.parametrize("name", WORDLESS)
def test_a_file_without_words_is_reported(read_file, name):
    _, note = read_file(name, WORDLESS[name])
    assert note == Note(name, "it has no words, so only its title can be found")


@pytest.mark.parametrize("limit", ["archive.MAX_MARKUP_BYTES", "webpage.MAX_TAGS"])
def test_archives_unpack_within_limits(read_file, monkeypatch, limit):
    monkeypatch.setattr(f"nearkin.readers.{limit}", 1000)
    assert "over the limit" in read_file("a.epub", epub({"two.xhtml": "<p>" * 2000}))[0].reason
    assert "over the limit" in read_file("a.docx", word("<w:p/>" * 2000))[0].reason


def test_a_missing_library_gives_the_line_that_installs_it(read_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    assert "pip install 'nearkin[files]'" in read_file("a.pdf", b"")[0].reason
