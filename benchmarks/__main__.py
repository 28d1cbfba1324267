"""Run the speed benchmarks, each beside its peers, on a quiet machine."""

import argparse
import importlib
import os
from pathlib import Path

USUAL = ["encoding", "hamming", "ingest", "queries", "clients", "freshness", "fitting"]
LONGER = ["switching", "drift", "scale", "interfaces", "scores", "quality", "judged", "chart", "concurrency"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help=f"by default {', '.join(USUAL)}; also {', '.join(LONGER)}")
parser.add_argument("--corpora", type=Path, default=Path("../shared/corpora"), help="the folder of corpora")
parser.add_argument("--model", type=Path, help="keep the trained model in this file, and use it if it is there")
options = parser.parse_args()
if unknown := set(options.names) - {*USUAL, *LONGER}:
    parser.error(f"no such benchmark: {', '.join(unknown)}")

# Idle threads spin, which would be charged to the peers.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

with importlib.import_module("benchmarks.bench").Bench(options.corpora, options.model) as bench:
    for name in options.names or USUAL:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{name}: {module.__doc__}", flush=True)
        module.run(bench)
