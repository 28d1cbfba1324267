import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from dbn.errors import TrainingError
from dbn.model.lexicon import Lexicon
from dbn.model.model import Model
from dbn.recipe import MIN_DOCUMENTS
from dbn.text.analyzer import analyze
from dbn.training import finetuning, pipeline, train
from dbn.training import run as run_module
from dbn.training.net import Net
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix
from dbn.training.vocabulary import choose_vocabulary, read
from tests.dbn.planted import TINY, planted, planted_bags, precisions

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
CLASSIC = replace(TINY, objective="reconstruction", bits_layers=(48,), pretrain_epochs=6, finetune_epochs=6)


class Stop(Exception):
    pass


def stop_at(stage, done):
    def progress(*now):
        if now[:2] == (stage, done):
            raise Stop

    return progress


@pytest.fixture(scope="module")
def bags():
    return planted_bags()


@pytest.fixture(scope="module")
def model(bags):
    return train(bags, TINY, device="cpu")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "recipe",
    [TINY, CLASSIC, replace(TINY, pretrain_epochs=0), replace(TINY, pretrain_epochs=8, finetune_epochs=0)],
    ids=["default", "classic", "no pretraining", "pretraining only"],
)
def test_planted_topics_are_found(bags, recipe, device):
    model = Model.from_bytes(train(bags, recipe, device=device).to_bytes())
    assert min(precisions(model)) > 0.9
    assert (model.info["device"], model.info["documents"]) == (device, 400)
    assert all(losses[-1] < losses[0] for losses in model.info["losses"].values())


def test_the_gpus_arithmetic_trains_as_well(bags, monkeypatch):
    monkeypatch.setattr(SparseMatrix, "compiled", False)
    assert min(precisions(train(bags, TINY, device="cpu"))) > 0.9


