"""The kernels that make rows and postings, against plain numpy."""

import numpy as np
import pytest

from dbn.model.model import Codes
from dbn.text.analyzer import analyze
from indexer.index import rows as rows_module
from indexer.index.crowds import ALONE
from indexer.index.postings import Postings, list_in
from indexer.index.rows import VECTOR_LENGTH, make_rows, taken
from indexer.index.terms import RARE, keys_of, plain_weights, spread
from tests.support import planted_text, small_model

TEXTS = ["", *map(planted_text, range(40)), "", "naïve walruses", "common1 " * 99]


def rows_of(texts):
    model, bags = small_model(), analyze(texts, [text[:20] for text in texts])
    stemmed = model.ranking.weigh(bags)
    return make_rows(model.ranking, stemmed, model.encode_bags(bags), np.zeros(len(bags), np.uint32)), stemmed


def test_terms_are_numbered_and_weighed():
    (terms, *_), stemmed = rows_of(TEXTS)
    keys = np.where(stemmed.positions >= 0, stemmed.positions, stemmed.keys | (stemmed.keys <= RARE) << 16)
    for row in range(len(TEXTS)):
        own = slice(*stemmed.indptr[row : row + 2])
        values = stemmed.values()[own]
        weights = (values * (255 / values.max(initial=1e-30)) + 0.5).astype(int).clip(1)
        strongest = keys[own][np.argsort(-plain_weights(terms, row).astype(int), kind="stable")[:12]]
        assert keys_of(terms, row).tolist() == keys[own].tolist()
        assert terms.weights[own].tolist() == weights.tolist()
        assert terms.scales[row] * np.linalg.norm(weights) == pytest.approx(float(len(weights) > 0))
        assert terms.stems[row] == (~stemmed.spelt[own]).sum()
        assert terms.signatures[row] == sum({1 << (int(spread(key)) >> 26) for key in strongest})


@pytest.mark.parametrize(("dimensions", "bits"), [(1, 8), (10, 128), (7, 72)])
def test_codes_come_back_as_they_went_in(dimensions, bits):
    chance, stemmed = np.random.default_rng(0), rows_of(TEXTS[:5])[1]
    vectors = chance.uniform(-1, 1, (5, dimensions)).astype(np.float32)
    codes = Codes(vectors, chance.integers(256, size=(5, bits // 8), dtype=np.uint8), np.ones(5, np.bool_))
    back = make_rows(small_model().ranking, stemmed, codes, np.zeros(5, np.uint32)).codes(range(5), dimensions, bits)
    assert np.array_equal(np.rint(back.vectors * VECTOR_LENGTH), np.rint(vectors * VECTOR_LENGTH))
    assert np.array_equal(back.bits, codes.bits)


def test_signs_are_packed_bits():
    meanings = np.random.default_rng(0).integers(-2, 3, (4, 128), np.int8) * np.array([[1], [0], [1], [1]], np.int8)
    meanings[2] = -abs(meanings[2])
    has_any, signs = rows_module._signs(meanings)
    assert has_any.tolist() == [True, False, True, True]
    assert np.array_equal(signs.T, np.packbits(meanings > 0, axis=1).view(np.uint64))


@pytest.mark.parametrize("chosen", [[], [0], [43, 0, 5, 42, 5]])
def test_rows_that_are_taken_are_those_that_their_texts_give(chosen):
    found, expected = taken(rows_of(TEXTS)[0], np.array(chosen, np.int64)), rows_of([TEXTS[row] for row in chosen])[0]
    for ours, theirs in zip((*found.terms, *found[1:]), (*expected.terms, *expected[1:]), strict=True):
        assert ours.dtype == theirs.dtype and ours.flags.c_contiguous and np.array_equal(ours, theirs)


def test_joined_segments_list_each_terms_rows_with_the_same_impacts():
    terms, leaders, stepwise = rows_of(TEXTS)[0].terms, np.full(len(TEXTS), ALONE, np.int32), Postings()
    for end in (1, 2, 3, 9, 10, len(TEXTS)):
        stepwise = stepwise.extended(terms, leaders, end)
    (joined,), (whole,) = stepwise.directory, (at_once := Postings().extended(terms, leaders, len(TEXTS))).directory
    keys = [keys_of(terms, row).tolist() for row in range(len(TEXTS))]
    for key in {key for own in keys for key in own}:
        assert list_in(joined, key)[0].tolist() == [row for row, own in enumerate(keys) if key in own]
        assert list_in(joined, key)[1].tolist() == list_in(whole, key)[1].tolist()
    assert len(stepwise.segments[0].rows) == len(at_once.segments[0].rows)
