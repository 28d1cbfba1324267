"""Collections with a known answer: every document draws part of its words from one topic."""

from itertools import product

import numpy as np

from dbn.recipe import Recipe
from dbn.text.analyzer import analyze

TINY = Recipe(vocabulary=600, layers=(64, 32), bits=32, pretrain_epochs=1, finetune_epochs=2)

_WORDS = np.array(["".join(letters) for letters in product("bdfgklmnprst", "aeiou", "bdfgklmnprst", "aeiou")])
_COMMON, _OWN = 300, 50


def planted(documents=400, topics=range(8), seed=0):
    """Texts and their topics."""
    random = np.random.default_rng(seed)
    labels = np.resize(list(topics), documents)
    texts = []
    for label in labels:
        own = _COMMON + label * _OWN + random.integers(_OWN, size=12)
        common = (_COMMON * random.random(28) ** 3).astype(int)
        texts.append(" ".join(_WORDS[np.concatenate([own, common])]))
    return texts, labels


def planted_bags(*args, **kwargs):
    return analyze(planted(*args, **kwargs)[0])


def precisions(model, topics=range(8)):
    """How many of a new document's ten nearest share its topic, by vector and by bits."""
    texts, labels = planted(320, topics, seed=99)
    codes = model.encode_texts(texts)
    found = []
    for points in (codes.vectors, np.unpackbits(codes.bits, axis=1) * 2.0 - 1):
        scores = points @ points.T
        np.fill_diagonal(scores, -np.inf)
        found.append((labels[np.argsort(-scores)[:, :10]] == labels[:, None]).mean())
    return found


def topic_words(topic):
    return _WORDS[_COMMON + topic * _OWN :][:_OWN].tolist()