def test_a_cpu_without_bfloat16_trains_as_well(bags, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    assert min(precisions(train(bags, TINY, device="cpu"))) > 0.9


def test_a_vocabulary_too_large_for_a_full_softmax_pretrains():
    recipe = replace(TINY, vocabulary=5000, pretrain_epochs=8, finetune_epochs=0)
    model = train(planted_bags(1500, range(50)), recipe, device="cpu")
    assert len(model.network.rows) > 2500
    assert precisions(model, range(16))[1] > 0.5


@pytest.mark.parametrize("device", DEVICES)
def test_both_forms_of_the_sparse_products_agree(device, monkeypatch):
    torch.manual_seed(0)
    rows = SparseMatrix(torch.randint(30, (50, 9), dtype=torch.int32), torch.randn(50, 9).relu(), 40)
    weight, gradient = torch.randn(40, 7), torch.randn(50, 7)

    def products(device):
        moved, squares = weight.to(device, copy=True), torch.ones(40, device=device)
        here = rows.to(torch.device(device))
        here.descend(moved, squares, gradient.to(device), 0.1)
        return here.times(weight.to(device)), here.transposed_times(gradient.to(device)), moved, squares

    compiled = products("cpu")
    monkeypatch.setattr(SparseMatrix, "compiled", False)
    assert all(a.cpu().allclose(b, atol=1e-5) for a, b in zip(products(device), compiled, strict=True))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("recipe", [replace(TINY, layers=(70, 33, 21), bits=40), CLASSIC], ids=["default", "classic"])
def test_the_forward_pass_matches_torch(bags, recipe, device):
    run, lexicon = Run(torch.device(device), 0, "", None, None), Lexicon.fit(bags)
    weighted = lexicon.weigh(bags.terms)
    vocabulary = choose_vocabulary(run, lexicon, weighted, recipe)
    documents = read(run, vocabulary, weighted)
    net = Net(run, recipe, documents.inputs)
    net.weight.mul_(20)
    for bias in (net.bias, *(layer.bias for layer in net.vector_tower + net.bits_tower)):
        bias.copy_(0.1 * run.normal(len(bias)))
    hidden = net.hidden(documents)
    vectors, bits = (top.cpu().numpy() for top in net.tops(hidden))

    model = Model(lexicon, net.export(vocabulary), {})
    codes = model.encode(weighted)
    assert np.abs(codes.vectors - vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).max() < 0.01
    clear = np.abs(bits) > 0.01
    assert clear.mean() > 0.9 and (np.unpackbits(codes.bits, axis=1) == (bits > 0))[clear].all()


def test_words_that_tell_no_topic_are_left_out(bags):
    model = train(bags, replace(TINY, vocabulary=300), device="cpu")
    own = {word for text in planted()[0] for word in text.split()[:12]}
    kept = [
        word for word, column in zip(model.lexicon.words, model.network.vocabulary.columns, strict=True) if column >= 0
    ]
    assert len(kept) == 300 and len(set(kept) - own) < 15


def test_the_seed_decides_and_neither_order_nor_copies_do(bags, model):
    assert train(bags.take([*range(399, -1, -1), 5, 5, 7]), TINY, device="cpu").name == model.name
    assert train(bags, replace(TINY, seed=1), device="cpu").name != model.name
    assert json.loads(json.dumps(model.info)) == model.info


def test_a_large_collection_is_sampled(bags):
    for collection in (bags, planted_bags(700)):
        assert train(collection, replace(TINY, sample_size=150), device="cpu").info["documents"] == 150


def test_the_fewest_documents_train():
    assert min(precisions(train(planted_bags(MIN_DOCUMENTS, range(4)), TINY, device="cpu"), range(4))) > 0.9


@pytest.mark.parametrize(
    "texts",
    [[], planted(20)[0] * 50, [f"word{i}" for i in range(300)], [f"the same words {i}" for i in range(300)]],
    ids=["none", "copies", "nothing shared", "everything shared"],
)
def test_too_little_text_is_refused(texts):
    with pytest.raises(TrainingError, match="too little text"):
        train(analyze(texts), TINY)


def test_a_missing_gpu_is_named(bags, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(TrainingError, match="finds no GPU"):
        train(bags, TINY, device="cuda")


def test_nan_is_refused_and_not_resumed(bags, monkeypatch, tmp_path):
    monkeypatch.setattr(finetuning, "DENSE_RATE", float("nan"))
    monkeypatch.setattr(run_module, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(TrainingError, match="diverged"):
        train(bags, TINY, checkpoint=tmp_path / "checkpoint")
    assert not list(tmp_path.iterdir())


def test_collapsed_codes_are_refused(bags, monkeypatch):
    monkeypatch.setattr(pipeline, "learn_neighbours", lambda run, net, *_: net.weight.zero_())
    with pytest.raises(TrainingError, match="collapsed"):
        train(bags, TINY)


@pytest.mark.parametrize("recipe", [TINY, CLASSIC], ids=["default", "classic"])
@pytest.mark.parametrize("stage", ["pretraining layer 1", "pretraining vector layer 3", "fine-tuning"])
def test_a_stopped_run_resumes_to_the_same_model(bags, recipe, stage, tmp_path):
    checkpoint, seen = tmp_path / "checkpoint", []
    with pytest.raises(Stop):
        train(bags, recipe, device="cpu", checkpoint=checkpoint, progress=stop_at(stage, 2))
    resumed = train(bags, recipe, device="cpu", checkpoint=checkpoint, progress=lambda *now: seen.append(now[:2]))
    assert seen[1] == (stage, 3)
    assert resumed.name == train(bags, recipe, device="cpu").name
    assert not list(tmp_path.iterdir())


def test_a_run_cut_off_within_an_epoch_resumes_from_the_last_save(bags, model, monkeypatch, tmp_path):
    calls, seen, kinship = iter(range(40)), [], finetuning._kinship

    def dying(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return kinship(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run_module, "CHECKPOINT_SECONDS", 0)
        patch.setattr(finetuning, "_kinship", dying)
        train(bags, TINY, device="cpu", checkpoint=tmp_path / "checkpoint")
    resumed = train(
        bags, TINY, device="cpu", checkpoint=tmp_path / "checkpoint", progress=lambda *now: seen.append(now)
    )
    assert resumed.name == model.name and seen[1][0] == "fine-tuning"


@pytest.mark.parametrize("fault", ["other documents", "other recipe", "cut short", "changed byte"])
def test_a_checkpoint_that_does_not_fit_is_ignored(bags, model, fault, tmp_path):
    checkpoint, seen = tmp_path / "checkpoint", []
    earlier_bags = planted_bags(seed=1) if fault == "other documents" else bags
    earlier_recipe = replace(TINY, seed=1) if fault == "other recipe" else TINY
    with pytest.raises(Stop):
        train(earlier_bags, earlier_recipe, device="cpu", checkpoint=checkpoint, progress=stop_at("fine-tuning", 1))
    data = checkpoint.read_bytes()
    checkpoint.write_bytes({"cut short": data[:-9], "changed byte": data[:-1] + bytes([data[-1] ^ 1])}.get(fault, data))
    again = train(bags, TINY, device="cpu", checkpoint=checkpoint, progress=lambda *now: seen.append(now[:2]))
    assert again.name == model.name and seen[1] == ("pretraining layer 1", 1)


@pytest.mark.parametrize("device", DEVICES)
def test_a_warm_start_skips_pretraining_and_lets_new_words_in(model, device):
    texts, labels = planted(seed=1)
    texts = [f"{text} novelty" if label == 0 else text for text, label in zip(texts, labels, strict=True)]
    warm = train(analyze(texts), TINY, device=device, warm_start=model)
    assert list(warm.info["losses"]) == ["fine-tuning"] and min(precisions(warm)) > 0.9
    assert warm.info["losses"]["fine-tuning"][0] < model.info["losses"]["fine-tuning"][0]
    assert warm.encode_texts(["novelty"]).known[0] and not model.encode_texts(["novelty"]).known[0]


def test_a_warm_start_is_declined_for_new_topics_growth_or_another_shape(bags, model):
    for documents, recipe in (
        (planted_bags(topics=range(4, 12)), TINY),
        (planted_bags(800), TINY),
        (bags, replace(TINY, layers=(48, 32))),
    ):
        assert train(documents, recipe, warm_start=model).info["warm_starts"] == 0
