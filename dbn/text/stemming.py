"""A word's stem, by Snowball, in a collection that may mix languages.

A stem never depends on accents, so a word matches however it is typed. A known word is stemmed in the language of most
documents that have it. Any other takes the stem of a known word if it can, or else as short a one as the collection's
languages give, which tends to be the same for all its forms whichever of them it is in.
"""

import re
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import filterfalse
from typing import Self

import numpy as np
import Stemmer

from dbn.kernels.compiled import Array
from dbn.text.hashing import fold, hash_words
from dbn.text.languages import LANGUAGES, script_of

_MOST_GUESSED = 6  # languages of one script
_NO_LANGUAGE = 255
# What Snowball lacks: Hebrew's article and plurals, Arabic's "and" before the article, and Ukrainian.
_HEBREW_AFFIXES, _HEBREW_FINALS = re.compile("^ו?ה+(?=...)|(?<=...)(ים|ות|ה)$"), str.maketrans("ךםןףץ", "כמנפצ")
_ARABIC_AND = re.compile("^[وف](?=ال...)")
_UKRAINIAN_VOWELS = str.maketrans("іїє", "иие")
_SNOWBALL = threading.Lock()  # a stemmer keeps its word between steps


def stem(words: list[str], language: str) -> list[str]:
    """Of words without accents."""
    if language == "hebrew":
        return [_HEBREW_AFFIXES.sub("", word).translate(_HEBREW_FINALS) for word in words]
    if language == "arabic":
        words = [_ARABIC_AND.sub("", word) for word in words]
    elif language == "russian":
        words = [word.translate(_UKRAINIAN_VOWELS) for word in words]
    stemmer, plain_endings, endings = _stemmer(language)
    with _SNOWBALL:
        stems = stemmer.stemWords(words)
        for at, word in enumerate(words if endings else ()):
            if word.endswith(plain_endings):
                accented = [word[: -len(plain)] + ending for plain, ending in endings if word.endswith(plain)]
                stems[at] = fold(min(stems[at], *stemmer.stemWords(accented), key=len))
    return [found if len(found) > 1 else word for word, found in zip(words, stems, strict=True)]


@cache
def _stemmer(language: str) -> tuple[Stemmer.Stemmer, tuple[str, ...], list[tuple[str, str]]]:
    """Without a cache of its own: stemming a word is about as quick as looking it up."""
    endings = [(fold(ending), ending) for ending in LANGUAGES[language].endings.split()]
    return Stemmer.Stemmer(language, 0), tuple(plain for plain, _ in endings), endings


class Forms:
    """Thread-safe. `languages` are those that unknown words are tried in, commonest first.

    The arrays have each known word's language, as a position among those, and its stem's hash.
    """

    def __init__(self, languages: Sequence[str], word_languages: Array, stems: Array) -> None:
        self.languages, self.word_languages, self.stems = list(languages), word_languages, stems
        self._by_script = {script: names[:_MOST_GUESSED] for script, names in _by_script(languages).items()}
        rivals = [name for names in self._by_script.values() if len(names) > 1 for name in names]
        # Each ends in a value above every hash, where a search can stop.
        self._known = {
            name: np.append(np.sort(stems[word_languages == self.languages.index(name)]), 1 << 32) for name in rivals
        }

    @classmethod
    def fit(cls, words: Sequence[str], votes: Mapping[str, Array], guessed: Sequence[str]) -> Self:
        """`votes` has the collection's languages, commonest first, with how many documents in each have each word."""
        plain, languages = np.array([fold(word) for word in words], object), list(guessed)
        scripts, numbers = np.array(list(map(script_of, plain)), str), np.full(len(words), _NO_LANGUAGE, np.uint8)
        for script, names in _by_script(list(votes)).items():
            own = np.flatnonzero(scripts == script)
            best = np.argmax([votes[name][own] for name in names], axis=0) if len(names) > 1 else 0 * own
            for rank, name in enumerate(names):
                if len(chosen := own[best == rank]):
                    plain[chosen] = stem(plain[chosen].tolist(), name)
                    numbers[chosen] = languages.index(name) if name in languages else _NO_LANGUAGE
        return cls(languages, numbers, hash_words(plain.tolist()))

    def of_unknown(self, words: list[str]) -> Array:
        """The hashes of these words' stems. Each distinct word is stemmed once."""
        distinct, stems = dict.fromkeys(words), dict[str, str]()
        by_script = {"latin": list(filter(str.isascii, distinct))}
        plain = {word: fold(word) for word in filterfalse(str.isascii, distinct)}
        for word, folded in plain.items():
            by_script.setdefault(script_of(folded), []).append(word)
        for script, own in by_script.items():
            names = self._by_script.get(script) if own else None
            stems.update(zip(own, self._guess(list(map(plain.get, own, own)), names) if names else own, strict=True))
        return hash_words(list(map(stems.__getitem__, words)))

    def _guess(self, words: list[str], names: list[str]) -> list[str]:
        tried = [stem(words, name) for name in names]
        if len(names) == 1:
            return tried[0]
        shortest = _shortest(tried)
        stems = _shortest([stem(shortest, name) for name in names])
        hashes = hash_words([found for own in tried for found in own]).reshape(len(names), -1)
        for name, own, hashed in reversed(list(zip(names, tried, hashes, strict=True))):
            known = self._known[name]
            for at in np.flatnonzero(known[known.searchsorted(hashed)] == hashed).tolist():
                stems[at] = own[at]
        return stems


def _shortest(tried: list[list[str]]) -> list[str]:
    return [min(stems, key=len) for stems in zip(*tried, strict=True)]


def _by_script(languages: Sequence[str]) -> dict[str, list[str]]:
    by_script: dict[str, list[str]] = {}
    for name in languages:
        by_script.setdefault(LANGUAGES[name].script, []).append(name)
    for name, language in LANGUAGES.items():
        by_script.setdefault(language.script, [name])
    return by_script
