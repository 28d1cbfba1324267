import time

import numpy as np
import pytest

from dbn.model.model import Codes
from dbn.text.analyzer import analyze
from indexer.index import writer
from indexer.index.rows import VECTOR_LENGTH, make_rows
from indexer.replica.follower import Follower
from indexer.search import search as search_module
from indexer.search.signals.bits import nearest_bits
from indexer.search.signals.vector import nearest_vectors
from indexer.store.live import usable_live_model
from indexer.store.store import Store
from nearkin.schema.errors import BadInput, UnknownDocument
from nearkin.schema.queries import Query
from tests.support import TOPICS, fresh_settings, make_live, planted, planted_text, put, small_model

WAYS = ["ranked", "vector", "bits"]
COUNT = 4200  # enough that candidates are gathered, where a smaller collection is scored whole


def follower_of(store):
    return Follower.load(store, usable_live_model(store))


def ask(follower, **query):
    return follower.searcher().related([Query(**query)])[0]


def ids(follower, **query):
    return [hit.id for hit in ask(follower, **query).related]


def filled(store, records):
    make_live(store, small_model())
    put(store, records)
    return follower_of(store)


@pytest.fixture(scope="module")
def large(redis_server):
    with Store(fresh_settings(redis_server.url)) as store:
        yield filled(store, planted(COUNT))


@pytest.mark.parametrize("by", WAYS)
def test_neighbours_share_the_topic(large, by):
    answer = ask(large, id="d7", by=by, k=50)
    scores = [hit.score for hit in answer.related]
    assert answer.model == small_model().name
    assert [hit.meta["topic"] for hit in answer.related] == [7 % TOPICS] * 50
    assert "d7" not in [hit.id for hit in answer.related]
    assert scores == sorted(scores, reverse=True)
    assert 0 < scores[-1] <= scores[0] <= 1


def test_why_shows_a_compound_as_the_result_wrote_it(store):
    put(store, [*planted(30), {"id": "a", "text": "A low-pass filter"}, {"id": "b", "text": "A lowpass filter"}])
    hits = ask(Follower.load(store, None), text="lowpass", why=True, collapse=False).related
    assert {hit.id: hit.why for hit in hits} == {"a": ["low-pass"], "b": ["lowpass"]}


def test_a_rare_word_finds_its_document_and_says_why(large):
    (hit,) = ask(large, text="own0x99x1 common3", k=1, why=True).related
    assert (hit.id, hit.title, hit.why[0]) == ("d99", "Document 99", "own0x99x1")


@pytest.mark.parametrize("by", WAYS)
@pytest.mark.parametrize("text", ["", "entirely unheard of"])
def test_empty_or_unknown_text_has_no_neighbours(large, by, text):
    assert ids(large, text=text, by=by) == []


def test_an_unknown_id_is_an_error(large):
    with pytest.raises(UnknownDocument, match="nope"):
        ask(large, id="nope")


@pytest.mark.parametrize("by", WAYS)
def test_pages_neither_overlap_nor_skip(large, by):
    pages = [id for offset in range(0, 240, 30) for id in ids(large, id="d1", by=by, k=30, offset=offset)]
    assert len(set(pages)) == 240
    assert pages[:100] == ids(large, id="d1", by=by, k=100)
    small_pages = [id for offset in range(0, 42, 7) for id in ids(large, id="d1", by=by, k=7, offset=offset)]
    assert len(set(small_pages)) == 42
    assert set(pages[:30]) <= set(small_pages)


@pytest.mark.parametrize("by", WAYS)
@pytest.mark.parametrize("limit", [30, 3000])
def test_a_filter_still_fills_the_answer(large, by, limit):
    hits = ask(large, id=f"d{COUNT - 1}", by=by, k=5, where=[f"number<{limit}"]).related
    assert [(hit.meta["number"] < limit, hit.meta["topic"]) for hit in hits] == [(True, 5)] * 5


def test_like_unlike_and_exclude(large):
    assert {hit.meta["topic"] for hit in ask(large, like=["d0", "d1"], k=100).related} == {0, 1}
    assert {hit.meta["topic"] for hit in ask(large, like=["d0", "d1"], unlike=["d7"]).related} == {0}
    first, *rest = ids(large, id="d0")
    assert ids(large, id="d0", exclude=[first, "gone"], k=9) == rest


