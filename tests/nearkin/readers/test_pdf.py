import pytest

from tests.nearkin.readers.samples import lines, pdf


def drawn(text):
    return b"BT /F 12 Tf 20 200 Td %s ET" % text


def words_set_left_to_right(word):
    """As browsers print a right-to-left word: drawn from its last letter, each with the text that it stands for."""
    glyphs = (
        b"/Span<</ActualText<FEFF%s>>>BDC (n) Tj EMC" % letter.encode("utf-16-be").hex().encode() for letter in word
    )
    return drawn(b" ".join(reversed(list(glyphs))))


TEXTS = {
    "accents": (drawn(b"[(Schr) -111 (\xa8) 444 (odinger fac) 416 (\xb8) -83 (ade)] TJ"), "Schrödinger façade"),
    "no accents": (lines(b"it\xb4s `code` x^a"), "it´s `code` x^a"),
    "a mark": (drawn(b"(ipv6 melatonin) Tj /F 8 Tf 4 Ts (3) Tj"), "ipv6 melatonin 3"),
    "a syllable": (lines(b"a cli-", b"mate"), "a climate"),
    "known whole": (lines(b"moonlight, moon-", b"light"), "moonlight, moonlight"),
    "known apart": (lines(b"e-mail or an e-", b"mail"), "e-mail or an e-mail"),
    "a name": (lines(b"the anti-", b"Nazi"), "the anti-Nazi"),
    "in doubt": (lines(b"a carbon-", b"neutral"), "a carbon-neutral carbonneutral"),
    "Hebrew": (words_set_left_to_right("שלום"), "שלום"),
    "Arabic": (words_set_left_to_right("العالم"), "العالم"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_words_as_they_are_read(read_file, name):
    drawing, text = TEXTS[name]
    assert read_file("a.pdf", pdf(drawing))[0].text == text


def test_a_forms_answers_but_not_its_secrets(read_file):
    annotations = [
        b"/Subtype/Widget/FT/Tx/T(a)/V(flooded cellar)",
        b"/Subtype/Widget/FT/Ch/Ff 131072/T(b)/V(storm)",
        b"/Subtype/FreeText/Contents(typed)",
        b"/Subtype/Widget/FT/Tx/Ff 8192/T(c)/V(password)",
        b"/Subtype/Widget/FT/Tx/F 2/T(d)/V(hidden)",
        b"/Subtype/Widget/FT/Btn/T(e)/V/Off",
    ]
    assert read_file("a.pdf", pdf(lines(b"Claim"), annotations=annotations))[0].text.split() == [
        *["Claim", "flooded", "cellar", "storm", "typed"]
    ]


JUNK = ["untitled", "Untitled-1", "about:blank", "Microsoft Word - x.doc", "10811.exe", "PowerPoint Presentation", "-"]
MEANT = ["1984", "Untitled thoughts", "Learning Node.js", "About: tides", "Document retrieval"]


@pytest.mark.parametrize(("stated", "title"), [*((junk, "a") for junk in JUNK), *zip(MEANT, MEANT, strict=True)])
def test_a_junk_title_gives_way_to_the_files_name(read_file, stated, title):
    assert read_file("a.pdf", pdf(lines(b"x"), stated.encode() + b"\\000"))[0].title == title
