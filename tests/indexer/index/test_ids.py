from hypothesis import given
from hypothesis import strategies as st

from indexer.index import ids as ids_module
from indexer.index.ids import Ids

batches = st.lists(st.lists(st.binary(max_size=2), max_size=40, unique=True), max_size=8)


def check_against_a_dict(added):
    ids, listed, latest = Ids(0), [], {}
    for batch in added:
        assert ids.append(batch).tolist() == [latest.get(id, -1) for id in batch]
        latest |= {id: row for row, id in enumerate(batch, len(listed))}
        listed += batch
    assert [ids[row] for row in range(len(ids))] == listed
    for rows in {0, len(listed) // 2, len(listed)}:
        then = {id: row for row, id in enumerate(listed[:rows])}
        assert [ids.find(id, rows) for id in [*latest, b"never"]] == [then.get(id, -1) for id in [*latest, b"never"]]


@given(batches)
def test_ids_behave_as_a_list_and_a_dict(added):
    check_against_a_dict(added)


def test_ids_with_one_hash_are_told_apart(monkeypatch):
    monkeypatch.setattr(ids_module, "hash", lambda _: -1, raising=False)
    check_against_a_dict([[b"%d" % number for number in range(start, start + 30)] for start in range(0, 100, 20)])
