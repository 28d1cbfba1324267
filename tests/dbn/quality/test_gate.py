from dataclasses import replace

import numpy as np
import pytest

from dbn.model.model import Model
from dbn.quality.gate import judge
from dbn.text.analyzer import analyze
from dbn.training import train
from indexer.search.standalone import search
from tests.dbn.planted import TINY, planted, planted_bags


@pytest.fixture(scope="module")
def live():
    return train(planted_bags(), TINY, device="cpu")


@pytest.fixture(scope="module")
def unseen():
    return planted_bags(seed=2)


def changed(model, **parts):
    return Model(model.lexicon, replace(model.network, **parts), {}, ranking=model.ranking)


def shuffled(model):
    return changed(model, rows=np.random.default_rng(0).permutation(model.network.rows))


@pytest.mark.parametrize("documents", [0, 5, 25, 60, 400])
def test_an_honest_refresh_is_accepted(live, unseen, documents):
    candidate = train(planted_bags(seed=1), replace(TINY, seed=1), device="cpu")
    assert judge(candidate, live, unseen.take(range(documents))).accepted
    assert judge(candidate, None, unseen.take(range(documents))).accepted


def test_scrambled_weights_are_refused(live, unseen):
    verdict = judge(shuffled(live), live, unseen)
    assert not verdict.accepted and "worse than the live model's" in verdict.reason
    assert verdict.figures["vector"] < verdict.figures["live_vector"] / 2
    assert judge(live, shuffled(live), unseen).accepted


def test_a_model_that_lacks_half_the_topics_is_refused(live, unseen):
    assert not judge(train(planted_bags(topics=range(4)), TINY, device="cpu"), live, unseen).accepted


def test_sound_codes_with_a_spoilt_ranking_are_refused(live):
    def ranked(model, queries, documents, k):
        return search(model, queries, documents, k, ["ranked"])["ranked"]

    bags = analyze([f"{text} {' '.join(text.split()[:12] * 2)}" for text in planted(300, seed=2)[0]])
    upside_down = replace(live.ranking, weights=1 / live.ranking.weights)
    verdict = judge(Model(live.lexicon, live.network, {}, ranking=upside_down), live, bags, ranked)
    assert not verdict.accepted and "answers to documents are worse" in verdict.reason
    assert judge(train(planted_bags(seed=1), TINY, device="cpu"), live, bags, ranked).accepted


def test_one_bad_code_is_enough(live, unseen):
    (top,) = live.network.bits_tower
    one_bit = top._replace(weight=top.weight[:, [0] * live.bits], bias=top.bias[[0] * live.bits])
    assert "bits neighbours are worse" in judge(changed(live, bits_tower=(one_bit,)), live, unseen).reason


def test_collapsed_codes_are_refused_without_a_live_model(live, unseen):
    verdict = judge(changed(live, rows=live.network.rows * 0), None, unseen)
    assert not verdict.accepted and "collapsed" in verdict.reason


def test_a_model_of_other_words_is_refused_without_a_live_model(live):
    foreign = analyze([" ".join(f"w{row % 8}x{(row * i) % 37}" for i in range(20)) for row in range(200)])
    assert "close to random" in judge(live, None, foreign).reason


def test_documents_that_share_no_words_give_no_grounds_to_refuse(live):
    assert judge(live, live, analyze([f"word{row}" for row in range(50)])).accepted
