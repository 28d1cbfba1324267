import pytest

from dbn.model.lexicon import Lexicon
from dbn.model.ranking import Ranking
from dbn.text.analyzer import analyze
from indexer.index.writer import IndexWriter
from tests.indexer.index.building import answer, found, records

TEXTS = {
    "vacuum": "Vacuum reclaims the storage of dead rows",
    "vaccine": "The vaccine is stored cold",
    "locks": "Deadlocks between transactions",
    "cat": "корм для рыжей кошки",
    "cv": "Send your résumé",
    "secret": "Project zanzibar starts",
}


@pytest.fixture
def writer():
    bags = analyze(list(TEXTS.values()))
    writer = IndexWriter(Ranking.fit(Lexicon.fit(bags), bags))
    writer.add(records(TEXTS, [{"private": id == "secret"} for id in TEXTS]))
    return writer


@pytest.mark.parametrize(
    ("text", "first", "corrected"),
    [
        ("vacum", "vacuum", {"vacum": "vacuum"}),
        ("Vaccum, rows?", "vacuum", {"Vaccum": "vacuum"}),
        ("tarnsactoins", "locks", {"tarnsactoins": "transactions"}),
        ("кршки", "cat", {"кршки": "кошки"}),
        ("reusme", "cv", {"reusme": "résumé"}),
        ("deadlock", "locks", {}),
        ("rws", None, {}),
        ("vacuum2", None, {}),
        ("VACUM", "vacuum", {"VACUM": "vacuum"}),
        ("VacUm", None, {}),
    ],
)
def test_a_word_that_the_collection_lacks_is_corrected(writer, text, first, corrected):
    got = answer(writer.publish(), text=text)
    assert (got.related[0].id if got.related else None, got.corrected) == (first, corrected)


def test_correction_can_be_turned_off(writer):
    assert found(writer.publish(), text="vacum", correct=False) == []


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("vac", {"vacuum", "vaccine"}),
        ("Vacu", {"vacuum"}),
        ("vac ", set()),
        ("resu", {"cv"}),
        ("кош", {"cat"}),
        ("", set()),
    ],
)
def test_while_typing_the_last_word_is_a_prefix(writer, text, ids):
    assert set(found(writer.publish(), text=text, typing=True)) == ids


def test_the_words_before_choose_among_completions(writer):
    assert found(writer.publish(), text="cold vac", typing=True)[0] == "vaccine"
    assert found(writer.publish(), text="storrage vac", typing=True)[0] == "vacuum"


def test_no_word_of_a_hidden_or_deleted_document_is_shown(writer):
    assert answer(writer.publish(), text="zanzibat").corrected == {"zanzibat": "zanzibar"}
    assert answer(writer.publish(), text="zanzibat", where=["private!=true"]).corrected == {}
    writer.remove([b"secret"])
    assert answer(writer.publish(), text="zanzibat").corrected == {}
