"""The gate's verdicts beside labelled precision, on honest and spoiled models: `python -m benchmarks.gate CORPUS`."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.ablation import Labelled
from dbn.model.model import Model
from dbn.quality.gate import judge
from dbn.recipe import Recipe
from dbn.training import train

HELD_OUT = 1000
SMALL_SAMPLE = 100


def candidates(labelled: Labelled, live: Model) -> Iterator[tuple[str, Model]]:
    rows, recipe = np.arange(HELD_OUT, len(labelled.bags)), Recipe(seed=1)
    bags = labelled.bags.take(rows)
    warm = train(bags, Recipe(), warm_start=live)
    assert warm.info["warm_starts"], "the warm start was declined"
    yield "honest: warm start", warm
    fresh = train(bags, recipe)
    yield "honest: another seed", fresh
    yield "trained on 500 documents", train(labelled.bags.take(rows[:500]), recipe)
    half = set(sorted(set().union(*labelled.labels))[::2])
    yield (
        "trained on half the labels",
        train(labelled.bags.take([r for r in rows if labelled.labels[r] & half]), recipe),
    )
    yield "500 words", train(bags, replace(recipe, vocabulary=500))
    yield "not fine-tuned", train(bags, replace(recipe, finetune_epochs=0))
    yield "not trained", train(bags, replace(recipe, pretrain_epochs=0, finetune_epochs=0))

    network, random = fresh.network, np.random.default_rng(0)

    def spoiled(**parts: object) -> Model:
        return Model(fresh.lexicon, replace(network, **parts), {})

    for share in (0.05, 0.2, 0.5):
        wrong = random.random((len(network.rows), 1)) < share
        yield (
            f"{share:.0%} of words mixed up",
            spoiled(rows=np.where(wrong, random.permutation(network.rows), network.rows)),
        )
    *lower, top = network.vector_tower
    flat = top._replace(
        weight=top.weight * (np.arange(fresh.dimensions) < 3), bias=top.bias * (np.arange(fresh.dimensions) < 3)
    )
    yield "3 dimensions left", spoiled(vector_tower=(*lower, flat))
    (top,) = network.bits_tower
    yield "8 bits left", spoiled(bits_tower=(top._replace(weight=top.weight * (np.arange(fresh.bits) < 8)),))
    yield "collapsed", spoiled(rows=network.rows * 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with train.jsonl.gz and test.jsonl.gz")
    labelled = Labelled(parser.parse_args().corpus)
    held_out = labelled.bags.take(range(HELD_OUT))
    small_samples = [held_out.take(rows) for rows in np.arange(HELD_OUT).reshape(-1, SMALL_SAMPLE)]
    live = train(labelled.bags.take(range(HELD_OUT, len(labelled.bags) * 19 // 20)), Recipe())
    print(f"| Candidate | p@100, vector / bits | Agreement | Verdict | Accepted on {SMALL_SAMPLE} documents |")
    print("|---|---|---|---|---|")
    for name, model in [("the live model", live), *candidates(labelled, live)]:
        started = time.process_time()
        accepted, _, figures = judge(model, live, held_out)
        seconds = time.process_time() - started
        precision = "{:.3f} / {:.3f}".format(*labelled.by_codes(model))
        agreement = "{vector:.3f} / {bits:.3f}".format(**figures) if "vector" in figures else ""
        small = f"{sum(judge(model, live, sample).accepted for sample in small_samples)} of {len(small_samples)}"
        print(f"| {name} | {precision} | {agreement} | {'accepted' if accepted else 'refused'} | {small} |", flush=True)
        if model is live:
            judging = seconds
    print(f"\nJudging {HELD_OUT} documents took {judging:.2f} CPU s.")


if __name__ == "__main__":
    main()
