"""The ten nearest of a million random 128-bit codes, one query at a time on one thread."""

import faiss
import numpy as np

from benchmarks.bench import Bench, compare, rates
from indexer.search.signals.bits import nearest_bits

CODES, QUERIES = 1_000_000, 300


def run(bench: Bench) -> None:
    chance = np.random.default_rng(0)
    codes, queries = (chance.integers(0, 256, (count, 16), np.uint8) for count in (CODES, QUERIES))
    faiss.omp_set_num_threads(1)
    flat = faiss.IndexBinaryFlat(128)
    flat.add(codes)
    words, every = np.ascontiguousarray(codes.view(np.uint64).T), np.ones(CODES, np.bool_)
    ties = chance.permutation(CODES).astype(np.uint32)

    def ours(query: np.ndarray) -> np.ndarray:
        return nearest_bits(words, every, ties, every, query.view(np.uint64), 10)

    distances = np.bitwise_count(codes[ours(queries[0])] ^ queries[0]).sum(axis=1)
    assert sorted(distances) == flat.search(queries[:1], 10)[0][0].tolist()
    works = {
        "nearkin": (QUERIES, lambda: list(map(ours, queries))),
        "faiss IndexBinaryFlat": (QUERIES, lambda: [flat.search(query[None], 10) for query in queries]),
    }
    compare("queries per CPU-second", rates(works))
