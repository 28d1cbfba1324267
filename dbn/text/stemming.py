"""A word's stem, by Snowball, in a collection that may mix languages.

A stem never depends on accents, so a word matches however it is typed. A known word is stemmed in the language of most
documents that have it. Any other takes the stem of a known word if it can, or else as short a one as the collection's
languages give, which is the same for all its forms whichever of them it is in.
"""

import re
import threading
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Self

import numpy as np
import Stemmer

from dbn.kernels.compiled import Array
from dbn.text.hashing import fold, hash_words
from dbn.text.languages import LANGUAGES, script_of

_CACHED_WORDS = 1 << 16
_MOST_GUESSED = 6  # languages of one script, for a word that is like no known one
_SHORTEST_STEMMED = 3
_NO_LANGUAGE = 255
# What Snowball lacks: Hebrew's article and plurals, Arabic's "and" before the article, and Ukrainian.
_HEBREW_AFFIXES, _HEBREW_FINALS = re.compile("^ו?ה+(?=...)|(?<=...)(ים|ות|ה)$"), str.maketrans("ךםןףץ", "כמנפצ")
_ARABIC_AND = re.compile("^[وف](?=ال...)")
_UKRAINIAN_VOWELS = str.maketrans("іїє", "иие")
_SNOWBALL = threading.Lock()  # a stemmer keeps its word between steps


def stem(word: str, language: str) -> str:
    """Both without accents."""
    if len(word) < _SHORTEST_STEMMED:
        return word
    if language == "hebrew":
        return _HEBREW_AFFIXES.sub("", word).translate(_HEBREW_FINALS)
    if language == "arabic":
        word = _ARABIC_AND.sub("", word)
    elif language == "russian":
        word = word.translate(_UKRAINIAN_VOWELS)
    stemmer, plain_endings, endings = _stemmer(language)
    with _SNOWBALL:
        found = stemmer.stemWord(word)
        if word.endswith(plain_endings):
            accented = [word[: -len(plain)] + ending for plain, ending in endings if word.endswith(plain)]
            found = min(found, *stemmer.stemWords(accented), key=len)
    return fold(found) or word


@cache
def _stemmer(language: str) -> tuple[Stemmer.Stemmer, tuple[str, ...], list[tuple[str, str]]]:
    endings = [(fold(ending), ending) for ending in LANGUAGES[language].endings.split()]
    return Stemmer.Stemmer(language, 0), tuple(plain for plain, _ in endings), endings


class Forms:
    """Thread-safe. The arrays have each known word's language, as a position in `languages`, and its stem's hash."""

    def __init__(self, languages: Sequence[str], word_languages: Array, stems: Array) -> None:
        self.languages, self.word_languages, self.stems = list(languages), word_languages, stems
        self._by_script = _by_script(languages)
        self._known = np.unique(word_languages.astype(np.int64) << 32 | stems)
        self._cached_guess = lru_cache(_CACHED_WORDS)(self._guess)

    @classmethod
    def fit(cls, words: Sequence[str], votes: Mapping[str, Array]) -> Self:
        """`votes` has the collection's languages, commonest first, with how many documents in each have each word."""
        words, by_script = [fold(word) for word in words], _by_script(list(votes))
        languages = list(dict.fromkeys(chain(votes, *by_script.values())))
        scripts, chosen = (
            np.array([script_of(word) for word in words], str),
            np.full(len(words), _NO_LANGUAGE, np.uint8),
        )
        for script, names in by_script.items():
            own = np.flatnonzero(scripts == script)
            best = np.argmax([votes[name][own] for name in names], axis=0) if len(names) > 1 else 0
            chosen[own] = np.array([languages.index(name) for name in names])[best]
        pairs = zip(words, chosen.tolist(), strict=True)
        stems = [word if number == _NO_LANGUAGE else stem(word, languages[number]) for word, number in pairs]
        return cls(languages, chosen, hash_words(stems))

    def of_unknown(self, words: Sequence[str]) -> Array:
        """The hashes of these words' stems."""
        return hash_words(list(map(self._cached_guess, words)))

    def _guess(self, word: str) -> str:
        word = fold(word)
        names = self._by_script.get(script_of(word), [])
        if len(names) < 2:
            return stem(word, names[0]) if names else word
        stems = [stem(word, name) for name in names]
        keys = np.array([self.languages.index(name) << 32 for name in names]) | hash_words(stems)
        if len(self._known) and (known := self._known.take(self._known.searchsorted(keys), mode="clip") == keys).any():
            return stems[known.argmax()]
        shortest = min(stems[:_MOST_GUESSED], key=len)
        return min((stem(shortest, name) for name in names[:_MOST_GUESSED]), key=len)


def _by_script(languages: Sequence[str]) -> dict[str, list[str]]:
    by_script: dict[str, list[str]] = {}
    for name in languages:
        by_script.setdefault(LANGUAGES[name].script, []).append(name)
    for name, language in LANGUAGES.items():
        by_script.setdefault(language.script, [name])
    return by_script
