"""Everything that can be asked of an index, for the command line and the HTTP service alike."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbn.text.analyzer import analyze
from indexer.index.snapshot import Snapshot
from indexer.index.writer import IndexWriter
from indexer.search import duplicates, spelling
from indexer.search.collector import Ranking
from indexer.search.explanations import explain
from indexer.search.probe import SHORT, Probe, TextProbe, probes_of
from indexer.search.search import SCORE_ALL_UP_TO, Search, scope_of
from indexer.store.records import Record, decode_info
from indexer.store.store import Store
from nearkin.schema import conditions
from nearkin.schema.conditions import Where
from nearkin.schema.queries import Answer, Document, Hit, Query

_DOCUMENTS_PER_STEP = 200

# From a stored info to something with its `title`, `meta` and `label`.
InfoReader = Callable[[bytes | bytearray], Any]


class _Text(NamedTuple):
    """The ways to read a query's text, with a probe for each."""

    probes: Sequence[Probe]
    readings: list[str]
    corrected: dict[str, str]


_NO_TEXT = _Text([], [], {})


class Searcher:
    """Thread-safe. It answers from the snapshot that was the latest when it was made, so take one for each request."""

    def __init__(self, store: Store, latest: Callable[[], Snapshot]) -> None:
        self.store, self._latest, self.snapshot = store, latest, latest()

    def within(self, where: Where | None) -> "Searcher":
        """One to which the documents that fail these conditions are unknown, whatever it is asked."""
        clauses, latest = conditions.parse(where), self._latest
        return Searcher(self.store, lambda: latest().within(clauses))

    def related(self, queries: Sequence[Query]) -> list[Answer]:
        """Raises `UnknownDocument` or `BadInput` for the first query that cannot be answered."""
        return list(self.answers(queries))

    def answers(self, queries: Sequence[Query], read_info: InfoReader = decode_info) -> Iterator[Answer]:
        """The same, one at a time. The texts are encoded together."""
        snapshot, texts = self.snapshot, [query.text for query in queries if query.text is not None]
        as_typed = iter(probes_of(snapshot, texts) if texts else ())
        for query in queries:
            probes, readings, corrected = _NO_TEXT if query.text is None else _read(snapshot, query, next(as_typed))
            ranking, apart = Search(snapshot, query, probes).page()
            related, copies = _hits(snapshot, ranking, read_info), _hits(snapshot, apart, read_info)
            if query.why:
                ids = list(map(str, query.like if query.id is None else [query.id]))
                explain(related + copies, ids, readings, self.store, snapshot.ranking)
            yield Answer(snapshot.model_name, related, copies, dict(corrected))

    def document(self, document_id: str) -> Document:
        return next(_documents(self.snapshot, [self.snapshot.row(document_id)], decode_info))

    def documents(self, read_info: InfoReader = decode_info) -> Iterator[Document]:
        """Every live document with its codes, in no order. The reader may be slow, so each is as it is by then."""
        rows = np.flatnonzero(self.snapshot.alive)
        for start in range(0, len(rows), _DOCUMENTS_PER_STEP):
            now, step = self._latest(), rows[start : start + _DOCUMENTS_PER_STEP].tolist()
            latest = [row if now.alive[row] else now.find(now.ids[row].decode()) for row in step]
            yield from _documents(now, [row for row in latest if row is not None], read_info)

    def duplicates(self) -> list[list[str]]:
        return duplicates.groups(self.snapshot)

    def warm_up(self) -> None:
        """Load the compiled code now, even what only a larger collection needs, so that no query waits for it."""
        sample, bag = IndexWriter(self.snapshot.model or self.snapshot.ranking), _some_bag(self.snapshot)
        info = b'{"meta": {"at": 0}}'
        sample.add([Record(b"%d" % number, b"", b"", info, b"", bag) for number in range(SCORE_ALL_UP_TO + 1)])
        Searcher(self.store, sample.publish).related([Query(id=0), Query(text="warmt wa", typing=True, fresh="at")])


def _read(snapshot: Snapshot, query: Query, as_typed: TextProbe) -> _Text:
    text, corrected = query.text or "", dict[str, str]()
    if query.correct and as_typed.size <= SHORT:
        text, corrected = spelling.corrected(snapshot, scope_of(snapshot, query), text, as_typed, query.typing)
    readings = (query.typing and spelling.completed(snapshot, scope_of(snapshot, query), text)) or [text]
    return _Text([as_typed] if readings == [query.text] else probes_of(snapshot, readings), readings, corrected)


def _some_bag(snapshot: Snapshot) -> bytes:
    return analyze([" ".join(["warm", *snapshot.ranking.lexicon.words[:200:10]])]).blobs()[0]


def _hits(snapshot: Snapshot, ranking: Ranking, read_info: InfoReader) -> list[Hit]:
    if not (rows := ranking.rows.tolist()):
        return []
    ids, infos = snapshot.ids.take(rows), map(read_info, snapshot.infos.take(rows))
    found = zip(ids, ranking.scores.tolist(), infos, ranking.copies.tolist(), strict=True)
    hits = [Hit(id.decode(), score, info.title, info.meta, info.label, copies) for id, score, info, copies in found]
    if snapshot.model and snapshot.model.classifier:
        for hit, row in zip(hits, rows, strict=True):
            hit.category, hit.confidence = snapshot.categories[row], snapshot.confidences[row]
    return hits


def _documents(snapshot: Snapshot, rows: list[int], read_info: InfoReader) -> Iterator[Document]:
    codes = snapshot.codes(rows)
    for row, vector, bits, known in zip(rows, codes.vectors.tolist(), codes.bits, codes.known, strict=True):
        info, own = read_info(snapshot.infos[row]), (vector, bits.tobytes().hex()) if known else (None, None)
        document = Document(snapshot.ids[row].decode(), info.title, info.meta, info.label, snapshot.model_name, *own)
        document.category, document.confidence = snapshot.categories[row], snapshot.confidences[row]
        yield document
