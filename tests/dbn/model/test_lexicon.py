from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbn.errors import ModelError
from dbn.model.lexicon import Lexicon
from dbn.model.tensors import to_json
from dbn.text import stemming
from dbn.text.analyzer import analyze
from dbn.text.hashing import fold
from dbn.text.languages import LANGUAGES

ENGLISH = [f"the runner is running to the station with a map of line {i} and runs" for i in range(60)]
GERMAN = [f"der Hund und die Katze sind nicht mit den Kindern auf Platz {i}" for i in range(3)]
FRENCH = [f"le cheval est dans la cour pour une activité avec les enfants {i}" for i in range(3)]


def stems(lexicon, text):
    return lexicon.stems(analyze([text])).hashes.tolist()


def test_the_lexicon_leaves_out_rare_words_and_counts_copies_once():
    lexicon = Lexicon.fit(analyze(["the cat one", "the cat two", "the cat three", "the dog", *["my secret"] * 5]))
    assert dict(zip(lexicon.words, lexicon.frequencies.tolist(), strict=True)) == {"the": 4, "cat": 3}
    the, cat, secret = lexicon.weigh(analyze(["the cat secret"]).terms).weights
    assert 0 < the < cat < secret


def test_spellings_count_once_and_the_commonest_is_kept():
    lexicon = Lexicon.fit(analyze(["cafe café 1", "café 2", "CAFÉ 3"]))
    assert (lexicon.words, lexicon.frequencies.tolist()) == (["café"], [3])
    assert lexicon.find(["cafe", "tea"]).tolist() == [0, -1]


@pytest.mark.parametrize(
    "forms",
    ["lock locks locking", "собака собаки собакой", "قلم القلم والقلم", "δρόμος δρόμοι", "ספר הספרים", "кішка кішки"],
)
def test_an_empty_lexicon_stems_by_script(forms):
    assert len(set(stems(Lexicon.fit(analyze([])), forms))) == 1


@pytest.mark.parametrize(
    ("document", "forms"),
    [
        ("Die Häuser", "Häuser Haus Hauses"),
        ("les chevaux", "chevaux cheval"),
        ("uma informação", "informação informações informacoes"),
        ("jest książka", "książka książki książkę ksiazke"),
        ("bir kitap", "kitap kitapları kitaplari"),
    ],
)
def test_one_document_tells_its_language(document, forms):
    assert len(set(stems(Lexicon.fit(analyze([document])), forms))) == 1


@pytest.mark.parametrize(
    "forms",
    [
        "run runs running",
        "Katze Katzen",
        "Kind Kindern Kinder",
        "Zeitung Zeitungen",
        "cheval chevaux",
        "activité activites",
    ],
)
def test_minorities_are_stemmed_in_their_own_languages(forms):
    lexicon = Lexicon.fit(analyze(ENGLISH + GERMAN + FRENCH))
    assert len(set(stems(lexicon, forms))) == 1
    assert len(set(stems(lexicon, "run runner station state"))) == 4


def test_a_foreign_name_changes_no_stem():
    assert len(set(stems(Lexicon.fit(analyze([*ENGLISH, "Los Angeles"])), "pasta past"))) == 2


def test_a_stem_counts_the_documents_with_any_of_its_forms():
    lexicon = Lexicon.fit(analyze(["the lock 1", "the lock 2", "the lock locks", "the locked", "the door"]))
    found = lexicon.stems(analyze(["locking doors"]))
    assert found.positions.tolist() == [lexicon.words.index("lock"), -1]
    assert lexicon.stem_frequencies[found.positions[0]] == 4
    assert found.unknown == ["locking", "doors"]
    assert lexicon.stem_idf[found.positions] == pytest.approx(np.log([7 / 4, 7 / 1.5]))


@given(st.lists(st.text("aeénrstäß", min_size=1, max_size=9), max_size=20, unique=True))
def test_a_stem_depends_on_neither_accents_nor_what_was_asked_before(words):
    used, fresh = (Lexicon.fit(analyze(ENGLISH[:3] + GERMAN + FRENCH)) for _ in range(2))
    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(lambda word: stems(used, word), words))
    assert found[::-1] == [stems(fresh, fold(word)) for word in words[::-1]]


@pytest.mark.parametrize(("english", "tried"), [(60, {"english", "german"}), (6000, {"english"})])
def test_an_unknown_word_is_stemmed_once_and_not_in_a_large_collections_rarest_language(english, tried, monkeypatch):
    lexicon, asked = Lexicon.fit(analyze([f"the run {i}" for i in range(english)] + GERMAN)), []
    assert stems(lexicon, "Kindern") == stems(lexicon, "kind")
    monkeypatch.setattr(stemming, "stem", lambda words, language: asked.append((language, *words)) or words)
    lexicon.stems(analyze(["the walrus, the walrus", "run walrus"]))
    assert set(asked) == {(language, "walrus") for language in tried}


def test_every_language_has_a_stemmer():
    assert all(stemming.stem(["abc"], language)[0] for language in LANGUAGES)


def test_tensors_give_the_same_stems_and_those_of_analyzer_1_stay_as_they_are():
    lexicon = Lexicon.fit(analyze(GERMAN))
    tensors = lexicon.tensors()
    old = Lexicon.from_tensors({name: tensors[name] for name in ("words", "frequencies", "documents")})
    for loaded in (Lexicon.from_tensors(tensors), old):
        assert stems(loaded, "Katzen Häuser") == stems(lexicon, "Katze Haus")
        assert np.array_equal(loaded.stem_frequencies, lexicon.stem_frequencies)
    assert list(old.tensors()) == ["words", "frequencies", "documents"]


@pytest.mark.parametrize(
    "damage",
    [{"languages": to_json(["elvish"])}, {"stems": np.ones(1, np.uint32)}, {"documents": np.array([-5])}],
)
def test_damaged_tensors_are_refused(damage):
    with pytest.raises(ModelError):
        Lexicon.from_tensors(Lexicon.fit(analyze(GERMAN)).tensors() | damage)
