import pytest

from nearkin.readers import Refusal, Skipped
from nearkin.schema.events import Event
from tests.nearkin.readers.samples import workbook

HEADER = ["ID", "Text", "Private"]


@pytest.mark.parametrize("corner", [(0, 0), (2, 3)])
def test_a_sheet_is_read_as_its_csv(read_file, corner):
    rows = [
        ["Export"],
        [*HEADER, "Day", "Price", "Deleted"],
        [1, "a\nb", True, (46082,), 0.1 + 0.2],
        [],
        ["007", 1984, "Yes", None, 3],
        [3, "c", None, None, None, True],
    ]
    csv = 'id,text,private,day,price,deleted\n1,"a\nb",TRUE,2026-03-01,0.3\n007,1984,Yes,,3\n3,c,,,,TRUE'
    found = read_file("a.xlsx", workbook(corner=corner, only=rows))
    assert found == read_file("a.csv", csv)
    assert found[0] == Event("1", "a\nb", meta={"private": True, "day": "2026-03-01", "price": 0.3})


@pytest.mark.parametrize(("corner", "merged"), [((0, 0), "C2:C3"), ((1, 1), "D3:D4")])
def test_a_merged_cell_holds_for_each_of_its_rows(read_file, corner, merged):
    content = workbook(corner=corner, merged=merged, only=[HEADER, [1, "a", True], [2, "b"], [3, "c"]])
    assert [event.meta for event in read_file("a.xlsx", content)] == [{"private": True}] * 2 + [None]


def test_no_sheet_or_row_is_lost_in_silence(read_file):
    sheets = {
        "notes": [["Read me"]],
        "one": [HEADER, [1, "a"], [1234567890123450000, "b"]],
        "empty": [],
        "two": [HEADER, [1, "c"], *([n, "d"] for n in range(2, 1200))],
        "old": [HEADER, [0, "e"]],
    }
    first, rounded, taken, *rest, hidden, notes = read_file("a.xlsx", workbook(hidden=["old"], **sheets))
    assert [first, *rest] == [Event("1", "a"), *(Event(str(n), "d") for n in range(2, 1200))]
    assert (rounded.source, "rounded" in rounded.reason) == ("a.xlsx[one]:3", True)
    assert taken == Refusal("a.xlsx[two]", "the id '1' is taken by a.xlsx[one]")
    assert hidden == Skipped("a.xlsx[old]", "a hidden sheet")
    assert (type(notes), notes.source) == (Skipped, "a.xlsx[notes]")


@pytest.mark.parametrize(
    ("content", "reason"),
    [(workbook(a=[["id", "body"]]), "--text-field"), (b"id,text", "damaged"), (b"\xd0\xcf\x11\xe0", "encrypted")],
    ids=["columns", "damaged", "encrypted"],
)
def test_refusals(read_file, content, reason):
    [refusal] = read_file("a.xlsx", content)
    assert isinstance(refusal, Refusal)
    assert reason in refusal.reason
