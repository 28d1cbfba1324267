from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from dbn.text.hashing import fold
from indexer.index.vocabulary import Vocabulary

WORD = st.text("abéæ\u0301я東\U00020000", min_size=1, max_size=6)


@given(st.lists(st.lists(WORD, max_size=8), max_size=3), WORD)
def test_words_are_found_as_by_trying_each(batches, asked):
    vocabulary, words = Vocabulary(), list(dict.fromkeys(word for batch in batches for word in batch))
    for batch in batches:
        vocabulary.add(batch)
    distances = [(OSA.distance(fold(asked), fold(word)), word) for word in words]
    for each in (vocabulary, Vocabulary.from_parts(vocabulary.parts())):
        assert list(each.starting_with(asked)) == [word for word in words if fold(word).startswith(fold(asked))]
        assert list(each.near(asked, 2)) == [pair for pair in distances if pair[0] <= 2]
