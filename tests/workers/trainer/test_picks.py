from dataclasses import replace

import msgspec
import numpy as np

from dbn.model.fusion import Fusion
from dbn.model.model import Model
from dbn.quality.gate import Picked, found_picks
from dbn.text.analyzer import analyze
from dbn.training import train
from indexer.store.codes import bags_of
from indexer.store.registry import Registry
from tests.dbn.planted import TINY, planted_bags
from tests.dbn.planted import planted as texts_of
from tests.support import planted, put
from workers.evaluation.corpus import Corpus
from workers.evaluation.judgments import Judgments
from workers.trainer.picks import Picks, fit_fusion, ranked
from workers.trainer.role import Trainer


def test_picks_are_shared_out_and_the_gate_and_evaluate_score_them(collection, store):
    put(
        store,
        planted(240) + [{"id": f"d{n}", "picked": [f"d{(n + 6 * i) % 240}" for i in (1, 2, 3)]} for n in range(240)],
    )
    put(store, [{"id": "d0", "deleted": True}])
    records = store.sample(1000)
    picks = Picks.among(records, bags_of(records))
    held = [{*map(tuple, each.bags.digests[each.pairs].tolist())} for each in (picks.fitting, picks.judging)]
    assert len(held[0] | held[1] | {*map(tuple, picks.training.tolist())}) == 3 * 240 - 6
    assert len(picks.training) + len(held[0]) + len(held[1]) == 3 * 240 - 6
    assert sum(map(len, Judgments.from_picks(Corpus.from_store(store)).relevant.values())) == 3 * 240 - 6
    Trainer(msgspec.structs.replace(collection, layers="64-32"), store).tick()
    assert Registry(store).records()[0].figures["picked"] > 0.05


def test_picked_topics_get_like_codes():
    bags = planted_bags()
    pairs = bags.digests[[(row, row + 1) for row in range(0, 400, 8)]]  # the first topic with the second

    def likeness(model):
        vectors = model.encode_bags(bags).vectors
        return vectors[0::8].mean(0) @ vectors[1::8].mean(0)

    assert likeness(train(bags, TINY, device="cpu", pairs=pairs)) > likeness(train(bags, TINY, device="cpu")) + 0.15


def test_the_fusion_moves_towards_what_people_pick():
    trained = train(planted_bags(), TINY, device="cpu")
    tags = np.random.default_rng(0).integers(100, size=(400, 3))  # shared by chance, across topics
    bags = analyze([text + f" x{a} x{b} x{c}" * 4 for text, (a, b, c) in zip(texts_of()[0], tags, strict=True)])
    model = Model(
        trained.lexicon, trained.network, {}, ranking=replace(trained.ranking, fusion=Fusion.trusting(0.3, 0, 0))
    )
    by_topic = Picked(bags, np.array([(row, other) for row in range(80) for other in range(row + 8, 400, 8)]))
    fitted = fit_fusion(model, by_topic, lambda *_: None)
    assert fitted.ranking.fusion.long.codes > model.ranking.fusion.long.codes
    assert found_picks(fitted, by_topic, ranked).mean() > found_picks(model, by_topic, ranked).mean()
