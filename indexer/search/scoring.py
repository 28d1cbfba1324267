"""How related two documents are, from 0 to 1, and whether one is a copy of the other."""

import numpy as np

from dbn.kernels.compiled import Array, inlined, int64, kernel, popcount, prefetch
from dbn.kernels.heap import SCORE_STEPS, order_key
from indexer.index.rows import FEWEST_KEPT, Rows, squared_distance, vector_score

TERMS, RANKED, VECTOR, BITS = range(4)
COPY_COSINE = 0.9

_TOPIC_WEIGHT, _OFF_TOPIC_DISCOUNT = 0.09, 0.45
_HASHES_PER_CACHE_LINE = 16


def trust_in_codes(documents: int) -> float:
    """From 0 to 1, by how many documents the model learnt from. Codes from a few hundred say little."""
    return documents / (documents + 450)


@inlined
def fuse(terms: float, codes: float, trust: float) -> float:
    """Each runs from 0 to 1, and unrelated codes are at about a half.

    The topic decides among weak overlaps of terms. A strong overlap grows faster than it, and keeps its place.
    """
    topic = codes * np.sqrt(codes)
    subject = terms**1.3 * (1 - _OFF_TOPIC_DISCOUNT * trust * (1 - topic))
    return (subject + _TOPIC_WEIGHT * trust * topic) / (1 + _TOPIC_WEIGHT * trust)


@kernel
def cosines(rows: Rows, candidates: Array, probes: Rows, probe: int) -> Array:
    """The overlap of terms between each candidate and one probe."""
    hashes, weights, indptr, scales = rows.hashes, rows.weights, rows.indptr, rows.scales
    for row in candidates:  # they lie all over memory, and waiting for each in turn would be most of the time
        prefetch(scales, row)
        prefetch(weights, indptr[row])
        for at in range(indptr[row], indptr[row] + FEWEST_KEPT, _HASHES_PER_CACHE_LINE):
            prefetch(hashes, at)
    first, last = probes.indptr[probe], probes.indptr[probe + 1]
    # A table of the probe's terms, so empty that nearly every lookup is decided by its first slot.
    size = 256
    while size < 16 * (last - first):
        size *= 2
    keys, values, mask = np.zeros(size + last - first, np.uint32), np.zeros(size + last - first, np.uint8), size - 1
    for at in range(first, last):
        slot = probes.hashes[at] & mask
        while values[slot]:
            slot += 1
        keys[slot], values[slot] = probes.hashes[at], probes.weights[at]
    found = np.empty(len(candidates), np.float64)
    for i, row in enumerate(candidates):
        total = 0
        for at in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            place = np.uint64(hashes[at] & mask)
            while (values[place] != 0) & (keys[place] != hashes[at]):
                place += np.uint64(1)
            total += int64(values[place]) * int64(weights[at])
        found[i] = min(1.0, total * scales[row] * probes.scales[probe])
    return found


@kernel
def scores(rows: Rows, candidates: Array, probes: Rows, probe: int, by: int, bits: int, trust: float) -> Array:
    """Each candidate's score against one probe. Zero means that nothing relates the two."""
    found = cosines(rows, candidates, probes, probe) if by <= RANKED else np.zeros(len(candidates), np.float64)
    if by == TERMS:
        return found
    squares, distances = np.zeros(len(candidates), np.int64), np.zeros(len(candidates), np.int64)
    for pair in range(len(rows.vectors)):
        column, own = rows.vectors[pair], probes.vectors[pair, probe]
        for i, row in enumerate(candidates):
            squares[i] += squared_distance(column[np.uint64(row)], own)
    for word in range(len(rows.words)):
        words, pattern = rows.words[word], probes.words[word, probe]
        for i, row in enumerate(candidates):
            distances[i] += popcount(words[np.uint64(row)] ^ pattern)
    for i, row in enumerate(candidates):
        prefetch(rows.ties, row)  # for `best_first` and `collapse`, which come next
        prefetch(rows.signatures, row)
        vector, agreement = vector_score(squares[i]), 1 - distances[i] / bits
        if not (probes.has_codes[probe] and rows.has_codes[row]):
            found[i] = fuse(found[i], 0.5, trust) if found[i] else 0.0
        elif by == RANKED:
            found[i] = fuse(found[i], (vector + agreement) / 2, trust)
        else:
            found[i] = vector if by == VECTOR else agreement
    return found


@kernel
def distinct_except(candidates: Array, hidden: Array) -> Array:
    size = 64
    while size < 4 * (len(candidates) + len(hidden)):
        size *= 2
    seen, kept, count = np.full(size, -1, np.int32), np.empty(len(candidates), np.int64), 0
    for i in range(-len(hidden), len(candidates)):
        row = hidden[i] if i < 0 else candidates[i]
        slot = row * 40503 & size - 1
        while seen[slot] >= 0 and seen[slot] != row:
            slot = slot + 1 & size - 1
        if i >= 0 and seen[slot] < 0:
            kept[count] = row
            count += 1
        seen[slot] = row
    return kept[:count]


@kernel
def best_first(candidates: Array, found: Array, ties: Array) -> tuple[Array, Array]:
    """The candidates that score above zero, in order, with their scores as they are reported."""
    keys = np.empty(len(candidates), np.int64)
    for i, row in enumerate(candidates):
        keys[i] = -order_key(found[i], ties[row])
    order = np.argsort(keys)
    related = 0
    while related < len(order) and -keys[order[related]] >> 32:
        related += 1
    return candidates[order[:related]], (-keys[order[:related]] >> 32) / SCORE_STEPS


@inlined
def may_be_copies(signature: int, other: int) -> bool:
    return 2 * popcount(signature & other) > max(popcount(signature), popcount(other))


@kernel
def are_copies(rows: Rows, row: int, other: int) -> bool:
    """Copies and near-copies, judged by their strongest terms."""
    return bool(cosines(rows, np.full(1, other, np.int64), rows, row)[0] >= COPY_COSINE)


@kernel
def collapse(rows: Rows, ordered: Array, originals: Array, wanted: int) -> tuple[Array, Array, Array, int]:
    """Group the ordered rows around the first `wanted` that are copies neither of an original nor of each other.

    Returns the positions of those leaders, how many copies each has, the positions of the originals' copies, and how
    many of all the rows are copies of something.
    """
    signatures = rows.signatures
    leaders, counts = np.empty(len(originals) + wanted, np.int64), np.zeros(len(originals) + wanted, np.int64)
    marks = np.empty(len(leaders), np.uint64)
    for i, original in enumerate(originals):
        leaders[i], marks[i] = original, signatures[original]
    positions, apart = np.empty(wanted, np.int64), np.empty(len(ordered), np.int64)
    groups, set_apart, copies = len(originals), 0, 0
    for position, row in enumerate(ordered):
        group, mark = 0, signatures[row]
        while group < groups and not (may_be_copies(mark, marks[group]) and are_copies(rows, row, leaders[group])):
            group += 1
        if group < groups:
            copies += 1
            counts[group] += 1
            if group < len(originals):
                apart[set_apart] = position
                set_apart += 1
        elif groups < len(leaders):
            leaders[groups], marks[groups], positions[groups - len(originals)] = row, mark, position
            groups += 1
        elif may_be_copies(mark, signatures[ordered[position - 1]]):
            copies += are_copies(rows, row, ordered[position - 1])
    return positions[: groups - len(originals)], counts[len(originals) : groups], apart[:set_apart], copies
