"""No text and no stored bag may take a kernel out of its buffers, or cost more than its size."""

import tracemalloc
import unicodedata

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dbn.model.lexicon import Lexicon
from dbn.text import analyzer
from dbn.text.analyzer import analyze, terms_of
from dbn.text.bags import Bags, hash_words
from tests.dbn.text.harsh import harsh_text


def same(terms, others):
    return all(np.array_equal(a, b) for a, b in zip(terms, others, strict=True))


@given(st.lists(harsh_text, max_size=3))
@example(["я-1" * 24 + " " + "ж-1" * 24])
def test_harsh_texts_read_back_as_they_were_made(batch):
    made = analyze(batch)
    stored = Bags.from_blobs(made.blobs())
    assert same(made.terms, stored.terms) and same(made.terms, terms_of(batch))
    assert np.array_equal(hash_words([w for row in range(len(batch)) for w in stored.words(row)]), made.terms.hashes)
    assert made.blobs() == [analyze([text]).blobs()[0] for text in batch]


@given(st.lists(st.binary(max_size=60), min_size=1, max_size=4))
@example([b"\xff\xff\xff\xff\x40", b"\xf6\xc0\x06\x80", b"\xe8\x0d\x00"])  # past Unicode, a surrogate, a NUL
def test_damaged_bags_can_be_spelt_and_fitted(blobs):
    bags = Bags.from_blobs(blobs)
    words = bags.spell(np.ones(len(bags.terms.hashes), np.bool_))
    assert np.array_equal(hash_words(words), bags.terms.hashes)
    assert all(word.encode().split() in ([], [word.encode()]) for word in words)
    assert np.isfinite(Lexicon.fit(bags).weigh(bags.terms).weights).all()


@pytest.mark.parametrize("marks", ["\u0301\u0323", "\u0f73", "\uff9e\u0301", "\U0001d165\u0334"])
def test_a_run_of_marks_is_normalised_in_short_parts(marks, monkeypatch):
    """Sorting a run takes the square of its length."""
    lengths, normalize = [], unicodedata.normalize
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: lengths.append(len(text)) or normalize(form, text))
    assert analyze(["a" + marks * 5000 + " after"]).words(0)[-1] == "after"
    assert max(lengths) < 40


@pytest.mark.parametrize("unit", ["ﷺ", "㌖", "a ", "東京都"])
def test_memory_grows_by_a_few_bytes_a_character(unit, monkeypatch):
    monkeypatch.setattr(analyzer, "_LONGEST_PIECE", 1000)
    peaks = []
    for text in (unit, unit * 4000, unit * 40_000):  # the first loads the compiled code
        tracemalloc.start()
        analyze([text, unit * 1001])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 4 * len(text)


@pytest.mark.parametrize("words", [300, 30_000])
def test_a_text_in_pieces_has_the_bag_of_the_whole(words, monkeypatch):
    numbers = np.random.default_rng(0).zipf(1.2, words)
    batch = ["before", "".join(f"wörd-{n}{' 。'[n % 2]}" for n in numbers), "after"]
    monkeypatch.setattr(analyzer, "_LONGEST_PIECE", 1 << 20)
    whole = analyze(batch)
    monkeypatch.setattr(analyzer, "_LONGEST_PIECE", 500)
    assert analyze(batch).blobs() == whole.blobs() and same(terms_of(batch), whole.terms)
