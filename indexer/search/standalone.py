"""The product's search over bags in memory, with no store: for evaluation and the gate."""

from collections.abc import Sequence

import numpy as np

from dbn.evaluation.measures import MISSING
from dbn.kernels.compiled import Array
from dbn.model.model import Model
from dbn.model.ranking import Ranking
from dbn.text.bags import Bags
from indexer.index.snapshot import Snapshot
from indexer.index.writer import IndexWriter
from indexer.search.probe import probes_of
from indexer.search.search import Search
from indexer.store.records import Info, Record, encode_info
from nearkin.schema.queries import By, Query


def index_of(source: Model | Ranking, bags: Bags) -> Snapshot:
    """An index that needs no store. A document's id is its row."""
    info = encode_info(Info())
    records = [Record(b"%d" % row, b"", b"", info, b"", bag) for row, bag in enumerate(bags.blobs())]
    writer = IndexWriter(source, len(records))
    writer.add(records)
    return writer.publish()


def search(
    model: Model, queries: Bags, documents: Bags, k: int, ways: Sequence[By], collapse: bool = True
) -> dict[str, Array]:
    """For each way, the rows that `nearkin related` answers each query with."""
    index = index_of(model, documents)
    probes = probes_of(index, queries)
    found: dict[str, Array] = {}
    for by in ways:
        query, found[by] = Query(text="", k=k, by=by, collapse=collapse), np.full((len(queries), k), MISSING)
        for probe, row in zip(probes, found[by], strict=True):
            hits = Search(index, query, [probe]).page()[0].rows
            row[: len(hits)] = hits
    return found
