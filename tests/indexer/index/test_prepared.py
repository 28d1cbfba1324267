from msgspec.structs import replace

from dbn.text.analyzer import analyze
from indexer.index.prepared import reusable_rows
from indexer.index.writer import IndexWriter
from tests.indexer.index.building import records
from tests.support import small_model


def test_a_row_is_reusable_for_the_same_id_and_bag_alone():
    writer, (a, b, c, later) = IndexWriter(small_model()), records(dict.fromkeys("abcd", "one two"))
    writer.add([a, b, c])
    snapshot = writer.publish()
    writer.add([later])
    titled = replace(b, bag=analyze(["one two"], ["one"]).blobs()[0])
    asked = [replace(c, info=b'{"meta":{"new":1}}'), titled, later, replace(a, id=b"e"), replace(a, digest=b"bad"), a]
    assert reusable_rows(snapshot, asked).tolist() == [2, -1, -1, -1, -1, 0]
