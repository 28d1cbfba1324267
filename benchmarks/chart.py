"""Quality on the people-judged sets against the CPU time to index the abstracts and ask by each: the README's chart."""

import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks import judged, queries
from benchmarks.bench import Bench, cpu_seconds, show
from benchmarks.corpora import Doc, whole_text
from benchmarks.ingest import bulk_load
from benchmarks.peers import MiniLm, Tantivy
from tests.servers import RedisServer
from tests.support import NEARKIN, as_lines, environment, fresh_settings

CHART = Path(__file__).parents[1] / "docs" / "quality-and-cost.svg"
SAMPLE = 2000  # of a peer's queries, and a tenth as many of MiniLM's documents


def run(bench: Bench) -> None:
    costs, table = _costs(bench), judged.table(bench)
    points = {system: (cost, float(np.mean([*table[system].values()]))) for system, cost in costs.items()}
    for system, (cost, quality) in points.items():
        show(system, f"{cost:,.0f} CPU s, nDCG@10 {quality:.3f}")
    draw(points, len(bench.abstracts))


def _costs(bench: Bench) -> dict[str, float]:
    """MiniLM is charged for encoding alone, and the hybrid for that and for tantivy's default queries."""
    documents, count = bench.abstracts, len(bench.abstracts)
    costs = {"nearkin": _nearkin(documents, "auto"), judged.NO_TEACHER: _nearkin(documents, "none")}
    texts, rows = list(map(whole_text, documents)), random.Random(0).sample(range(count), SAMPLE)
    index, indexing = _timed(Tantivy, texts)
    quick, tuned = (_timed(lambda how=how: [index.related(row, 10, how) for row in rows])[1] for how in (False, True))
    with threadpool_limits(1):
        encoding = _timed(MiniLm().encode, [texts[row] for row in rows[::10]])[1] * 10 * count / SAMPLE
    return costs | {
        judged.TANTIVY: indexing + tuned * count / SAMPLE,
        judged.OPENSEARCH: _opensearch(bench),
        "MiniLM": encoding,
        judged.HYBRID: encoding + indexing + quick * count / SAMPLE,
    }


def _opensearch(bench: Bench) -> float:
    ids = [doc["id"] for doc in bench.abstracts]
    with bench.opensearch() as peer:
        loading = bulk_load(peer, bench.abstracts)
        for _ in range(2):  # the first is for its compiler
            rate, _ = queries.measure(peer.url, peer.pid, ids, queries.like(True), SAMPLE // 2)
    return float(loading + len(ids) / np.median(rate))


def _nearkin(documents: list[Doc], teacher: str) -> float:
    """`add`, `train` and `related --all`, with their Redis."""
    with tempfile.TemporaryDirectory() as folder, RedisServer() as redis:
        file = Path(folder, "documents.jsonl")
        file.write_text(as_lines({key: doc.get(key) for key in ("id", "title", "text")} for doc in documents))
        variables = environment(fresh_settings(redis.url), teacher=teacher, layers="") | {"OMP_NUM_THREADS": "1"}
        before = cpu_seconds(os.getpid(), redis.pid)
        for arguments in (["add", file], ["train"], ["related", "--all", "--json"]):
            subprocess.run([*NEARKIN, *arguments], env=variables, stdout=subprocess.DEVNULL, check=True)
        return float((cpu_seconds(os.getpid(), redis.pid) - before).sum())


def _timed(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def draw(points: dict[str, tuple[float, float]], documents: int) -> None:
    figure = Figure((7.2, 3.8), layout="constrained")
    axes = figure.subplots(subplot_kw={"xscale": "log"})
    for system, point in points.items():
        colour = "#0b6e4f" if system.startswith("nearkin") else "#555555"
        axes.scatter(*point, s=55, color=colour, zorder=3)
        axes.annotate(system, point, (0, 8), textcoords="offset points", ha="center", color=colour)
    axes.set_xlabel(f"CPU seconds to index {documents:,} abstracts and ask by each, training included")
    axes.set_ylabel("nDCG@10, by people's judgement")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(0.18, 0.15)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearkin"}):
        figure.savefig(CHART, metadata={"Date": None})
