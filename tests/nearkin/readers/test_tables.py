import csv
import gzip
import io
import random

import pytest

from nearkin.readers import Note, delimited
from nearkin.schema.events import Event

CLEAN = 'id,title,text,year\n007,Café,"a, ""b""\nc",2020\n8,,,\n'
EXPECTED = [Event("007", 'a, "b"\nc', "Café", meta={"year": 2020}), Event("8", "")]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        'sep=;\nid;title;text;year\n007;Café;"a, ""b""\nc";2020\n8;;;',
        'id\ttitle\ttext\tyear\n007\tCafé\t"a, ""b""\nc"\t2020\n8\t\t\n',
        'Export, March,,\n\n ID ,Title,TEXT,Year,\n,,,\n007, Café,"a, ""b""\nc",2020,\n\nid,title,text,year,\n8,,,,\n',
    ],
)
def test_the_same_rows_however_they_are_saved(read_file, content):
    assert read_file("d.csv", content) == EXPECTED


@pytest.mark.parametrize(
    ("delimiter", "cell", "value"),
    [
        *[
            (",", cell, cell)
            for cell in ["007", "+4912", "1234567890123456", "1,234", "3,5", "1e5", "Nan", "t", "NO", "1.234.567"]
        ],
        *[(";", cell, cell) for cell in ["1.234", "1,234", "2024-03-01"]],
        (",", "-12", -12),
        (",", "1.234", 1.234),
        (",", "1,234.5", 1234.5),
        (",", "3.5E+02", 350.0),
        (",", "TRUE", True),
        (";", "3,5", 3.5),
        (";", "1.234,5", 1234.5),
    ],
)
def test_a_cell_is_a_number_only_where_that_is_unambiguous(read_file, delimiter, cell, value):
    [event] = read_file("d.csv", f'id|text|a\n1|x|"{cell}"'.replace("|", delimiter))
    assert repr(event.meta) == repr({"a": value})


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (b'2,"never closed', "quote"),
        (b"2,a,b", "3 cells under 2"),
        (b"2", "1 of 2 cells"),
        (b",x", "no `id`"),
        (b"1.2345678901234568e+17,x", "rounded"),
        (b"NaN,x", "no `id`"),
        (b"1.23457E+15,x", "rounded"),
    ],
)
def test_a_broken_row_spoils_no_other(read_file, row, reason):
    first, refusal, third, again = read_file("d.csv", b'id,text\n1,"a\nb"\n%s\n3,c\n,d\n' % row)
    assert [first, third] == [Event("1", "a\nb"), Event("3", "c")]
    assert [refusal.source, again.source] == ["d.csv:4", "d.csv:6"]
    assert reason in refusal.reason


def test_other_column_names_are_one_refusal(read_file):
    content = "Report\nKey;Body;Lang;Other\n" + "1;a,b,c,d,e,f;en;2\n" * 30
    [refusal] = read_file("d.csv", content)
    assert "'key', 'body', 'lang', 'other': choose with --id-field and --text-field" in refusal.reason
    found = read_file("d.csv", content, id_field="Key", text_field="body", meta_fields="Lang")
    assert found == [Event("1", "a,b,c,d,e,f", meta={"Lang": "en"})] * 30


def test_a_header_that_cannot_be_trusted(read_file):
    assert "same name" in read_file("d.csv", "id,text,Text\n1,a,b")[0].reason
    assert "no column 'rev'" in read_file("d.csv", "id,text\n1,a", version_field="rev")[0].reason


def test_tsv_without_quoting(read_file):
    found = read_file("d.tsv", 'id\ttext\n1\t"Hi" she said\n2\t"open\n3\tx\n')
    assert [event.text for event in found] == ['"Hi" she said', '"open', "x"]


def test_special_columns(read_file):
    found = read_file("d.csv", "id,text,label,version,deleted\n1,x,3,4,false\n2,x,,5,TRUE\n")
    assert found == [Event("1", "x", label="3", version=4), Event("2", version=5, deleted=True)]


def test_queries_need_no_id(read_file):
    assert read_file("q.csv", 'text\n"red, green"\n', need_id=False) == [Event("q.csv:2", "red, green")]


def test_long_cells_and_endless_lines(read_file, monkeypatch):
    content = "id,text\n1," + "x" * 200_000
    assert len(read_file("d.csv", content)[0].text) == 200_000
    monkeypatch.setattr(delimited, "MAX_RECORD_BYTES", 1000)
    assert "over the limit" in read_file("d.csv", content)[0].reason
    assert "too many unclosed quotes" in read_file("d.csv", "id,text\n" + 'a","b\n' * 1000)[-1].reason


