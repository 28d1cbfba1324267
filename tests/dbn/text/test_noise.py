import base64
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbn.text.analyzer import analyze
from dbn.text.hashing import code_points, offsets_of
from dbn.text.noise import cleaned
from dbn.text.scan import noise_in

PICTURE = random.Random(0).randbytes(3001)
EVERY_KIND = 7


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('<p class="x">Tea<br>and <b>s</b>cones&nbsp;at the caf&eacute;</p>', "tea and scones at the café"),
        ("<!DOCTYPE html><style>p {color: red}</style><!-- hidden --><td>a</td><td>b</td>", "a b"),
        ('<span>one</span><span>two</span><img src="a.png" alt="Three">', "one two three"),
        ("<dish><o:p></o:p>Soup</dish>", "soup"),
        ("map<Key> <stdio.h> cp <source> <a@b.org>", "map key stdio h cp source a b org"),
        ("if n<p and q>1", "if n p and q 1"),
        ("&lt;Table&gt; <!-- unclosed", "table unclosed"),
        ("\x1b[1;32mpass\x1b[0med\x1b[2Jnext \x1b]0;title\x07end", "passed next end"),
        (r"\033[31mfail\033[0m [33mwarn[0m", "fail warn"),
        ("a<br/>b<hr >c&#233;", "a b cé"),
        ("rate(x[5m])", "rate x 5m"),
        (f"a ![](data:image/png;base64,{base64.b64encode(PICTURE).decode()}) b", "a b"),
        (f"a\n{base64.encodebytes(PICTURE).decode()}Dear", "a dear"),
        (f"a\n{base64.encodebytes(PICTURE[:3000]).decode()}\nb", "a b"),
        (f"a {base64.urlsafe_b64encode(PICTURE * 100).decode()} b", "a b"),
        ("src/main/java/org/example/storage/backend/Cache/Reader/Writer/Other", None),
        ("0123456789abcdef" * 4, None),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_is_not_words_is_left_out(text, words):
    assert analyze([text]).words(0) == (words.split() if words else text.lower().split("/"))


pieces = [*"<>/&;#[m0 \n\x1bé", "<b>", "</b>", "&lt;", "[0m", "[39m", "aB3" * 10, "aB3" * 20, "data:;base64,", " " * 50]


@given(st.lists(st.lists(st.sampled_from(pieces), max_size=12).map("".join), max_size=4))
def test_the_scan_of_a_text_is_the_same_wherever_it_lies_in_its_batch(batch):
    def scan(texts):
        return noise_in(code_points("".join(texts)), offsets_of(texts)).tolist()

    assert scan([" " * 4000, *batch])[1:] == scan(batch) == [scan([text])[0] for text in batch]


def test_memory_for_many_tags_is_a_small_multiple_of_the_text():
    text = "<p>ab" * 20_000
    tracemalloc.start()
    assert len(cleaned(text, EVERY_KIND)) == 60_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * len(text)
