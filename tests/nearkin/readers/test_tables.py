import gzip

import pytest

from nearkin.readers import delimited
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
            for cell in ["007", "+4912", "1234567890123456", "1,234", "3,5", "1e5", "NaN", "1.234.567"]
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
        (b"2,caf\xe9", "UTF-8"),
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
