import json
import threading

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from dbn.model.meaning import LENGTH
from dbn.model.model import Model
from dbn.text.analyzer import analyze
from dbn.training import Embeddings, lessons, teacher, train
from dbn.training.run import Run
from dbn.training.teacher import ENGLISH, MULTILINGUAL, Download, Teacher, choose_teacher
from tests.dbn.planted import TINY, planted, planted_bags
from tests.dbn.teachers import SYNONYMS, save_teacher

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_teacher(tmp_path_factory.mktemp("teacher"))


@pytest.fixture(scope="module")
def bags():
    return planted_bags(200)


def meanings(model, texts):
    return model.ranking.meaning.encode(model.ranking.weigh(analyze(texts))) / LENGTH


def test_without_a_teacher_meaning_comes_from_the_collection(bags):
    model, (texts, labels) = train(bags, TINY, device="cpu"), planted(80, seed=5)
    cosines, same = (vectors := meanings(model, texts)) @ vectors.T - np.eye(80), labels[:, None] == labels
    assert model.info["teacher"] is None and cosines[same].mean() > cosines[~same].mean() + 0.1
    assert not meanings(model, SYNONYMS).any()


@pytest.mark.parametrize("device", DEVICES)
def test_a_word_that_no_document_has_finds_its_topic(bags, folder, device):
    model = Model.from_bytes(train(bags, TINY, device=device, teacher=folder).to_bytes())
    texts, labels = planted(80, seed=5)
    assert (model.info["teacher"]["documents"], model.lexicon.find(SYNONYMS).max()) == (200, -1)
    assert labels[(meanings(model, SYNONYMS) @ meanings(model, texts).T).argmax(1)].tolist() == list(range(8))


def test_a_teacher_that_knows_nothing_is_not_trusted(bags, tmp_path):
    model = train(bags, TINY, device="cpu", teacher=save_teacher(tmp_path, knowing=False))
    assert model.info["teacher"]["trust"] == 0
    assert model.ranking.fusion == train(bags, TINY, device="cpu").ranking.fusion


def test_a_retrain_embeds_only_new_documents_within_the_budget(bags, folder, monkeypatch):
    asked, embed, first = [], Teacher.embed, Embeddings()
    monkeypatch.setattr(Teacher, "embed", lambda self, rows, *rest: asked.append(len(rows)) or embed(self, rows, *rest))
    model = train(bags, TINY, device="cpu", teacher=folder, embeddings=first)
    assert set(first.used) == set(bags.digests.tolist())
    again = train(bags, TINY, device="cpu", teacher=folder, embeddings=Embeddings(first.used.values()))
    train(planted_bags(210), TINY, device="cpu", teacher=folder, embeddings=Embeddings(first.used.values()))
    assert again.name == model.name and asked[::4] == [200, 0, 10]
    monkeypatch.setitem(lessons.WORK, "cpu", 1.3e7)
    assert 50 <= train(bags, TINY, device="cpu", teacher=folder).info["teacher"]["documents"] < 200


@pytest.mark.parametrize("fault", ["pickle", "code", "cut short", "no folder"])
def test_a_teacher_that_cannot_be_used_is_named_and_training_goes_on(bags, tmp_path, fault):
    name, weights = save_teacher(tmp_path), tmp_path / "model.safetensors"
    if fault == "pickle":
        torch.save(load_file(weights), tmp_path / "pytorch_model.bin")
        weights.unlink()
    elif fault == "code":
        (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
        classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
        (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    elif fault == "cut short":
        weights.write_bytes(weights.read_bytes()[:-9])
    else:
        name += "/absent"
    model = train(bags, TINY, device="cpu", teacher=name)
    assert model.info["teacher"]["error"] and model.ranking.meaning and not (tmp_path / "ran").exists()


def test_a_silent_hub_is_given_up_on(bags, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: over.wait() and 1 / 0)
    monkeypatch.setattr(teacher, "ANSWER_SECONDS", 0)
    taught = train(bags, TINY, device="cpu", teacher="some/model").info["teacher"]
    over.set()
    assert taught == {"name": "some/model", "error": "the model hub does not answer"}


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("the printer is out of paper and it was not in the room", ENGLISH),
        ("der Drucker ist leer und das Papier ist nicht in dem Raum", MULTILINGUAL),
        ("プリンターの用紙がなくなりました", MULTILINGUAL),
    ],
)
def test_the_default_teacher_goes_by_the_language(text, chosen):
    assert choose_teacher("auto", analyze([text] * 5)) == chosen


def test_the_default_teacher_knows_synonyms():
    run = Run(torch.device("cpu"), 0, "", None, None)
    real = Teacher(Download(ENGLISH).folder(run), run)
    car, automobile, banana = real.embed(real.tokens(["car", "an automobile", "banana"]), lambda _: None)
    assert car @ automobile > car @ banana + 0.2 and "automobile" in real.words()
