import hashlib
import random
import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbn.model.lexicon import Lexicon
from dbn.text import analyzer, characters
from dbn.text.analyzer import MAX_BAG_BYTES, analyze, terms_of
from dbn.text.bags import Bags, hash_words

texts = st.lists(st.text(max_size=80) | st.text("abAB 19-.,é東京ไทยิ\u0301\u200dß𠮷", max_size=80), max_size=5)


def bag(text):
    bags = analyze([text])
    return dict(zip(bags.words(0), bags.terms.counts.tolist(), strict=True))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The H100, and COVID-19.", "the h100 and covid covid19"),
        ("version 3.5, 1,000 or 1-2; e-mail", "version 3.5 1,000 or 1 2 e mail"),
        ("東京タワー 高 iPhone5です", "東京 京タ タワ ワー 高 iphone5 です"),
        ("ไทยง่าย", "ไท ทย ยง่ ง่า าย"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("한국어를", "한국 국어 어를"),
        ("мой ёж", "мой еж"),
        ("x" * 49 + " kept", "kept"),
        ("... \0 🙂", ""),
    ],
)
def test_terms(text, words):
    assert list(bag(text)) == words.split()


@pytest.mark.parametrize(
    "spellings",
    [
        ("Straße", "STRASSE", "STRAẞE"),
        ("İstanbul", "ISTANBUL", "istanbul"),
        ("ışık", "IŞIK"),
        ("café", "cafe\u0301", "CAFE"),
        ("ΟΔΟΣ", "οδός"),
        ("ﬁne", "ｆｉｎｅ", "fi\u00adne", "fine"),
        ("كَتَبَ", "كتب", "كتـــب"),
        ("ｶﾞｽ", "ガス"),
        ("٢٠٢٦", "2026"),
    ],
)
def test_spellings_of_a_word_are_one_term(spellings):
    assert list(bag(" ".join(spellings)).values()) == [len(spellings)]


def test_a_book_keeps_its_most_frequent_terms():
    text = " ".join(f"rare{i}" for i in range(50_000)) + " whale" * 70_000 + " ship ship"
    assert len(analyze([text]).blobs()[0]) <= MAX_BAG_BYTES
    assert list(bag(text).items())[:3] == [("whale", 65_535), ("ship", 2), ("rare0", 1)]


@given(texts, st.sampled_from([8, 40, MAX_BAG_BYTES]))
def test_a_stored_bag_reads_back_as_it_was_made(batch, cap):
    made = analyze(batch, cap)
    stored = Bags.from_blobs(made.blobs())
    assert all(np.array_equal(a, b) for a, b in zip(made.terms, stored.terms, strict=True))
    assert np.array_equal(hash_words([w for row in range(len(batch)) for w in stored.words(row)]), made.terms.hashes)
    assert made.blobs() == [analyze([text], cap).blobs()[0] for text in batch]
    assert all(len(blob) <= cap for blob in made.blobs())


@given(texts)
def test_normal_forms_agree(batch):
    assert analyze(batch).blobs() == analyze([unicodedata.normalize("NFD", text) for text in batch]).blobs()


@given(st.lists(st.text("ae 1ｶﾞカ\u3099\u0301\u0323\u1100\u1161\u11a8가\u0b47\u0b3e½…\xa0") | st.just("x" * 30)), texts)
def test_normalising_stretches_is_the_same_as_normalising_all(pieces, others):
    batch = [*others, "".join(pieces), *pieces]
    points, offsets = characters.normalized(batch)
    joined = "".join(map(chr, points))
    assert [joined[a:b] for a, b in pairwise(offsets)] == [unicodedata.normalize("NFKC", text) for text in batch]


def test_every_character_that_can_join_the_one_before_is_normalised_with_it():
    composed = [chr(point) for point in range(0x110000) if len(unicodedata.normalize("NFD", chr(point))) > 1]
    apart = [unicodedata.normalize("NFD", character) for character in composed]
    assert "".join(map(chr, characters.normalized(apart)[0])) == "".join(
        unicodedata.normalize("NFKC", a) for a in apart
    )


@pytest.mark.parametrize("seed", range(20))
def test_plain_runs_give_what_the_rules_give(seed):
    """A soft hyphen after each letter changes no term, but leaves every run to the rules."""
    chance = random.Random(seed)
    pieces = [*map(chr, range(128)), *"   aZ19-.,", "abcdefg", "HIJKLMNOP"]
    text = "".join(chance.choices(pieces + pieces[128:] * seed, k=3000))
    batch = [text[:length] for length in (63, 64, 65, 2047, 2048, 2049, 4096, len(text))]
    ruled = ["".join(c + "\xad" * c.isalnum() for c in each) for each in batch]
    assert analyze(batch, 1 << 20).blobs() == analyze(ruled, 1 << 20).blobs()
    assert np.array_equal(analyze(batch).terms.hashes, analyze(ruled).terms.hashes)


def test_terms_alone_are_capped_as_a_bag_is_in_a_batch_of_any_size():
    batch = [" ".join(f"{word}{i}" for i in range(size)) for size in range(0, 2000, 25) for word in ("w", "ж𐐨")]
    assert sum(map(len, batch)) > 2 * analyzer._CHARACTERS_AT_ONCE
    one_by_one = Bags.from_blobs([analyze([text]).blobs()[0] for text in batch])
    for found in (terms_of(batch), analyze(batch).terms):
        assert all(np.array_equal(a, b) for a, b in zip(found, one_by_one.terms, strict=True))


@given(st.lists(st.text("abcxyz", min_size=1, max_size=3), max_size=60), st.sampled_from([" ", "\n", "; ", "_"]))
def test_counts_are_those_of_the_words(words, separator):
    assert bag(separator.join(words).upper()) == Counter(words)


@given(st.lists(st.binary(max_size=60), max_size=4))
def test_damaged_bags_stay_within_their_rows(blobs):
    terms = Bags.from_blobs(blobs).terms
    assert np.diff(terms.indptr).tolist() == [len(Bags.from_blobs([blob]).terms.hashes) for blob in blobs]


def test_stored_bags_do_not_change_without_a_new_version():
    packed = analyze(["Grüße, COVID-19 and 3.5 東京タワー ไทยง่าย हिन्दी 𠮷野 " + "again " * 12]).blobs()[0]
    assert (analyzer.VERSION, hashlib.sha256(packed).hexdigest()[:12]) == (1, "0c550eff5224")


def test_the_lexicon_leaves_out_rare_words_and_counts_copies_once():
    lexicon = Lexicon.fit(analyze(["the cat one", "the cat two", "the cat three", "the dog", *["my secret"] * 5]))
    assert dict(zip(lexicon.words, lexicon.frequencies.tolist(), strict=True)) == {"the": 4, "cat": 3}
    the, cat, secret = lexicon.weigh(analyze(["the cat secret"]).terms).weights
    assert 0 < the < cat < secret
