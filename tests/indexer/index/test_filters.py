import tracemalloc

import pytest

from indexer.index.filters import Filters
from indexer.index.meta import MetaBatch
from nearkin.schema.conditions import parse
from nearkin.schema.errors import BadInput


def passing(metas, where):
    filters = Filters()
    filters.extend(0, MetaBatch(metas))
    return filters.passing(parse(where), len(metas)).nonzero()[0].tolist()


@pytest.mark.parametrize("key", ["k" * 30_000, "k." * 15_000 + "k", "k"], ids=["long", "dotted", "short"])
def test_memory_is_linear_in_the_size_of_meta(key):
    metas = [{f"{key}{row}": {f"s{row}x{number}": number for number in range(2500)}} for row in range(10)]
    filters = Filters()
    tracemalloc.start()
    filters.extend(0, MetaBatch(metas))
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (kept < 150 * 25_000, peak < 1000 * 25_000) == (True, True)
    assert filters.passing(parse({f"{key}3.s3x7": {"gte": 7}}), 10).nonzero()[0].tolist() == [3]


def test_keys_that_share_a_column_are_told_apart():
    metas = [{f"key{number}": 1} for number in range(600)]
    assert [passing(metas, [f"key{n}{test}"]) for n in range(5) for test in ("=1", ">0")] == [
        [n // 2] for n in range(10)
    ]


def test_the_case_of_a_key_counts_only_beside_another_spelling():
    metas = [{"Tenant": "a"}, {"tenant": "b", "TENANT": "a"}, {"Who": {"Name": "x"}}, {"who.name": "x"}]
    assert passing(metas, ["tenant=a"]) == [0]
    assert passing(metas, ["TENANT=a"]) == [0, 1]
    assert passing(metas, ["Tenant=b"]) == []
    assert passing(metas, ["who.NAME=x"]) == [2, 3]


def test_true_and_false_stand_for_all_their_spellings():
    metas = [{"p": value} for value in (True, "t", "Yes", "TRUE", 1, False, "f", "no", 0, 2, "maybe")]
    assert passing(metas, ["p=true"]) == passing(metas, {"p": True}) == [0, 1, 2, 3, 4]
    assert passing(metas, ["p!=False"]) == [0, 1, 2, 3, 4, 9, 10]
    assert passing(metas, ["p=t"]) == [0, 1]
    assert passing(metas, ["p=1"]) == [4]
    assert passing([{"tenant": name} for name in ("yes", "true", "y", "1")], {"tenant": "yes"}) == [0]


@pytest.mark.parametrize("spell", [int, str])
def test_ranges_are_exact_past_the_precision_of_floats(spell):
    metas = [{"ns": spell(2**62 + step)} for step in range(4)] + [{"ns": float(2**62)}, {"ns": 5}]
    assert passing(metas, [f"ns>{2**62 + 1}"]) == [2, 3]
    assert passing(metas, {"ns": {"lte": 2**62}}) == [0, 4, 5]


def test_a_range_from_nan_is_refused():
    with pytest.raises(BadInput, match="needs a number or a date"):
        passing([{"n": 2**70}], {"n": {"gt": float("nan")}})
