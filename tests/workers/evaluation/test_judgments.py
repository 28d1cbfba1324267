import gzip

import pytest

from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event
from workers.evaluation.corpus import Corpus
from workers.evaluation.judgments import Judgments

LINES = b'{"id": 1, "relevant": ["2", 3]}\n\n{"text": "a question", "relevant": "1"}\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pairs.jsonl", LINES),
        ("pairs.jsonl.gz", gzip.compress(LINES, mtime=0)),
        ("pairs.csv", b"id,text,relevant\n1,,2\n1,,3\n,a question,1\n"),
        ("PAIRS.CSV", b"\xef\xbb\xbfOur pairs\r\nRelevant;ID;Text\r\n2;1\r\n\r\n3;1;\r\n1;1;\r\n1;;a question\r\n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_way_of_saving_gives_the_same(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert Judgments.read(tmp_path / name).relevant == {("1", ""): {"2", "3"}, ("", "a question"): {"1"}}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", LINES + b'{"id": "4"}', r"a.jsonl:4: .*`relevant`"),
        ("a.jsonl", b'{"relevant": "4"}', "a.jsonl:1"),
        ("a.jsonl", b"", "no judgments"),
        ("a.csv", b"from,to\n1,2\n", "no column named relevant"),
        ("a.csv", b"id,relevant\n1,2,3\n", "more cells than columns"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInput, match=message):
        Judgments.read(tmp_path / name)


def test_judged_documents_are_in_the_sample_and_unknown_ones_are_named():
    judgments = Judgments({("7", ""): {"8", "150"}})
    corpus = Corpus.from_events((Event(str(n), "some text") for n in range(200)), 10, judgments.ids())
    assert len(judgments.among([document.id for document in corpus.documents])[0].relevant) == 2
    with pytest.raises(BadInput, match="there is no id '150'"):
        judgments.among(["7"])
