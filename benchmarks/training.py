"""Training's time and memory on a CPU or a GPU, with `dbn` alone: `python -m benchmarks.training CORPUS`."""

import argparse
import itertools
import resource
import time
from pathlib import Path

import torch

from benchmarks.corpora import read, recombined
from dbn.model.model import Model
from dbn.recipe import RECIPES, Recipe
from dbn.text.analyzer import analyze
from dbn.text.bags import Bags
from dbn.training import train

BATCH = 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with train.jsonl.gz")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--recipe", choices=RECIPES, default="default")
    parser.add_argument("--documents", type=int, help="recombine the corpus into so many documents")
    parser.add_argument("--teacher", default="none", help="auto, a hub name or a folder; its time is a stage apart")
    args = parser.parse_args()
    real = read(args.corpus, "train")
    texts = (doc["text"] for doc in recombined(real, args.documents or len(real)))
    blobs = []
    while batch := list(itertools.islice(texts, BATCH)):
        blobs += analyze(batch).blobs()
    bags, recipe = Bags.from_blobs(blobs), Recipe.named(args.recipe)
    train(bags.take(range(200)), Recipe(pretrain_epochs=1, finetune_epochs=1), device=args.device)  # loads the kernels

    spent: dict[str, float] = {}
    started = last = time.perf_counter()
    cpu_started = time.process_time()

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal last
        spent[stage] = spent.get(stage, 0) - last + (last := time.perf_counter())

    model = train(bags, recipe, device=args.device, teacher=args.teacher, progress=progress)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    print(f"{model.info['documents']:,} of {len(bags):,} documents, on {model.info['device']}")
    print(f"teacher: {model.info['teacher']}")
    for stage, each in spent.items():
        print(f"  {stage}: {each:.1f} s")
    print(f"training: {seconds:.1f} s, {cpu_seconds:.1f} CPU s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    if model.info["device"] == "cuda":
        print(f"peak GPU memory: {torch.cuda.max_memory_allocated() / 1e9:.2f} GB")
    show_use(model, bags)


def show_use(model: Model, bags: Bags) -> None:
    data = model.to_bytes()
    started = time.process_time()
    model = Model.from_bytes(data)
    print(f"model: {len(data) / 1e6:.1f} MB, loaded in {1e3 * (time.process_time() - started):.0f} CPU ms")
    for size, count in ((BATCH, min(20, len(bags) // BATCH)), (1, 200)):
        batches = [model.lexicon.weigh(bags.take(range(i * size, (i + 1) * size)).terms) for i in range(count)]
        model.encode(batches[0])
        started = time.process_time()
        for batch in batches:
            model.encode(batch)
        each = (time.process_time() - started) / size / count
        print(f"encoding in batches of {size}: {1e6 * each:.1f} CPU µs a document")


if __name__ == "__main__":
    main()
