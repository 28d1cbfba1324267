import pytest

from dbn.text.analyzer import analyze
from indexer.index.writer import IndexWriter
from indexer.search import duplicates
from indexer.search.signals import terms
from indexer.store.records import Record
from tests.indexer.index.building import answer, found, records
from tests.support import planted_text, small_model

ORDINARY = {f"d{n}": planted_text(n) for n in range(1500)}
LONG = " ".join(planted_text(n) for n in range(9000, 9024, 6))


def index_of(texts, metas=None):
    writer = IndexWriter(small_model())
    writer.add(records(texts, metas))
    return writer, writer.publish()


@pytest.mark.parametrize("ending", ["", " number{}"], ids=["copies", "near-copies"])
def test_a_crowd_adds_few_rows_to_score(monkeypatch, ending):
    _, snapshot = index_of(ORDINARY | {f"c{n}": LONG + ending.format(n) for n in range(5000)})
    scored, real = [], terms.scores
    monkeypatch.setattr(
        terms, "scores", lambda snapshot, probe, rows: scored.append(len(rows)) or real(snapshot, probe, rows)
    )
    assert len(found(snapshot, id="d1")) == 10
    own = answer(snapshot, id="c4000")
    assert sum(scored[1:]) < 2 * scored[0]
    assert ([hit.id[0] for hit in own.related], [hit.id[0] for hit in own.copies]) == (["d"] * 10, ["c"] * 10)
    assert answer(snapshot, text=LONG).related[0].copies == 4999
    assert not ending or found(snapshot, text="number4321") == ["c4321"]


def test_a_crowd_obeys_filters_and_deletes():
    texts = {f"c{n}": LONG for n in range(100)} | ORDINARY
    writer, snapshot = index_of(texts, [{"n": n} for n in range(len(texts))])
    best = answer(snapshot, text=LONG, where=["n>=98"], exclude=["c99"]).related[0]
    assert (best.id, best.copies) == ("c98", 0)
    assert len({id for id in found(snapshot, text=LONG, k=100, collapse=False) if id[0] == "c"}) == 100
    writer.remove(b"c%d" % n for n in range(98))
    assert duplicates.groups(writer.publish()) in ([["c98", "c99"]], [["c99", "c98"]])
    assert answer(writer.publish(), text=LONG).related[0].copies == 1
    writer.remove([b"c98", b"c99"])
    assert [id[0] for id in found(writer.publish(), text=LONG)] == ["d"] * 10


@pytest.mark.parametrize("own_words", [2, 5, 12])
def test_the_work_of_finding_duplicates_grows_as_a_templates_documents_do(own_words):
    template = " ".join(f"fixed{n}" for n in range(8 * own_words))

    def work(count):
        texts = {f"t{n}": template + "".join(f" own{n}x{i}" for i in range(own_words)) for n in range(count)}
        _, snapshot = index_of(texts | {"again": texts["t77"]})
        assert list(map(sorted, duplicates.groups(snapshot))) == [["again", "t77"]]
        return duplicates.claims(snapshot)[2]

    assert work(4000) < 4.5 * work(1000)


def test_a_title_or_an_opening_neither_makes_nor_unmakes_a_copy():
    opening, texts = " ".join(f"form{n}" for n in range(40)), [planted_text(n, seed=5) for n in range(3)]
    titles = {"a": "Minutes of the board", "b": "Scan 17", "form1": "Leave request", "form2": "Leave request"}
    bags = analyze([LONG, LONG, f"{opening} {texts[1]}", f"{opening} {texts[2]}"], list(titles.values()))
    writer = IndexWriter(small_model())
    writer.add([Record(id.encode(), b"", b"", b"{}", b"", bag) for id, bag in zip(titles, bags.blobs(), strict=True)])
    assert list(map(sorted, duplicates.groups(writer.publish()))) == [["a", "b"]]
