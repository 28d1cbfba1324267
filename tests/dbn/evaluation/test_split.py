from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbn.errors import TrainingError
from dbn.evaluation.baselines import Baselines
from dbn.evaluation.halves import halve_text
from dbn.evaluation.split import Split
from dbn.quality.halves import halve_bags
from dbn.text.analyzer import analyze
from tests.support import planted_text

TEXTS = [planted_text(number) for number in range(200)]
LABELS = [f"topic {number % 6}" for number in range(200)]


def tally(bags, row):
    return Counter(dict(zip(bags.words(row), bags.take([row]).terms.counts.tolist(), strict=True)))


@given(
    st.lists(st.lists(st.sampled_from(["a", "word", "été", "東京都", "𠀀", "3.14", "x " * 40]) | st.text()), max_size=4)
)
def test_halves_of_a_bag_add_up_to_it(documents):
    bags = analyze([" ".join(words) for words in documents])
    firsts, seconds = halve_bags(bags, 0)
    for row in range(len(bags)):
        assert tally(firsts, row) + tally(seconds, row) == tally(bags, row)


def test_a_word_that_occurs_once_is_in_one_half_only():
    firsts, seconds = halve_bags(analyze([" ".join(f"w{number}" for number in range(200))]), 0)
    assert not set(firsts.words(0)) & set(seconds.words(0))
    assert 70 < len(firsts.words(0)) < 130


def test_text_is_cut_between_words_if_it_has_spaces():
    assert halve_text("one extraordinarily two") == ("one extraordinarily", " two")
    assert halve_text("東京都庁") == ("東京", "都庁")


def test_no_copy_of_a_test_document_is_trained_on():
    split = Split(analyze(TEXTS * 2 + [""]), LABELS * 2 + [None], None, 0)
    assert (len(split.training), len(split.test)) == (160, 40)
    assert not set(split.bags.digests[split.test]) & set(split.bags.digests[split.training])


def test_each_first_half_lines_up_with_its_second():
    split = Split(analyze(TEXTS), LABELS, None, 0)
    task = split.tasks["halves"]
    for first, second, whole in zip(task.queries, task.documents[:40], split.test, strict=True):
        assert tally(split.bags, first) + tally(split.bags, second) == tally(split.bags, whole)


def test_the_seed_picks_the_test_documents():
    same, again, other = (Split(analyze(TEXTS), LABELS, None, seed).test.tolist() for seed in (1, 1, 2))
    assert same == again != other


def test_only_labelled_documents_take_part_in_the_label_task():
    labels = [label if number % 5 else None for number, label in enumerate(LABELS)]
    task = Split(analyze(TEXTS), labels, None, 0).tasks["labels"]
    assert sorted([*task.queries, *task.documents]) == [number for number in range(200) if number % 5]


@pytest.mark.parametrize(
    "labels", [[None] * 200, ["one"] * 200, list(map(str, range(200))), LABELS[:30] + [None] * 170]
)
def test_labels_that_cannot_be_scored_are_not(labels):
    assert set(Split(analyze(TEXTS), labels, None, 0).tasks) == {"examples", "halves"}


def test_too_few_documents_are_refused():
    with pytest.raises(TrainingError, match="124 distinct ones with words; it takes 125"):
        Split(analyze(TEXTS[:124] * 3), LABELS[:124] * 3, None, 0)


def test_tfidf_drops_stop_words_and_numbers_and_matches_new_words():
    bags = analyze(["pear plum", "fig lime", "the 1987 kiwi", "the 1987 quince", "kiwi"])
    vectors = Baselines(bags, np.arange(2), 0).tfidf()
    assert (vectors[2] @ vectors[3:].T).toarray().tolist() == [[0, pytest.approx(1)]]
