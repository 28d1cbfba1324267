"""Whether one min_score tells true matches from junk: halves of abstracts, and texts that have no place among them."""

import numpy as np

from benchmarks.bench import Bench, load, show
from dbn.evaluation.halves import halve_text
from indexer.replica.follower import Follower
from nearkin.schema.queries import Query

STRANGERS = {
    "a recipe for a cake": "Preheat the oven to 180 degrees. Cream the butter and sugar until pale, then beat in the "
    "eggs one at a time. Fold in the flour, baking powder and a pinch of salt, add the milk and the lemon zest, and "
    "pour the batter into a greased tin. Bake for 45 minutes until golden, and leave it to cool on a rack.",
    "a recipe for a soup": "Soften two chopped onions and three cloves of garlic in olive oil. Add the carrots, red "
    "lentils, cumin and a litre of stock, and simmer for half an hour. Blend until smooth, season with pepper, and "
    "serve with yoghurt and warm bread.",
    "a notice to tenants": "The lift will be out of service on Tuesday while the cables are replaced. Please keep "
    "bicycles and prams off the stairs, and put the bins out before seven. The caretaker has the spare keys.",
}


def run(bench: Bench) -> None:
    cut = [halve_text(doc["text"]) for doc in bench.corpus("arxiv", "test")[:1000]]
    seconds = [{"id": f"second{n}", "text": text, "meta": {"half": n}} for n, (_, text) in enumerate(cut)]
    with bench.collection() as (_, store, _):
        load(store, bench.abstracts + seconds)
        searcher = Follower.load(store, bench.model).searcher()
        own = searcher.related([Query(text=first, where={"half": n}) for n, (first, _) in enumerate(cut)])
        best = searcher.related([Query(text=first) for first, _ in cut])
        scores = np.array([answer.related[0].score if answer.related else 0 for answer in own])
        found = np.array([f"second{n}" in [hit.id for hit in answer.related] for n, answer in enumerate(best)])
        show(
            "true other halves: 5th, 50th, 95th percentile",
            ", ".join(f"{s:.3f}" for s in np.percentile(scores, [5, 50, 95])),
        )
        for name, text in STRANGERS.items():
            score = searcher.related([Query(text=text)])[0].related[0].score
            shares = (scores > score).mean(), (scores[found] > score).mean()
            above = "{:.1%} of true halves, {:.1%} of those in a top ten".format(*shares)
            show(f"the best result for {name}", f"{score:.3f}, below {above}")
