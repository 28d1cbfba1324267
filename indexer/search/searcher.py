"""Everything that can be asked of a follower, for the command line and the HTTP service alike."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from dbn.text.analyzer import analyze, terms_of
from dbn.text.bags import Bags
from indexer.index.index import Index
from indexer.replica.follower import Follower
from indexer.search import duplicates
from indexer.search.scans import nearest_bits, nearest_vectors
from indexer.search.search import Search
from indexer.store.records import Record, decode_info
from indexer.store.store import Store
from nearkin.schema.errors import Unavailable
from nearkin.schema.queries import Answer, Document, Hit, Query

_SHARED_WORDS = 8
_DOCUMENTS_PER_STEP = 200


class Searcher:
    """Thread-safe. All its answers come from one model, so take a new one from the replica for each request."""

    def __init__(self, store: Store, follower: Follower) -> None:
        self.store, self.follower, self.index = store, follower, follower.index

    def related(self, queries: Sequence[Query]) -> list[Answer]:
        """Raises `UnknownDocument` or `BadInput` for the first query that cannot be answered."""
        return list(self.answers(queries))

    def answers(self, queries: Sequence[Query]) -> Iterator[Answer]:
        """The same, one at a time. The texts are encoded together."""
        texts = [query.text for query in queries if query.text is not None]
        probes, number = self.index.probes(terms_of(texts)) if texts else None, -1
        for query in queries:
            number += query.text is not None
            text = (probes, number) if probes and query.text is not None else None
            with self.follower.lock:
                answer = Search(self.index, query, text).answer()
            if query.why:
                self._explain(answer.related + answer.copies, query)
            yield answer

    def document(self, document_id: str) -> Document:
        with self.follower.lock:
            return self._documents([self.index.row(document_id)])[0]

    def documents(self) -> Iterator[Document]:
        """Every live document with its codes, in no order."""
        with self.follower.lock:
            rows = np.flatnonzero(self.index.alive)
        for start in range(0, len(rows), _DOCUMENTS_PER_STEP):
            with self.follower.lock:
                index, alive = self.index, self.index.alive
                step = rows[start : start + _DOCUMENTS_PER_STEP].tolist()
                # An edit meanwhile has moved its document to a new row.
                latest = [row if alive[row] else index.find(index.ids[row].decode()) for row in step]
                documents = self._documents([row for row in latest if row is not None])
            yield from documents

    def duplicates(self) -> list[list[str]]:
        return duplicates.groups(self.index, self.follower.lock)

    def warm_up(self) -> None:
        """Load the compiled code now, even what only a larger collection needs, so that no query waits for it."""
        self.related([Query(text="warm")])
        records = [Record(b"%d" % number, b"", b"", b"{}", b"", b"") for number in range(40)]
        sample = Index(self.index.model or self.index.lexicon)
        sample.add(records, sample.prepare(records))
        rows, none = self.index.rows, self.index.alive[:0]
        self.index.postings.best(rows, 0, rows.ties, self.index.alive, False, 1)
        nearest_bits(rows.words, rows.has_codes, rows.ties, none, rows.words[:, 0].copy(), 1)
        nearest_vectors(rows.vectors, rows.has_codes, rows.ties, none, 0, rows.vectors[:, 0].copy(), 1)

    def _documents(self, rows: list[int]) -> list[Document]:
        index, documents = self.index, []
        codes = index.codes(rows)
        for row, vector, bits, known in zip(rows, codes.vectors.tolist(), codes.bits, codes.known, strict=True):
            info, own = decode_info(index.infos[row]), (vector, bits.tobytes().hex()) if known else (None, None)
            document = Document(index.ids[row].decode(), info.title, info.meta, info.label, index.model_name, *own)
            document.category, document.confidence = index.categories[row], index.confidences[row]
            documents.append(document)
        return documents

    def _explain(self, hits: list[Hit], query: Query) -> None:
        """Words are in Redis alone. While it is down the answer still comes, without them."""
        asked = [str(each).encode() for each in (query.like if query.id is None else [query.id])]
        with contextlib.suppress(Unavailable):
            stored = {record.id: record.bag for record in self.store.get({*asked, *(hit.id.encode() for hit in hits)})}
            own = Bags.from_blobs([stored.get(each, b"") for each in asked]) if asked else analyze([query.text or ""])
            words = own.spell(np.ones(len(own.terms.hashes), np.bool_))
            weighted = self.index.lexicon.weigh(own.terms)
            strengths = dict(
                zip(weighted.hashes.tolist(), zip(weighted.weights.tolist(), words, strict=True), strict=True)
            )
            others = self.index.lexicon.weigh(Bags.from_blobs([stored.get(h.id.encode(), b"") for h in hits]).terms)
            for hit, start, end in zip(hits, others.indptr, others.indptr[1:], strict=False):
                terms = zip(others.hashes[start:end].tolist(), others.weights[start:end].tolist(), strict=True)
                shared = [
                    (weight * strengths[term][0], strengths[term][1]) for term, weight in terms if term in strengths
                ]
                shared.sort(key=lambda pair: (-pair[0], pair[1]))
                # Words such as "the" weigh next to nothing, and would only pad the list.
                hit.why = [word for strength, word in shared[:_SHARED_WORDS] if strength >= shared[0][0] / 50]
