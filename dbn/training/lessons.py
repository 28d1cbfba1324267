"""What the teacher is asked, within a budget of work: about documents, about single words, and a test of itself."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dbn.errors import TeacherError
from dbn.kernels.compiled import Array
from dbn.model.ranking import Ranking
from dbn.quality.halves import halve_bags, openings
from dbn.text.bags import Bags
from dbn.text.languages import script_of
from dbn.training.neighbours import centre
from dbn.training.run import Run
from dbn.training.teacher import KEY_BYTES, Teacher

# In weights times tokens, so that it is the same on a busy machine. A CPU with bfloat16 takes about a minute.
WORK = {"cpu": 6.4e12, "cuda": 4e14}
READ_WORDS = 100  # of a bag, in order of first use: about as good as the text
GENERAL_WORDS, OWN_WORDS = 20_000, 20_000
TESTED_DOCUMENTS = 500

_WORDS_SHARE, _TEST_SHARE = 0.22, 0.07  # of the work
_FEWEST_DOCUMENTS = 50
_BOILERPLATE = 0.4  # a word with less than this share of the weight that its rarity would give it
_AT_ONCE = 1000


class Embeddings:
    """What earlier trainings embedded. Afterwards `used` has a blob for the digest of each bag that this one did."""

    def __init__(self, blobs: Iterable[bytes] = ()) -> None:
        self.earlier = {blob[:KEY_BYTES]: blob for blob in blobs}
        self.used: dict[int, bytes] = {}


class Lessons(NamedTuple):
    documents: Tensor  # for the first of the bags
    words: list[str]
    of_words: Tensor
    halves: tuple[Bags, Bags]
    of_halves: tuple[Tensor, Tensor]


def take_lessons(run: Run, teacher: Teacher, ranking: Ranking, bags: Bags, embeddings: Embeddings) -> Lessons:
    """The bags are in order of digest, so that the next training asks about much the same ones."""
    budget = WORK[run.device.type] / (1 if run.has_bfloat16 else 2) / max(1, teacher.work_per_token)
    words = _words(teacher, ranking)
    word_tokens = _within(teacher.tokens(words), _WORDS_SHARE * budget)

    texts: list[str] = []
    tokens: list[list[int]] = []
    while len(texts) == len(tokens) < len(bags):
        more = _texts(ranking, bags.take(np.arange(len(texts), min(len(bags), len(texts) + _AT_ONCE))))
        texts += more
        tokens = _within(tokens + teacher.tokens(more), (1 - _WORDS_SHARE - _TEST_SHARE) * budget)
    if len(tokens) < _FEWEST_DOCUMENTS:
        raise TeacherError(f"it is too large for this {run.device.type}, where it would read {len(tokens)} documents")
    keys = [teacher.key(text) for text in texts[: len(tokens)]]
    size = KEY_BYTES + teacher.dimensions
    new = {key: row for key, row in zip(keys, tokens, strict=True) if len(embeddings.earlier.get(key, b"")) != size}

    firsts, seconds = halve_bags(bags.take(np.arange(min(len(bags), TESTED_DOCUMENTS))), 0)
    halves = openings(firsts), seconds
    half_tokens = [_within(teacher.tokens(_texts(ranking, half)), _TEST_SHARE * budget) for half in halves]
    tested = min(map(len, half_tokens))
    asked = [list(new.values()), word_tokens, *(each[:tested] for each in half_tokens)]
    total, done = sum(len(row) for part in asked for row in part), 0

    def advance(count: int) -> None:
        nonlocal done
        run.report("asking the teacher", done := done + count, total)

    of_new, of_words, of_firsts, of_seconds = (teacher.embed(part, advance) for part in asked)
    blobs = embeddings.earlier | {key: key + row.tobytes() for key, row in zip(new, _as_bytes(of_new), strict=True)}
    embeddings.used = dict(zip(bags.digests.tolist(), (blobs[key] for key in keys), strict=False))
    stored = np.frombuffer(b"".join(blobs[key][KEY_BYTES:] for key in keys), np.int8).reshape(len(keys), -1)
    documents = centre(torch.tensor(stored, dtype=torch.float32).to(run.device))
    kept = halves[0].take(np.arange(tested)), halves[1].take(np.arange(tested))
    return Lessons(
        documents, words[: len(word_tokens)], centre(of_words), kept, (centre(of_firsts), centre(of_seconds))
    )


def _words(teacher: Teacher, ranking: Ranking) -> list[str]:
    """The collection's, and general ones in its scripts. The commoner come first."""
    own = ranking.lexicon.words[:OWN_WORDS]
    scripts = {script for script, count in Counter(map(script_of, own)).items() if count >= len(own) / 10}
    general = [word for word in teacher.words() if script_of(word) in scripts][:GENERAL_WORDS]
    half = len(own) // 2
    return list(dict.fromkeys(own[:half] + general[: GENERAL_WORDS // 2] + own[half:] + general))


def _texts(ranking: Ranking, bags: Bags) -> list[str]:
    indptr, plain = bags.terms.indptr, Ranking.plain(ranking.lexicon)
    wanted = (ranking.weights >= _BOILERPLATE * plain.weights)[ranking.lexicon.stems(bags).positions]
    before = np.append(0, wanted.cumsum())
    wanted &= before[:-1] - np.repeat(before[indptr[:-1]], np.diff(indptr)) < READ_WORDS
    words, ends = bags.spell(wanted), np.append(0, wanted.cumsum())[indptr].tolist()
    return [" ".join(words[ends[row] : ends[row + 1]]) for row in range(len(bags))]


def _within(tokens: list[list[int]], budget: float) -> list[list[int]]:
    return tokens[: np.cumsum([len(row) for row in tokens]).searchsorted(budget, "right")]


def _as_bytes(vectors: Tensor) -> Array:
    """Only the direction matters."""
    return (127 * vectors / vectors.abs().amax(1, keepdim=True).clamp_min(1e-12)).round().to(torch.int8).cpu().numpy()
