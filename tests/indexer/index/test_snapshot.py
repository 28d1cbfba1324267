import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from indexer.index import postings
from indexer.index import writer as writer_module
from indexer.index.terms import keys_of
from indexer.index.writer import IndexWriter
from tests.indexer.index.building import answer, found, records
from tests.support import planted_text, small_model

QUERIES = [{"id": "d1"}, {"id": "d2", "where": ["round<1"]}, {"text": planted_text(3), "by": "bits"}]


def planted_records(numbers, round=0):
    return records({f"d{n}": planted_text(n, seed=round) for n in numbers}, [{"round": round}] * len(numbers))


def test_a_snapshot_never_changes():
    writer = IndexWriter(small_model())
    writer.add(planted_records(range(1500)))
    snapshot = writer.publish()
    before = [answer(snapshot, **query) for query in QUERIES]
    writer.remove([hit.id.encode() for hit in before[0].related])
    for round in (1, 2):
        writer.add(planted_records(range(0, 4000, round), round))
        writer.publish()
    assert [answer(snapshot, **query) for query in QUERIES] == before
    assert (len(snapshot), snapshot.find("d1"), snapshot.find("d3000")) == (1500, 1, None)
    assert len(writer.publish()) == 4000


def test_searches_beside_the_writer_see_whole_changes(monkeypatch):
    """Each change replaces all of one topic's first documents, so no answer may mix their rounds."""
    monkeypatch.setattr(writer_module, "MIN_GRAPH_ROWS", 100)
    writer, changed = IndexWriter(small_model()), range(0, 300, 6)
    writer.add(planted_records([n for n in range(2000) if n % 6]) + planted_records(changed))
    snapshots, interval = [writer.publish()], sys.getswitchinterval()

    def search(query):
        while len(snapshots) < 40:
            hits = answer(snapshots[-1], id="d0", **query).related
            assert len(hits) == 10
            assert len({hit.meta["round"] for hit in hits}) == 1

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor() as pool:
            searches = [pool.submit(search, query) for query in ({"by": "vector"}, {}, {"where": ["round>=0"]})]
            for round in range(1, 40):
                writer.add(planted_records(changed, round))
                writer.link(200)
                snapshots.append(writer.publish())
    finally:
        sys.setswitchinterval(interval)
    assert [search.result() for search in searches] == [None] * 3
    assert snapshots[-1].graph.reached == len(snapshots[-1].alive)


@pytest.mark.parametrize("segment_rows", [256, postings.SEGMENT_ROWS])
def test_answers_do_not_depend_on_how_postings_are_cut_into_segments(monkeypatch, segment_rows):
    whole, stepwise, everything = IndexWriter(small_model()), IndexWriter(small_model()), planted_records(range(1500))
    whole.add(everything)
    whole, chance = whole.publish(), random.Random(0)
    monkeypatch.setattr(postings, "SEGMENT_ROWS", segment_rows)
    while everything:
        size = chance.choice([1, 1, 7, 300])
        stepwise.add(everything[:size])
        snapshot, everything = stepwise.publish(), everything[size:]
        assert len(snapshot.postings.segments) <= len(snapshot.alive) // segment_rows + 6
    for number in range(0, 1500, 50):
        assert found(snapshot, text=f"own0x{number}x1", k=1) == [f"d{number}"]
        assert answer(snapshot, id=f"d{number}") == answer(whole, id=f"d{number}")


def test_a_term_that_every_row_of_a_full_segment_has():
    count, writer = postings.SEGMENT_ROWS + 1, IndexWriter(small_model().ranking)
    writer.add(records({f"d{n}": f"everywhere own{n}" for n in range(count)}))
    snapshot = writer.publish()
    assert count in postings.lengths_of(keys_of(snapshot.rows.terms, 0), snapshot.postings.directory)
    assert found(snapshot, text=f"own{count - 2}") == [f"d{count - 2}"]
