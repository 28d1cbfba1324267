import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load, save

from dbn.errors import ModelError
from dbn.model.classifier import Classifier, confidence, inputs
from dbn.model.tensors import to_json
from dbn.text.analyzer import analyze
from dbn.training import classifier as fitting
from dbn.training import train
from dbn.training.classifier import fit_classifier
from tests.dbn.planted import TINY, planted, planted_bags
from tests.support import ROOT, TOPICS, planted_text, small_model

NAMES = ["zéro", "一", "two", 'th"ree', "four\n", "5"]


def examples(count, start=0):
    numbers = range(start, start + count)
    return [planted_text(number) for number in numbers], [NAMES[number % TOPICS] for number in numbers]


def fit(texts, labels, **options):
    return fit_classifier(small_model(), analyze(texts), labels, device="cpu", **options)


def weigh(texts):
    return small_model().lexicon.weigh(analyze(texts).terms)


def ask(classifier, texts):
    predicted, confidences = classifier.predict(classifier.lexicon.weigh(analyze(texts).terms))
    return np.array([*classifier.labels, None])[predicted], confidences


@pytest.fixture(scope="module")
def classifier():
    return fit(*examples(300))


def test_new_documents_get_their_category(classifier):
    texts, labels = examples(120, 1000)
    predicted, confidences = ask(classifier, texts)
    assert predicted.tolist() == labels
    assert 0.9 < confidences.min() <= confidences.max() <= 1
    assert classifier.labels == sorted(NAMES)
    assert classifier.accuracy > 0.98


def test_a_document_with_no_known_word_has_no_category(classifier):
    weighted = weigh(["", planted_text(0), "never seen"])
    predicted, confidences = classifier.predict(weighted)
    assert (predicted.dtype, confidences.dtype) == (np.int32, np.float32)
    assert predicted.tolist() == [-1, classifier.labels.index(NAMES[0]), -1]
    assert confidences[[0, 2]].tolist() == [0, 0]
    assert classifier.reasons(weighted, 2, 5) == []
    assert [len(part) for part in classifier.predict(weigh([]))] == [0, 0]


def test_a_prediction_does_not_depend_on_the_batch(classifier):
    texts = [" ".join(text.split()[:4]) for text in examples(1100, 1000)[0]]
    for together, alone in zip(ask(classifier, texts), ask(classifier, texts[1020:1030]), strict=True):
        assert together[1020:1030].tolist() == alone.tolist()


def test_confidence_and_accuracy_allow_for_wrong_labels():
    texts, labels = examples(1500)
    chance = np.random.default_rng(0)
    noisy = [NAMES[chance.integers(TOPICS)] if chance.random() < 0.36 else label for label in labels]  # 30% are wrong
    classifier = fit(texts, noisy)
    texts, labels = examples(600, 5000)
    predicted, confidences = ask(classifier, texts)
    expected = np.where(predicted == labels, 0.7, 0.06).mean()
    assert classifier.accuracy == pytest.approx(expected, abs=0.06)
    assert confidences.mean() == pytest.approx(expected, abs=0.06)


def test_calibration_recovers_a_known_curve():
    chance = np.random.default_rng(0)
    evidence, curve = chance.random((20_000, 2)) * 2, np.array([1.0, 3.0, -3.0])
    right = chance.random(len(evidence)) < confidence(evidence, curve)
    assert fitting._calibrate(evidence, right) == pytest.approx(curve, abs=0.15)


def test_words_that_no_labelled_document_had_count_through_the_dbn():
    texts, labels = examples(18)
    classifier, seen = fit(texts, labels), set(" ".join(texts).split())
    texts, labels = examples(120, 1000)
    unseen = [" ".join(word for word in text.split() if word not in seen) for text in texts]
    assert (ask(classifier, unseen)[0] == labels).mean() > 0.9


def test_words_and_reasons_are_those_of_the_category(classifier):
    for label, words in zip(classifier.labels, classifier.words, strict=True):
        assert [word[:6] for word in words] == [f"topic{NAMES.index(label)}"] * fitting.CATEGORY_WORDS
    weighted = weigh([planted_text(0), "common1 topic4word9 topic2word1 common2 topic2word2 topic2word3 unheard"])
    assert sorted(classifier.reasons(weighted, 1, 3)) == ["topic2word1", "topic2word2", "topic2word3"]
    assert "topic4word9" not in classifier.reasons(weighted, 1, 10)


