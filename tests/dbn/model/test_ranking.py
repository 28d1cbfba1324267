import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbn.errors import ModelError
from dbn.model.fusion import SILENT, Fusion
from dbn.model.lexicon import Lexicon
from dbn.model.meaning import DIMENSIONS, LENGTH, Meaning
from dbn.model.network import quantize
from dbn.model.ranking import Ranking
from dbn.model.stemmed import FREQUENCY, SPELLING_SALT, merge_forms
from dbn.text.analyzer import analyze
from dbn.text.bags import Terms, hash_words
from dbn.text.hashing import fold
from dbn.text.stemming import stem
from tests.dbn.planted import planted

FOOTER = " kindly notify sender destroy every copy neither disclose nor forward contents"


@pytest.fixture(scope="module")
def ranking():
    texts = [
        text + FOOTER * (row % 4 == 0) + " zebra" * 4 * (row % 9 == 0) + " however" * (row % 9 == 1)
        for row, text in enumerate(planted()[0])
    ]
    bags = analyze(texts)
    fitted = Ranking.fit(Lexicon.fit(bags), bags)
    keys = np.unique(fitted.weigh(bags).keys)
    table = np.random.default_rng(0).normal(size=(len(keys), DIMENSIONS)).astype(np.float32)
    return replace(fitted, meaning=Meaning(keys, *quantize(table)))


ENTRY = st.tuples(st.sampled_from([0, 1, 2, 3, 77, 2**32 - 1]), st.sampled_from([1, 2, 59, 60, 64, 65535]))


@settings(max_examples=60)
@given(st.lists(st.tuples(st.lists(ENTRY, max_size=12), st.integers(0, 3)), max_size=5))
def test_forms_merge_as_in_plain_python(rows):
    entries = [(stem, count, place < titled) for row, titled in rows for place, (stem, count) in enumerate(row)]
    stems, counts, titled = (np.array([e[i] for e in entries], kind) for i, kind in enumerate(("u4", "u2", "?")))
    indptr = np.cumsum([0, *(len(row) for row, _ in rows)])
    expected = []
    for row, in_title in rows:
        keys = [stem for stem, _ in row]
        for place in sorted(set(map(keys.index, keys))):
            count = sum(count for stem, count in row if stem == keys[place]) + 4 * (place < in_title)
            level = round(12 * (1 + math.log(count * (1 + (6 if in_title else 0.5) * math.exp(-place / 48)))))
            expected.append(min(level, 127) + 128 * (place < in_title))
    assert merge_forms(Terms(indptr, stems, counts, stems, titled), stems, stems < 0).levels.tolist() == expected


def test_a_repeated_word_weighs_more_and_boilerplate_less(ranking):
    bags = analyze(["zebra however disclose unheard"])
    stemmed = ranking.weigh(bags)
    subject, filler, footer, unknown = (stemmed.weights / Ranking.plain(ranking.lexicon).weigh(bags).weights)[:4]
    assert subject > 1.15 * filler and footer < 0.5 * filler and unknown == pytest.approx(1.15)


def test_accents_and_rare_forms_get_keys_of_their_own():
    bags = analyze([f"the cat is in this bán {row}" for row in range(9)])
    stemmed = Ranking.fit(Lexicon.fit(bags), bags).weigh(analyze(["cat ban", "cats bán bàn"], [None, "cats"]))
    assert stemmed.spelt.tolist() == [False] * 4 + [True] * 3 and stemmed.first.tolist() == [0, 1, 2, 3, 2, 3, 4]
    assert stemmed.keys[:2].tolist() == stemmed.keys[2:4].tolist() and len(set(stemmed.keys)) == 5
    assert (stemmed.levels >= 128).tolist() == [False, False, True] + [False] * 4
    assert stemmed.weights[5] < stemmed.weights[6]


WORD = st.sampled_from(["the", "cat", "cats", "bán", "bàn", "ban", "walrus", "walruses", "é"])