@pytest.mark.parametrize(("yes", "no"), [("t", "f"), ("Yes", "No"), ("1", "0"), ("1.0", "NaN"), ("WAHR", "\\N")])
def test_deleted_however_it_is_spelt(read_file, yes, no):
    deleted, live, unsure = read_file("d.csv", f"id,text,Deleted\n1,a,{yes}\n2,b,{no}\n3,c,2026-01-05\n")
    assert [deleted, live] == [Event("1", deleted=True), Event("2", "b")]
    assert "neither true nor false" in unsure.reason


def test_what_pandas_writes(read_file):
    found = read_file("d.csv", ",id,text,version,label,score\n0,1.0,a,3.0,2.0,NaN\n1,20.0,NaN,NaN,,0.5\n")
    assert found == [Event("1", "a", label="2", version=3), Event("20", "NaN", meta={"score": 0.5})]
    assert [event.id for event in read_file("d.csv", "id,text\n1,a\n1.0,b\n1.1,c\n")] == ["1", "1.0", "1.1"]


def test_meta_from_a_wrapped_header_or_a_json_column_or_none(read_file):
    content = 'id,"Is\nprivate",text,meta\n1,TRUE,a,"{""draft"": true}"\n'
    assert read_file("d.csv", content) == [Event("1", "a", meta={"draft": True, "is private": True})]
    assert read_file("d.csv", content, meta_fields="-") == [Event("1", "a")]


def test_made_ids_outlast_sorting_new_rows_and_changes_of_meta(read_file):
    note, *before = read_file("d.csv", "Export\ntitle,text,private\nA,a,f\nB,b,f\nB,b,f\n")
    _, new, *after = read_file("d.csv", "text;title;private;deleted\nc;C;f;\nb;B;t;\nb;B;f;\na;A;f;t\n")
    ids = [event.id for event in before]
    assert isinstance(note, Note)
    assert len({*ids, new.id}) == 4
    assert [event.id for event in after] == [*ids[1:], ids[0]]
    assert after[-1].deleted
    assert "no column 'key'" in read_file("d.csv", "text\na\n", id_field="key")[0].reason


@pytest.mark.parametrize("delimiter", ",\t;")
@pytest.mark.parametrize("header", ["id|text", "key|text", "id|text|year"])
@pytest.mark.parametrize("ids", ["1234", "abcd"])
def test_a_stray_quote_takes_no_rows_in_silence(read_file, delimiter, header, ids):
    texts = ['"Hello, she said', "second", 'a ruler of 12"', "last"]
    rows = [f"{id}|{text}{'|2020' * ('year' in header)}" for id, text in zip(ids, texts, strict=True)]
    *_, refusal, last = read_file("d.csv", "\n".join([header, *rows]).replace("|", delimiter))
    assert (refusal.source, last.text) == ("d.csv:2", "last")
    assert "the quote from here to line 4" in refusal.reason


@pytest.mark.parametrize("delimiter", ",\t;")
def test_prose_of_several_lines_is_no_stray_quote(read_file, delimiter):
    rng, saved = random.Random(1), io.StringIO()
    words = ["so, ", "well; ", "\n", "\n", '"', "1,000 ", "7, ", "moon "]
    texts = [f"a {''.join(rng.choices(words, k=12))}z" for _ in range(500)]
    csv.writer(saved, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    assert [event.text for event in read_file("d.csv", saved.getvalue())] == texts


def test_a_row_of_too_many_cells_is_never_split(read_file, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_VALUES", 100)
    refusal, last = read_file("d.csv", f"id,text\n1,a{',' * 200}\n2,{'b' * 200}")
    assert ("over the limit" in refusal.reason, last.id) == (True, "2")
    assert "columns are over the limit" in read_file("d.csv", "id,text" + "," * 20_000)[0].reason


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        *[([cell], "2026-03-01") for cell in ["2026/3/1", "01.03.2026", "1-Mar-2026", "March 1, 2026", "Mar 01 2026"]],
        (["01/03/2026", "31/01/2026"], "2026-03-01"),
        (["3/1/2026 12:05 AM", "1/31/2026 1:00 PM"], "2026-03-01T00:05"),
        *[([cell], cell) for cell in ["2026-03-01 09:30:00+00", "2026.3.1", "1.2.3", "31.02.2026", "1-2-9999"]],
    ],
)
def test_dates_that_filters_can_compare(read_file, cells, value):
    first, *_ = read_file("d.csv", "id,text,day\n" + "".join(f'1,x,"{cell}"\n' for cell in cells))
    assert first.meta == {"day": value}


def test_a_date_with_two_readings_is_not_guessed(read_file):
    note, event = read_file("d.csv", "id,text,day\n1,x,01/03/2026")
    assert ("day or month first" in note.reason, event.meta) == (True, {"day": "01/03/2026"})