def test_reasons_follow_the_numerical_gradient(classifier):
    scorer, weighted = classifier.scorer, weigh([planted_text(1001)])
    _, positions, values = inputs(weighted, scorer.emphasis)
    category = classifier.predict(weighted)[0][0]

    def lead(values):
        units, direct = np.split((values * scorer.scales[positions]) @ scorer.rows[positions] + scorer.bias, [64])
        scores = np.tanh(units) @ scorer.top + direct[:TOPICS]
        return scores[category] - scores.mean()

    pulls = np.array([lead(values * (1 + step)) for step in np.eye(len(values)) * 1e-5])
    assert classifier.reasons(weighted, 0, 8) == [
        classifier.lexicon.words[p] for p in positions[np.argsort(-pulls)[:8]]
    ]


def test_the_result_depends_on_the_seed_but_not_on_order_or_copies():
    texts, labels = examples(60)
    before = small_model().to_bytes()
    first = save(fit(texts, labels).tensors())
    assert save(fit(texts[::-1] + texts[:20], labels[::-1] + labels[:20]).tensors()) == first
    assert save(fit(texts, labels, seed=1).tensors()) != first
    assert small_model().to_bytes() == before


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        ([], []),
        (examples(30)[0], ["one"] * 30),
        examples(2 * TOPICS),
        (examples(2)[0] * 10, ["a", "b"] * 10),
        ([f"unknown{number}" for number in range(20)], ["a", "b"] * 10),
    ],
    ids=["nothing", "one category", "two of each", "copies", "unknown words"],
)
def test_too_little_to_learn_from(texts, labels):
    assert fit(texts, labels) is None


def test_the_fewest_examples_give_a_classifier_that_is_not_sure():
    classifier = fit([planted_text(number, number % 2) for number in range(6)], ["a", "b"] * 3)
    predicted, confidences = ask(classifier, [planted_text(number, number % 2) for number in range(50, 70)])
    assert predicted.tolist() == ["a", "b"] * 10
    assert confidences.mean() < 0.95


def test_categories_and_size_are_bounded(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_CATEGORIES", 3)
    monkeypatch.setattr(fitting, "MAX_WEIGHTS", 20_000)
    classifier = fit(*examples(63))
    assert classifier.labels == sorted(NAMES[:3])
    assert classifier.scorer.rows.nbytes <= 20_000
    assert ask(classifier, [planted_text(1201)])[0].tolist() == [NAMES[1]]


def test_a_narrow_network_that_reads_raw_counts():
    model = train(planted_bags(), replace(TINY, objective="reconstruction", layers=(24, 16)), device="cpu")
    texts, labels = planted(160)
    classifier = fit_classifier(model, analyze(texts), labels.astype(str).tolist(), device="cpu")
    texts, labels = planted(80, seed=1)
    assert (ask(classifier, texts)[0] == labels.astype(str)).mean() > 0.95


def test_progress_can_stop_fitting():
    def stop(stage, done, total):
        raise KeyboardInterrupt(stage)

    with pytest.raises(KeyboardInterrupt, match="categories"):
        fit(*examples(60), progress=stop)


def test_every_document_needs_a_label():
    with pytest.raises(ValueError, match="6 documents and 1 labels"):
        fit(examples(6)[0], ["a"])


def test_stored_tensors_give_the_same_classifier(classifier):
    loaded = Classifier.from_tensors(load(save(classifier.tensors())), small_model().lexicon)
    assert (loaded.labels, loaded.words, loaded.accuracy) == (classifier.labels, classifier.words, classifier.accuracy)
    weighted = weigh(examples(20, 1000)[0])
    np.testing.assert_array_equal(loaded.predict(weighted), classifier.predict(weighted))


def test_damaged_tensors_are_refused(classifier):
    whole, lexicon = classifier.tensors(), small_model().lexicon
    damaged = [{name: tensor for name, tensor in whole.items() if name != missing} for missing in whole]
    damaged += [whole | {name: tensor[: len(tensor) // 2]} for name, tensor in whole.items()]
    damaged += [whole | {name: tensor.astype(np.float16)} for name, tensor in whole.items()]
    damaged += [whole | {name: tensor * np.nan} for name, tensor in whole.items() if tensor.dtype.kind == "f"]
    damaged += [whole | {"labels": to_json(list(range(TOPICS)))}, whole | {"words": to_json([["word"]])}]
    damaged += [whole | {name: np.concatenate([whole[name]] * 2) for name in ("rows", "scales", "emphasis")}]
    for tensors in damaged:
        with pytest.raises(ModelError):
            Classifier.from_tensors(tensors, lexicon)


def test_inference_imports_no_torch():
    # numba imports the top of scipy by itself, where that is installed.
    script = "import sys, dbn.model.classifier, dbn.model.topics; print(*{'torch', 'scipy.sparse'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip() == ""