@given(st.lists(st.lists(WORD).map(" ".join)))
def test_keys_and_weights_are_as_in_plain_python(texts):
    fitted = analyze([f"the cat is in this bán {row}" for row in range(9)])
    ranking, bags, expected = Ranking.fit(Lexicon.fit(fitted), fitted), analyze(texts), []
    known = [stem([fold(word)], "english")[0] for word in ranking.lexicon.words]
    accented = dict(zip(ranking.accented.tolist(), ranking.accented_weights, strict=True))
    for row in range(len(bags)):
        stems, spellings = {}, {}
        for word, exact in zip(bags.words(row), bags.take([row]).terms.exact ^ SPELLING_SALT, strict=True):
            (own,) = stem([fold(word)], "english")
            position = known.index(own) if own in known else -1
            stems[hash_words([own])[0]] = position, ranking.weights[position]
            if word != fold(word):
                spellings[exact] = -1, accented.get(exact, ranking.accented_weights[-1])
            elif ranking.lexicon.find([word])[0] < 0 and (position >= 0 or own != word):
                spellings[exact] = -1, 0.6 * ranking.weights[-1]
        expected += [(key, *rest) for key, rest in (stems | spellings).items()]
    stemmed = ranking.weigh(bags)
    assert list(zip(stemmed.keys, stemmed.positions, stemmed.weights, strict=True)) == expected
    lengths = np.array([FREQUENCY[levels].sum() for levels in np.split(stemmed.levels, stemmed.indptr[1:])[:-1]])
    assert ranking.saturation(stemmed) == pytest.approx(4 * (0.1 + 0.9 * lengths / ranking.mean_length), 1e-5)


@pytest.mark.parametrize("texts", [[], [""], ["one"], ["same words"] * 5, ["a b", "a c", "a d"]])
def test_any_collection_has_a_ranking(texts):
    bags = analyze(texts)
    stemmed = Ranking.fit(Lexicon.fit(bags), bags).weigh(analyze(["a word", ""]))
    assert (stemmed.values() > 0).all() and stemmed.indptr[1] == stemmed.indptr[2] > 0


def test_meaning_is_the_weighted_sum_of_the_table(ranking):
    stemmed, meaning = ranking.weigh(analyze([planted(1)[0][0], "", "unheard", "zebra qa qb qc qd"])), ranking.meaning
    known, empty, unknown, partly = meaning.encode(stemmed) / LENGTH
    own = slice(stemmed.indptr[1])
    rows = meaning.keys.searchsorted(stemmed.keys[own])
    expected = stemmed.values()[own] @ (meaning.rows * meaning.scales[:, None])[rows]
    assert np.allclose(known, expected / np.linalg.norm(expected), atol=0.002)
    assert not empty.any() and not unknown.any() and 0 < np.linalg.norm(partly) < 0.7


@given(st.lists(st.floats(0, 1), min_size=12, max_size=12), st.integers(0, 100))
def test_a_score_is_from_0_to_1_and_a_copy_gets_1(figures, stems):
    signals = np.array([figures[3:], [1, *figures[4:]], [0] * 6 + [SILENT] * 3]).T.copy()
    some, copy, nothing = Fusion.trusting(*figures[:3]).fuse(stems, signals[:6], *signals[6:])
    assert 0 <= some <= 1 and copy == 1 and nothing == 0


def test_tensors_that_a_search_cannot_use_are_refused(ranking):
    tensors = ranking.tensors()
    assert Ranking.from_tensors(tensors, ranking.lexicon).fusion == ranking.fusion
    changes = [{name: tensor[1:]} for name, tensor in tensors.items()]
    changes += [{name: tensors[name] * by} for name in ("weights", "mean_length", "fusion") for by in (0, -1, 1e20)]
    for change in changes:
        with pytest.raises(ModelError):
            Ranking.from_tensors(tensors | change, ranking.lexicon)
