"""What a short text was meant to say: near spellings for words that the collection lacks, and ends for a last word.

It goes by the documents that the query may be answered with, so it tells nothing of any other's words.
"""

import re
from itertools import islice
from unicodedata import normalize

import numpy as np

from dbn.kernels.compiled import Array, brief
from dbn.text.analyzer import analyze
from dbn.text.hashing import fold
from indexer.index.postings import FIRST, list_in
from indexer.index.snapshot import Scope, Snapshot
from indexer.index.terms import keys_for, keys_of
from indexer.search.probe import TextProbe

_WORD = re.compile(r"[^\s!-/:-@\[-`{-~¿¡«»„“”…]+")
_SHORTEST_FOR_EDITS = (5, 9)  # one edit, and two
_MOST_CORRECTED = 4
_LONGEST_TEXT = 1000
_COMPLETIONS, _WORDS_AT_ONCE, _MOST_TRIED = 6, 40, 2000
_COUNTED_UP_TO = 200


def corrected(
    snapshot: Snapshot, scope: Scope, text: str, probe: TextProbe, typing: bool
) -> tuple[str, dict[str, str]]:
    """The text with its corrections, and what they were. `probe` is the text's."""
    keys = keys_of(probe.rows.terms, probe.row)[: probe.size]
    (unused,) = (_uses(keys, snapshot.postings.directory, scope.with_leaders, 1) == 0).nonzero()
    if len(unused) and (meaning := snapshot.ranking.meaning):  # a word that has one is real, and is matched by that
        unused = unused[~meaning.knows(probe.stems(unused))]
    if len(text) > _LONGEST_TEXT or not len(unused):
        return text, {}
    lacking = set(map(_folded, probe.words(unused)))
    typed = (match[0] for match in _WORD.finditer(text) if not (typing and match.end() == len(text)))
    wrong = [word for word in dict.fromkeys(typed) if _folded(word) in lacking and _is_plain(word)][:_MOST_CORRECTED]
    changes = {word: right for word in wrong if (right := _nearest(snapshot, scope, word.lower()))}
    return _WORD.sub(lambda match: changes.get(match[0], match[0]), text), changes


def completed(snapshot: Snapshot, scope: Scope, text: str) -> list[str]:
    """The text with the commonest words that begin as its last one does, each in that one's place."""
    last = [*_WORD.finditer(text[-_LONGEST_TEXT:])][-1:]
    if not last or not text.endswith(prefix := last[0][0]):
        return []
    words, found = islice(snapshot.vocabulary.starting_with(prefix.lower()), _MOST_TRIED), dict[int, tuple[int, str]]()
    while len(found) < _COMPLETIONS and (some := list(islice(words, _WORDS_AT_ONCE))):
        found = _in_use(snapshot, scope, some) | found
    commonest = sorted(found.values(), key=lambda pair: -pair[0])[:_COMPLETIONS]
    return [text.removesuffix(prefix) + word for _, word in commonest]


def _folded(word: str) -> str:
    return fold(normalize("NFKC", word).casefold())


def _is_plain(word: str) -> bool:
    """Long enough to tell what was meant, and no name such as H100 or ResNet."""
    one_case = word.isupper() or word[1:] == word[1:].lower()
    return len(word) >= _SHORTEST_FOR_EDITS[0] and one_case and not any(map(str.isdigit, word))


def _nearest(snapshot: Snapshot, scope: Scope, word: str) -> str | None:
    near = list(islice(snapshot.vocabulary.near(word, sum(len(word) >= n for n in _SHORTEST_FOR_EDITS)), _MOST_TRIED))
    for edits in range(1, len(_SHORTEST_FOR_EDITS) + 1):
        if found := _in_use(snapshot, scope, [other for distance, other in near if distance == edits]):
            return max(found.values(), key=lambda pair: pair[0])[1]
    return None


def _in_use(snapshot: Snapshot, scope: Scope, words: list[str]) -> dict[int, tuple[int, str]]:
    """By stem, in the order of the words: how many documents have it, and the first word that has it and is in use."""
    stemmed, found = snapshot.ranking.weigh(analyze(words)), dict[int, tuple[int, str]]()
    uses = _uses(keys_for(stemmed), snapshot.postings.directory, scope.allowed, _COUNTED_UP_TO).tolist()
    for word, start, end in zip(words, stemmed.indptr.tolist(), stemmed.indptr[1:].tolist(), strict=False):
        if start < end and all(uses[start:end]):
            found.setdefault(stemmed.keys.item(start), (uses[start], word))
    return found


@brief
def _uses(keys: Array, directory: Array, allowed: Array, most: int) -> Array:
    """How many allowed rows have each key, counted up to `most`. `allowed` has a flag for every row."""
    counts = np.zeros(len(keys), np.int64)
    for at, key in enumerate(keys):
        for segment in directory:
            for row in list_in(segment, key)[0]:
                if counts[at] == most:
                    break
                counts[at] += allowed[segment[FIRST] + row]
    return counts
