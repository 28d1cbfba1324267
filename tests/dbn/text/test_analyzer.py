import hashlib
import random
import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbn.text import analyzer, characters, normalization, rules, tokens
from dbn.text.analyzer import MAX_BAG_CHARACTERS, analyze, retitled, terms_of
from dbn.text.bags import Bags
from dbn.text.hashing import code_points, fold, hash_words, offsets_of
from tests.dbn.text.harsh import harsh_text

texts = st.lists(st.text(max_size=80) | st.text("abAB 19-.,é東京ไทยิ\u0301\u200dß𠮷", max_size=80), max_size=5)


def bag(text):
    bags = analyze([text])
    return dict(zip(bags.words(0), bags.terms.counts.tolist(), strict=True))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The H100, and COVID-19.", "the h100 and covid 19 covid19"),
        ("version 3.5, 1,000 or 1-2; e-mail", "version 3.5 1,000 or 1 2 1-2 e mail email"),
        ("RFC-9110-15 O_RDONLY --force", "rfc 9110 15 rfc9110 rfc9110-15 o rdonly o_rdonly force"),
        (
            "X-ray-like up_and_down face-to-face",
            "x ray like xray xraylike up and down up_and_down face to facetoface",
        ),
        ("readFile HTTPServer URLs iPad", "read file readfile http server httpserver urls pad ipad"),
        ("utf8Decode ПолучитьДату", "utf8 decode utf8decode получить дату получитьдату"),
        ("F♯, C/C++17, Na+ a+b fix#3", "f# c c++ 17 na na+ a b fix 3"),
        ("R&D in .NET; x=a&b", "r d r&d in net .net x a b"),
        ("Acme® Blix™ insulin³ m² CO₂ 10⁴ 1½", "acme blix insulin 3 m 2 m2 co2 10 4 10-4 1"),
        ("l’été qu'il O'Hara don´t Ada's she'll", "été qu il hara ohara don dont ada she"),
        ("пам'ять пʼять צה״ל", "память пять צהל"),
        ("inter-\r\n  face inter\xad\nnal so -\nnot", "inter face interface internal so not"),
        ("東京タワー iPhone5です", "東 東京 京 京タ タワ ワー phone5 iphone5 です"),
        ("⻢⾞", "马 马車 車"),
        ("ไทยง่าย", "ไท ทย ยง่ ง่ ง่า าย"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("한국어를 집에", "한국 국어 어를 집에 집"),
        ("Мой ёж, Maß", "мой ёж maß"),
        ("x" * 65 + " kept", "kept"),
        ("... \0 ─ 👍🏽☕\ufe0f🇫🇮🇸🇪", "👍 ☕ 🇫🇮 🇸🇪"),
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
def test_spellings_of_a_word_share_a_hash(spellings):
    terms = analyze([" ".join(spellings)]).terms
    assert (len(set(terms.hashes)), terms.counts.sum()) == (1, len(spellings))


def test_a_single_ideograph_counts_once():
    assert bag("山羊 山羊 山 я я") == {"山": 1, "山羊": 2, "羊": 1, "я": 2}


def test_accents_tell_spellings_and_copies_apart():
    bags = analyze(["ma má mà", "ma ma ma", "má mà ma", "MA MÁ MÀ"])
    assert bags.terms.exact[0] == bags.terms.hashes[0] and len(set(bags.terms.exact[:3])) == 3
    assert len(set(bags.digests)) == 3 and bags.digests[0] == bags.digests[3]


@pytest.mark.parametrize(
    ("title", "text", "titled", "rest"),
    [
        ("Red fox", "A fox ran", "red fox", "a ran"),
        ("Red fox", "Red fox\nA fox ran", "red fox", "a ran"),
        ("Red f", "Red fox, a fox ran", "red fox", "a ran"),
        ("<script> ½ fox", "a fox</script>", "script 1 2 fox", "a"),
        (None, "fox\x1fran fox", "", "fox ran"),
    ],
)
def test_a_titles_terms_are_marked_and_counted_once(title, text, titled, rest):
    bags = Bags.from_blobs(analyze([text], [title]).blobs())
    assert (bags.spell(bags.terms.titled), bags.spell(~bags.terms.titled)) == (titled.split(), rest.split())
    assert bags.terms.counts[bags.words(0).index("fox")] == 2


def test_a_title_can_be_changed_without_the_text():
    old, new = (analyze(["the fox ran"], [title]).blobs()[0] for title in ("Old fox", "The new den"))
    assert retitled(old, "Old fox", "The new den") == new


@pytest.mark.parametrize("rare", [5000, 50_000])
def test_a_book_keeps_its_title_and_its_most_frequent_terms_in_order(rare):
    text = " ".join(f"rare{i}" for i in range(rare)) + " ship ship" + " whale" * min(rare * 2, 70_000)
    bags = analyze([text], ["Moby"])
    words, counts = bags.words(0), bags.terms.counts.tolist()
    assert MAX_BAG_CHARACTERS - 10 < sum(map(len, words)) <= MAX_BAG_CHARACTERS
    assert words[:3] + words[-2:] == ["moby", "rare0", "rare1", "ship", "whale"]
    assert counts[-2:] == [2, min(rare * 2, 65_535)] and bags.terms.titled.sum() == 1


@pytest.mark.parametrize("word", ["word", "слово"])
def test_a_text_of_20000_characters_keeps_every_word(word):
    text = " ".join(f"{word}{i}" for i in range(3000))[:20_000]
    assert list(bag(text)) == list(dict.fromkeys(text.split()))


@given(texts)
def test_a_stored_bag_reads_back_as_it_was_made(batch):
    made = analyze(batch, batch[::-1])
    stored = Bags.from_blobs(made.blobs())
    assert all(np.array_equal(a, b) for a, b in zip(made.terms, stored.terms, strict=True))
    words = [word for row in range(len(batch)) for word in stored.words(row)]
    assert np.array_equal(hash_words([fold(word) for word in words]), made.terms.hashes)
    assert stored.with_counts(stored.terms.counts).blobs() == made.blobs()


@given(texts)
def test_normal_forms_agree(batch):
    assert analyze(batch).blobs() == analyze([unicodedata.normalize("NFD", text) for text in batch]).blobs()


def normalized(batch):
    return normalization.normalized("".join(batch), code_points("".join(batch)), offsets_of(batch))


def normal(text):
    return unicodedata.normalize("NFKC", "".join(map(characters.prepared, text)))


@given(st.lists(st.text("ae 1ｶﾞカ\u3099\u0301\u0323\u1100\u1161\u11a8가\u0b47\u0b3e½…\xa0") | st.just("x" * 30)), texts)
def test_normalising_stretches_is_the_same_as_normalising_all(pieces, others):
    batch = [*others, "".join(pieces), *pieces]
    points, offsets = normalized(batch)
    joined = "".join(map(chr, points))
    assert [joined[a:b] for a, b in pairwise(offsets)] == [normal(text) for text in batch]


def test_every_character_that_can_join_the_one_before_is_normalised_with_it():
    composed = [chr(point) for point in range(0x110000) if len(unicodedata.normalize("NFD", chr(point))) > 1]
    apart = [unicodedata.normalize("NFD", character) for character in composed]
    assert "".join(map(chr, normalized(apart)[0])) == "".join(normal(a) for a in apart)


def cut_both_ways(text):
    """With the shortcut for plain runs, and by the rules alone."""
    points = normalized([text])[0]
    room = tokens.room_for(len(points))

    def spelt(count):
        return ["".join(map(chr, room.spelling[span % 2**32 : span >> 32])) for span in room.spans[:count].tolist()]

    tokens.read(points, 0, len(points), room)
    quick = spelt(tokens.tokenize(len(points), 0, normalization.TABLE, room)[0])
    assert room.hashes[: len(quick)].tolist() == exact_hashes(quick)
    *_, end, count = rules.apply_rules(room.text, 0, len(points), normalization.TABLE, room.spelling, 0, room.spans, 0)
    assert end <= len(points) and count <= rules.TOKENS_PER_CHARACTER * len(points)
    return quick, spelt(count)


def exact_hashes(words):
    ones = np.ones(len(words))
    return Bags.from_words(words, ones, ones == 0, np.array([0, len(words)])).terms.exact.tolist()


@pytest.mark.parametrize("seed", range(20))
def test_plain_runs_give_what_the_rules_give(seed):
    chance = random.Random(seed)
    pieces = [*map(chr, range(128)), *"   aZs19-_.,'+#&\né", "abcdefg", "HIJKLMNOP"]
    text = "".join(chance.choices(pieces + pieces[128:] * seed, k=3000))
    for length in (63, 64, 65, 2047, 2048, 2049, len(text)):
        quick, ruled = cut_both_ways(text[:length])
        assert quick == ruled


@given(harsh_text)
def test_so_do_harsh_ones(text):
    quick, ruled = cut_both_ways(text)
    assert quick == ruled


def test_terms_alone_are_capped_as_a_bag_is_in_a_batch_of_any_size():
    batch = [" ".join(f"{word}{i}" for i in range(size)) for size in range(0, 8000, 300) for word in ("w", "ж𐐨")]
    assert sum(map(len, batch)) > analyzer._BYTES_AT_ONCE
    one_by_one = Bags.from_blobs([analyze([text]).blobs()[0] for text in batch])
    for found in (terms_of(batch), analyze(batch).terms):
        assert all(np.array_equal(a, b) for a, b in zip(found, one_by_one.terms, strict=True))


@given(st.lists(st.text("abcxyz", min_size=1, max_size=3), max_size=60), st.sampled_from([" ", "\n", "; ", "/"]))
def test_counts_are_those_of_the_words(words, separator):
    assert bag(separator.join(words).upper()) == Counter(words)


@given(st.lists(st.binary(max_size=60), max_size=4))
def test_damaged_bags_stay_within_their_rows(blobs):
    terms = Bags.from_blobs(blobs).terms
    assert np.diff(terms.indptr).tolist() == [len(Bags.from_blobs([blob]).terms.hashes) for blob in blobs]


def test_stored_bags_do_not_change_without_a_new_version():
    text = "Grüße, COVID-19 and 3.5 東京タワー ไทยง่าย हिन्दी 𠮷野 C# l'eau getX <br>🍕 " + "again " * 12
    packed = analyze([text], ["A title"]).blobs()[0]
    assert (analyzer.VERSION, hashlib.sha256(packed).hexdigest()[:12]) == (2, "d1a22c89f5cf")


def test_bags_of_version_1_read_as_before_beside_new_ones():
    old = bytes.fromhex("3469291340a4b4a72dbb1e6771f2756680")  # of "Grüße aus Köln, Köln 東京"
    bags = Bags.from_blobs([old, analyze(["Grüße aus Köln, Köln"], ["Grüße"]).blobs()[0], old])
    assert (bags.words(0), bags.words(1)) == (["grusse", "aus", "koln", "東京"], ["grüße", "aus", "köln"])
    assert bags.terms.hashes[:4].tolist() == [3600322038, 304226604, 1701856213, 4083835259]
    assert np.array_equal(bags.terms.hashes[:3], bags.terms.hashes[4:7])
    assert np.flatnonzero(bags.terms.titled).tolist() == [4]
    assert bags.digests[0] == bags.digests[2] == 16685432737776168488


@pytest.mark.parametrize("padding", ["", " " * 200_000 + "email"])
def test_a_compound_keeps_its_first_hyphens_to_be_shown(padding):
    text = "E-mail, email: Wi-Fi-enabled café\u2010bar inter-\nnational 1-2 a_b" + padding
    bags = Bags.from_blobs([retitled(analyze([text], ["Old"]).blobs()[0], "Old", "low-pass")])
    written = bags.spell(np.arange(len(bags.terms.hashes)), "-")
    assert " ".join(word for word in written if "-" in word) == "low-pass e-mail wi-fi wi-fi-enabled café-bar 1-2"
    assert "international" in written and "email" not in written
    assert (bags.terms.hashes == hash_words(bags.words(0))).all() and "email" in bags.words(0)
