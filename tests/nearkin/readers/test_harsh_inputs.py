"""Whatever the bytes, a reader gives items, and no row of a table goes unmentioned."""

import random
from contextlib import suppress

import pytest

from nearkin.readers import Refusal, markup
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event

PARTS = [
    *["---\n", "+++\n", "{", "}", "{{", "%}", '"', "'", "\n", "\r", ": ", " = ", ",", "\t", ";", "[", "]", "\\", "`"],
    *["id", "text", "title", "tags", "meta", "deleted", "1.0", "NaN", "1/2/2026", "&a ", "*a", "<<", "? ", "- ", "é"],
    *["<p>", "<sup>", "<!--", "<main>", "<frameset>", "\ufeff", "import ", "<meta charset=", "\u2028", "\x1b"],
]


def drawn(rng):
    return "".join(rng.choices(rng.sample(PARTS, 8), k=rng.randrange(25)))


@pytest.mark.parametrize("extract", [markup.markdown, markup.mdx, markup.html])
def test_markup(extract):
    rng = random.Random(0)
    for _ in range(1000):
        opening, closing = rng.choice([("", ""), ("---\ntags: ", "\n---\n"), ("+++\n", "\n+++\n"), ('{"', '":1}')])
        with suppress(BadInput):
            assert isinstance(extract(f"{opening}{drawn(rng)}{closing}{drawn(rng)}".encode()).text, str)


@pytest.mark.parametrize(
    ("name", "opening"),
    [("a.csv", ""), ("a.csv", "id,text,meta,deleted\n"), ("a.tsv", "text\tx\n"), ("a.json", '[{"id":1,"text":"",')],
)
def test_records(read_file, name, opening):
    rng = random.Random(0)
    assert all(read_file(name, opening + drawn(rng)) for _ in range(300))


@pytest.mark.parametrize("delimiter", ",\t")
def test_rows_written_with_no_quoting_are_read_or_refused(read_file, delimiter):
    rng = random.Random(0)
    for _ in range(300):
        texts = rng.choices(["a", "b c", '"a', 'a"', '"a" b', 'a "b" c', '"a"'], k=6)
        found = read_file(
            "a.csv", "".join(f"{id}{delimiter}{text}\n" for id, text in [("id", "text"), *enumerate(texts)])
        )
        assert sum(isinstance(item, Event) for item in found) == 6 or any(isinstance(item, Refusal) for item in found)
