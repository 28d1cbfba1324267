import numpy as np
import pytest
from safetensors.numpy import load, save

from dbn.errors import ModelError, TrainingError
from dbn.model.topics import Topics
from dbn.text.analyzer import analyze
from dbn.training import train
from dbn.training.topics import fit_topics
from tests.dbn.planted import TINY, planted
from tests.support import TOPICS, planted_text, small_model


def texts(count, start=0):
    return [planted_text(number) for number in range(start, start + count)]


def subjects(topics):
    """The planted topics that each topic's first words are from."""
    return [{word[:6] for word in words[:10]} for words in topics.words]


@pytest.fixture(scope="module")
def topics():
    return fit_topics(small_model(), analyze(texts(360)), TOPICS)


def test_planted_topics_are_found_with_their_words(topics):
    assert sorted(map(sorted, subjects(topics))) == [[f"topic{number}"] for number in range(TOPICS)]
    assert {word for words in topics.words for word in words} <= set(small_model().lexicon.words)


def test_a_new_document_belongs_to_its_topic(topics):
    shares = topics.distribution(small_model().encode_texts(texts(4200, 1000)))
    assert (shares.dtype, shares.shape) == (np.float32, (4200, TOPICS))
    assert shares.sum(1) == pytest.approx(1, abs=1e-5)
    found = subjects(topics)
    assert [found[topic] for topic in shares.argmax(1)] == [{f"topic{n % TOPICS}"} for n in range(1000, 5200)]


def test_a_mixed_document_is_less_typical_and_leans_to_its_two_topics(topics):
    mixed = [f"{planted_text(number, 0)} {planted_text(number, 1, seed=1)}" for number in range(30)]
    mixed, pure = (small_model().encode_texts(batch) for batch in (mixed, texts(30, 1000)))
    assert topics.typicality(mixed).mean() < topics.typicality(pure).mean() <= 1
    assert topics.distribution(mixed).max(1).mean() < topics.distribution(pure).max(1).mean()
    leading = np.argsort(-topics.distribution(mixed).mean(0))[:2]
    assert set.union(*(subjects(topics)[topic] for topic in leading)) == {"topic0", "topic1"}


def test_a_document_with_no_known_word_has_no_topic(topics):
    codes = small_model().encode_texts(["", "never seen"])
    assert not topics.distribution(codes).any()
    assert not topics.typicality(codes).any()
    assert topics.distribution(small_model().encode_texts([])).shape == (0, TOPICS)


def test_a_large_subject_is_one_topic_and_comes_first():
    lopsided = texts(60) + [planted_text(number, 3) for number in range(100, 2100)]
    found = subjects(fit_topics(small_model(), analyze(lopsided), TOPICS))
    assert found[0] == {"topic3"}
    assert len(set.union(*found)) == TOPICS


def test_numbers_are_left_out_and_a_signature_takes_one_place():
    plain, labels = planted()
    signature = "1987 3.5 x yours truly humble servant"
    bags = analyze([f"{text} {signature}" if label == 0 else text for text, label in zip(plain, labels, strict=True)])
    words = [word for words in fit_topics(train(bags, TINY, device="cpu"), bags, 8).words for word in words]
    signed = [word for word in words if word in signature.split()]
    assert len(signed) == 1
    assert signed[0] in ("yours", "truly", "humble", "servant")


@pytest.mark.parametrize(
    ("documents", "asked", "expected"), [(900, None, 20), (200, None, 5), (3, 10, 3), (1, None, 1)]
)
def test_a_small_collection_gets_fewer_topics(documents, asked, expected):
    found = fit_topics(small_model(), analyze(texts(documents) * 2), asked)
    assert len(found) == len(Topics.from_tensors(found.tensors())) == expected


def test_the_result_does_not_depend_on_order(topics):
    assert save(fit_topics(small_model(), analyze(texts(360)[::-1]), TOPICS).tensors()) == save(topics.tensors())


@pytest.mark.parametrize(
    ("documents", "count", "cause"),
    [(texts(9), 0, "not 0"), (texts(9), 201, "not 201"), ([], None, "none of the 0"), (["zzz"], 5, "none of the 1")],
)
def test_what_cannot_be_fitted_is_refused(documents, count, cause):
    with pytest.raises(TrainingError, match=cause):
        fit_topics(small_model(), analyze(documents), count)


def test_stored_tensors_give_the_same_topics(topics):
    loaded, codes = Topics.from_tensors(load(save(topics.tensors()))), small_model().encode_texts(texts(20))
    assert loaded.words == topics.words
    np.testing.assert_array_equal(loaded.distribution(codes), topics.distribution(codes))


def test_damaged_tensors_and_codes_of_another_size_are_refused(topics):
    whole = topics.tensors()
    damaged = [{name: tensor for name, tensor in whole.items() if name != missing} for missing in whole]
    damaged += [whole | {name: tensor[:2]} for name, tensor in whole.items() if name != "temperature"]
    damaged += [whole | {"centres": whole["centres"] * np.nan}, whole | {"temperature": np.zeros(1)}]
    for tensors in damaged:
        with pytest.raises(ModelError):
            Topics.from_tensors(tensors)
    codes = small_model().encode_texts(texts(2))
    with pytest.raises(ModelError, match="codes of 138 values, and these have 42"):
        topics.distribution(codes._replace(bits=codes.bits[:, :4]))