def test_min_score_and_diversity(large):
    hits = ask(large, id="d0").related
    assert ids(large, id="d0", min_score=hits[3].score) == [hit.id for hit in hits[:4]]
    varied = ids(large, id="d0", diversity=0.7)
    assert varied[0] == hits[0].id
    assert varied != [hit.id for hit in hits]
    assert ids(large, id="d0", diversity=0.7, k=5, offset=5) == varied[5:]


@pytest.mark.parametrize(("count", "dimensions", "size"), [(0, 2, 1), (63, 3, 16), (1000, 10, 16), (1024, 300, 33)])
@pytest.mark.parametrize("share", [0.05, 1])
def test_scans_agree_with_numpy(count, dimensions, size, share):
    chance = np.random.default_rng(count)
    vectors = chance.normal(1, chance.choice([0.01, 5], (count + 1, 1)), (count + 1, dimensions)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    bits, known = chance.integers(256, size=(count + 1, size), dtype=np.uint8), chance.random(count + 1) < 0.9
    ties, allowed = chance.permutation(count + 1).astype(np.uint32), chance.random(count) < share
    ranking = small_model().ranking
    rows = make_rows(ranking, ranking.weigh(analyze([""] * (count + 1))), Codes(vectors, bits, known), ties)
    kept = rows.codes(np.arange(count + 1), dimensions, 8 * size)
    assert np.allclose(kept.vectors, vectors, atol=2e-5) and (kept.bits == bits).all()

    def best(scores, first=0):
        eligible = first + np.flatnonzero((allowed & known[:-1])[first:])
        return set(eligible[np.lexsort((ties[eligible], scores[eligible]))[-40:]])

    squares = ((np.rint(vectors * VECTOR_LENGTH) - np.rint(vectors[-1] * VECTOR_LENGTH)).astype(float) ** 2).sum(1)
    near = nearest_vectors(rows.vectors, known, ties, allowed, count // 9, rows.vectors[:, -1].copy(), 40)
    assert set(near) == best((1 - squares / 4 / VECTOR_LENGTH**2).round(6), count // 9)
    near = nearest_bits(rows.words, known, ties, allowed, rows.words[:, -1].copy(), 40)
    assert set(near) == best(np.bitwise_count(~(bits ^ bits[-1])).sum(1))


@pytest.mark.parametrize("by", WAYS)
def test_answers_do_not_depend_on_the_order_of_arrival(large, store, by):
    other = filled(store, [])
    for start in range(COUNT - 700, -1, -700):
        put(store, planted(700, start))
        other.catch_up()
    assert ask(other, id="d5", by=by) == ask(large, id="d5", by=by)


def test_three_documents_work_without_a_model(store):
    texts = {"a": "the cat sat on a mat", "b": "a cat chased the mouse", "c": "stocks fell sharply", "e": ""}
    put(store, [{"id": id, "text": text} for id, text in texts.items()])
    follower = follower_of(store)
    assert [ids(follower, id="a", by=by) for by in WAYS] == [["b"]] * 3
    assert (ask(follower, id="a").model, ids(follower, id="c"), ids(follower, id="e")) == (None, [], [])


def test_an_empty_collection_answers_nothing(store):
    assert ids(follower_of(store), text="anything", where=["a=1"]) == []


def test_changes_are_followed_without_a_rebuild(store):
    follower = filled(store, planted(60))
    nearest = ids(follower, id="d0")[0]
    new = {"id": "new", "title": "Document 60", "text": "own0x0x0 own0x0x1 own0x0x2 topic0word1"}
    put(store, [{"id": nearest, "deleted": True}, new])
    put(store, [{"id": "d6", "patch": True, "meta": {"private": True}}])
    follower.catch_up()
    found = ids(follower, id="d0", k=100, where=["private!=true"])
    assert found[0] == "new"
    assert not {nearest, "d6"} & set(found)


def test_stored_codes_of_another_model_are_not_used(store):
    before = filled(store, planted(60))
    make_live(store, small_model(1))
    document, record = follower_of(store).searcher().document("d3"), planted(1, 3)[0]
    wanted = small_model(1).encode_texts([f"{record['title']}\n{record['text']}"])
    assert (document.model, document.bits) == (small_model(1).name, wanted.bits.tobytes().hex())
    assert document.bits != before.searcher().document("d3").bits


@pytest.mark.parametrize("by", WAYS)
def test_thousands_of_copies_are_one_result_and_harm_no_other(large, store, by, monkeypatch):
    monkeypatch.setattr(writer, "MIN_GRAPH_ROWS", 100)
    wanted = ids(large, id="d0", by=by)
    (original,) = planted(1, int(wanted[0][1:]))
    copies = [original | {"id": f"copy{i}"} for i in range(2000)]
    follower = filled(store, planted(COUNT) + copies)
    follower.link(len(follower.snapshot))
    hits = ask(follower, id="d0", by=by).related
    assert sorted(hit.copies for hit in hits) == [0] * 9 + [2000]
    assert {original["id"] if hit.copies else hit.id for hit in hits} == set(wanted)
    own = ask(follower, id="copy1", by=by)
    assert not any(hit.id.startswith("copy") or hit.id == original["id"] for hit in own.related)
    assert (len(own.related), len(own.copies)) == (10, 10)
    assert [len(group) for group in follower.searcher().duplicates()] == [2001]


def test_a_near_copy_is_a_copy(store):
    follower = filled(store, [*planted(60), planted(1)[0] | {"id": "again", "text": planted_text(0) + " reposted"}])
    assert [hit.id for hit in ask(follower, id="d0").copies] == ["again"]
    assert ids(follower, id="d0", collapse=False)[0] == "again"
    assert [sorted(group) for group in follower.searcher().duplicates()] == [["again", "d0"]]


def test_the_graph_agrees_with_a_scan_after_deletes_and_with_a_tail(store, monkeypatch):
    monkeypatch.setattr(writer, "MIN_GRAPH_ROWS", 100)
    follower = filled(store, planted(COUNT))
    follower.link(COUNT)
    put(store, [{"id": f"d{i}", "deleted": True} for i in range(0, COUNT, 5)] + planted(300, COUNT))
    follower.catch_up()
    exact, asked = follower_of(store), [f"d{i}" for i in range(1, 500, 5)]
    shared = [set(ids(follower, id=id, by="vector")) & set(ids(exact, id=id, by="vector")) for id in asked]
    assert (follower.unlinked, exact.snapshot.graph) == (300, None)
    assert sum(map(len, shared)) >= 980


@pytest.mark.parametrize("words", [4, 60])
def test_candidates_hold_nearly_all_that_scoring_every_document_finds(large, monkeypatch, words):
    def found():
        texts = (" ".join(planted_text(number, seed=3).split()[:words]) for number in range(100))
        return {(text, other) for text in texts for other in ids(large, text=text)}

    gathered = found()
    monkeypatch.setattr(search_module, "SCORE_ALL_UP_TO", COUNT)
    assert len(gathered & found()) > 0.9 * len(found()) > 800


METAS = {
    "a": {"lang": "en", "year": 2019, "tags": ["x", "y"], "at": "2026-03-01T18:00:00Z", "tenant": "007", "cost": 4.5},
    "b": {"lang": "de", "year": "2021", "author": {"name": "Li, Wei"}, "at": "2026-03-02", "tenant": 7},
    "c": {"lang": "fr", "year": 2020.0, "private": True, "tenant": 2**53 + 1},
    "d": {},
}


@pytest.mark.parametrize(
    ("where", "passing"),
    [
        (["lang=en"], "a"),
        (["lang = en, de"], "ab"),
        (["lang!=en,de"], "cd"),
        (["year>=2020"], "bc"),
        (["year=2020"], "c"),
        (["year>2019", "year<2021"], "c"),
        (["private!=True"], "abd"),
        (["tags=y"], "a"),
        (["cost=4.50"], "a"),
        (['author.name="Li, Wei"'], "b"),
        (["at<=2026-03-01"], "a"),
        (["at>2026-03-01T20:00:00+01:00"], "b"),
        (["tenant=7"], "b"),
        ([f"tenant={2**53}"], ""),
        (["label=news"], "abcd"),
        (["nowhere=1"], ""),
        ({"lang": ["en", "fr"], "year": {"gt": 2019}}, "c"),
        ({"private": {"not": True}, "tenant": "007"}, "a"),
        ({"lang": "en,de"}, ""),
        ({"lang": []}, ""),
        (["lang=en OR year>2020"], "ab"),
        (["lang=fr or tags EXISTS", "year<2020"], "a"),
        (['author.name="Li OR lang=en"'], ""),
        (["lang=en or de"], ""),
        (["author EXISTS"], "b"),
        (["private not exists"], "abd"),
        ({"or": [{"lang": "fr", "private": True}, {"lang": {"exists": False}}]}, "cd"),
        ({"and": [{"or": [{"lang": "en"}, {"lang": "de"}]}, {"or": [{"year": 2021}, {"year": 2020}]}]}, "b"),
        ({"or": ["a value"]}, ""),
        ([f"tenant>{2**53}"], "c"),
        ({"tenant": {"lt": 2**53 + 1}}, "b"),
        ({"tenant": {"lte": 10**400}}, "bc"),
    ],
)
def test_conditions(store, where, passing):
    put(store, [{"id": id, "text": f"shared only{id}", "meta": meta, "label": "news"} for id, meta in METAS.items()])
    assert "".join(sorted(ids(follower_of(store), text="shared", where=where))) == passing


@pytest.mark.parametrize(
    "where",
    [
        ["lang"],
        ["year>soon"],
        ["year=>1"],
        ["year>1,2"],
        {"a": {"near": 1}},
        {"a": None},
        {"a": {}},
        {"a": {"exists": 1}},
        ["a=1 OR " * 32 + "a=1"],
    ],
)
def test_a_bad_condition_is_refused(large, where):
    with pytest.raises(BadInput):
        ask(large, id="d0", where=where)


def test_a_text_scores_one_against_itself(large, store):
    record = planted(1, 9)[0]
    (hit,) = ask(large, text=f"{record['title']} {record['text']}", k=1).related
    assert (hit.id, hit.score > 0.95) == ("d9", True)  # but for the weight of the title, which a text does not mark
    untitled = filled(store, [*planted(60), {"id": "plain", "text": planted_text(99)}])
    (hit,) = ask(untitled, text=planted_text(99), k=1).related
    assert (hit.id, round(hit.score, 3)) == ("plain", 1)


def test_a_remembered_filter_takes_in_later_batches(store):
    follower, colours = Follower.load(store, None), ["red", "blue", "red", True, 2, "blue", "red"]
    for start in range(0, 30, 5):
        put(store, [{"id": n, "text": f"same own{n}", "meta": {"c": colours[n % 7]}} for n in range(start, start + 5)])
        follower.catch_up()
        for wanted in ("red", "blue", True, 2):
            query = Query(text="same", where={"c": wanted}, k=30, collapse=False)
            found = {int(hit.id) for hit in follower.searcher().related([query])[0].related}
            assert found == {n for n in range(start + 5) if colours[n % 7] is wanted}


def test_fresh_prefers_newer_documents_but_no_poor_match(store):
    now, text = time.time(), "rye sourdough loaf"
    dates = {"undated": None, "ancient": "2001-01-01", "old": "2003-05-01T10:00", "month": 1000 * (now - 30 * 86400)}
    put(store, [{"id": id, "text": text, "meta": {"at": at}} for id, at in (dates | {"new": now + 999}).items()])
    put(store, [{"id": "poor", "text": "loaf " + planted_text(1), "meta": {"at": now}}])
    hits = ask(follower_of(store), text=text, fresh="at", half_life="30d", collapse=False).related
    assert [hit.id for hit in hits] == ["new", "month", "old", "ancient", "undated", "poor"]
    assert [round(hit.score / hits[0].score, 2) for hit in hits[1:3]] == [0.7, 0.4]
    with pytest.raises(BadInput, match="'ta', which no document has"):
        ask(follower_of(store), text=text, fresh="ta")


def test_within_conditions_other_documents_are_unknown(large):
    searcher = large.searcher().within({"topic": 1, "number": {"lt": 100}})
    wanted = {f"d{number}" for number in range(1, 100, TOPICS)}
    assert {document.id for document in searcher.documents()} == wanted
    assert {hit.id for hit in searcher.related([Query(id="d1", k=99, where=["topic!=9"])])[0].related} == wanted - {
        "d1"
    }
    for query in (Query(id="d0"), Query(like=["d1", "d0"]), Query(id="d1", unlike=["d0"])):
        with pytest.raises(UnknownDocument):
            searcher.related([query])


def test_a_graph_search_that_ends_in_the_wrong_cluster_is_noticed(large, store, monkeypatch):
    monkeypatch.setattr(writer, "MIN_GRAPH_ROWS", 100)
    follower = filled(store, planted(COUNT))
    follower.link(COUNT)
    strangers = np.array([follower.snapshot.row(f"d{number}") for number in range(1, 400, TOPICS)])
    monkeypatch.setattr(follower.snapshot.graph.graph, "nearest", lambda *_: strangers)
    assert ids(follower, id="d0", by="vector") == ids(large, id="d0", by="vector")
