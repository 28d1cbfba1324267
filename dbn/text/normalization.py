"""NFKC, applied only where it may change something, and the table of the characters that have been seen."""

import unicodedata

import numpy as np
from numpy.typing import NDArray

from dbn.kernels.compiled import Array, kernel
from dbn.text.characters import classify, prepared
from dbn.text.hashing import code_points, offsets_of

KIND_SHIFT = 21

# Each code point's kind, and below it its spelling. Filled on demand: all of Unicode would take seconds.
TABLE = np.zeros(0x110000, np.int32)

_PREPARED: dict[int, str] = {}
# NFKC leaves a settled character as it is, and joins it to nothing before it.
_UNSEEN, _SETTLED, _CHANGING, _JOINING, _REPLACED = range(5)
_STATES = np.zeros(len(TABLE), np.uint8)
_SHORTEST_GAP = 24  # normalising fewer characters costs less than leaving them out
_MOST_JOINED = 32  # sorting a run of marks takes quadratic time, so a longer run is normalised in parts
_JOINING_JAMO = range(0x1160, 0x1200)


def normalized(joined: str, points: Array, offsets: Array) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """These texts `prepared` and in NFKC, as code points that `TABLE` knows, and where each starts.

    One odd character would send a whole text down the slow path of `unicodedata`, so it gets only those stretches.
    """
    complete, spans = _unsettled(points, offsets, _STATES)
    if not complete:
        _learn(points)
        return normalized(joined, points, offsets)
    if not len(spans):
        return points, offsets
    pieces: list[str] = []
    done = 0
    for start, end, replaced in spans.tolist():
        stretch = joined[start:end].translate(_PREPARED) if replaced else joined[start:end]
        pieces += joined[done:start], unicodedata.normalize("NFKC", stretch)
        done = end
    changed = pieces[1::2]
    _learn(code_points("".join(changed)))
    growth = offsets_of(changed) - np.append(0, np.cumsum(spans[:, 1] - spans[:, 0]))
    return code_points("".join([*pieces, joined[done:]])), offsets + growth[spans[:, 0].searchsorted(offsets)]


@kernel
def _unsettled(points: Array, offsets: Array, states: Array) -> tuple[bool, Array]:
    """Whether all characters are known, and each stretch that may change: its start, end and need of `prepared`.

    A text's stretches start over `_SHORTEST_GAP` or `_MOST_JOINED` - 1 apart, which bounds their number.
    """
    spans, count = np.empty((len(points) // _SHORTEST_GAP + len(offsets), 3), np.int64), 0
    for text in range(len(offsets) - 1):
        first, joined, last_joined = count, 0, -1
        for at in range(offsets[text], offsets[text + 1]):
            state = states[points[np.uint64(at)]]
            if state == _SETTLED:
                continue
            if state == _UNSEEN:
                return False, spans[:0]
            if state == _JOINING:
                joined, last_joined = 1 + joined * (last_joined == at - 1), at
            if joined > _MOST_JOINED:
                spans[count, 0], spans[count, 2], joined = at, False, 1
                count += 1
            elif count == first or at - spans[count - 1, 1] > _SHORTEST_GAP:
                spans[count, 0], spans[count, 2] = max(at - 1, offsets[text]), False
                count += 1
            spans[count - 1, 1] = at + 1
            spans[count - 1, 2] |= state == _REPLACED
    return True, spans[:count]


def _learn(points: NDArray[np.uint32]) -> None:
    for point in set(points[_STATES[points] == _UNSEEN].tolist()):
        character = chr(point)
        kind, spelling = classify(character)
        TABLE[point] = kind << KIND_SHIFT | ord(spelling)
        leading = unicodedata.normalize("NFKD", character)[0]
        if (replacement := prepared(character)) != character:
            _PREPARED[point] = replacement
            _STATES[point] = _REPLACED
        elif unicodedata.category(leading)[0] == "M" or ord(leading) in _JOINING_JAMO or point > 0xFFFF:
            _STATES[point] = _JOINING
        elif not unicodedata.is_normalized("NFKC", character):
            _STATES[point] = _CHANGING
        else:
            _STATES[point] = _SETTLED


_learn(np.arange(128, dtype=np.uint32))
