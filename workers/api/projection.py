"""Vectors to a plane, by t-SNE on their nearest-neighbour graph. The same vectors give the same picture.

It is our own because the page waits for it, beside the queries. For 2,500 points it takes 0.4 CPU seconds, where
scikit-learn's takes 6 (1.6 cut down to our steps and neighbours) and openTSNE 2.2; both add 160 MB to a server.
"""

import numpy as np

from dbn.kernels.compiled import Array, reordered

_NEIGHBOURS = 15
# How much stronger attraction is than in plain t-SNE, and for how many steps. Above 1, clusters draw apart.
_PHASES = ((12.0, 100), (4.0, 100), (1.2, 200))
_MOMENTUM = 0.8
_ANCHORS = 5
# About a point's width on a screen.
_GAP = 0.009
_SPREADING_STEPS = 100


def project(vectors: Array) -> Array:
    """Places from 0 to 1. Time grows with the square of the count, so this is for a sample."""
    count = len(vectors)
    if count < 3:
        return np.linspace(0.25, 0.75, count).repeat(2).reshape(count, 2)
    vectors = _unit(vectors)
    likeness = vectors @ vectors.T
    np.fill_diagonal(likeness, -np.inf)
    wanted = min(_NEIGHBOURS, count // 3)
    neighbours = np.argpartition(-likeness, wanted - 1)[:, :wanted].copy()
    centred = vectors - vectors.mean(axis=0)
    axes = np.resize(np.linalg.svd(centred, full_matrices=False)[2], (2, vectors.shape[1]))
    # Points that coincide would otherwise move as one for ever.
    noise = np.random.default_rng(0).normal(0, 1e-4, (2, count)).astype(np.float32)
    places = np.ascontiguousarray(0.01 * axes @ centred.T + noise, np.float32)
    for exaggeration, steps in _PHASES:
        _descend(places, neighbours, exaggeration, steps)
    return _in_square(_spread(_in_square(places) + noise)).T.astype(np.float64)


def place(vectors: Array, projected: Array, places: Array) -> Array:
    """Where more vectors belong among those already projected. A median does not land between two clusters."""
    nearest = np.argsort(-_unit(vectors) @ _unit(projected).T)[:, :_ANCHORS]
    return (places[nearest[:, 0]] + 3 * np.median(places[nearest], axis=1)) / 4


def _in_square(places: Array) -> Array:
    return (places - places.min(axis=1, keepdims=True)) / np.ptp(places, axis=1, keepdims=True).clip(1e-12)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


@reordered
def _descend(places: Array, neighbours: Array, exaggeration: float, steps: int) -> None:
    count, one = places.shape[1], np.float32(1)
    xs, ys = places[0], places[1]
    speeds, pushes, pulls = np.zeros_like(places), np.zeros_like(places), np.zeros_like(places)
    for _ in range(steps):
        total = np.float64(0)
        pulls[:] = 0
        for point in range(count):
            x, y = xs[point], ys[point]
            push_x = push_y = closeness_sum = np.float32(0)
            for other in range(count):
                dx, dy = x - xs[other], y - ys[other]
                closeness = one / (one + dx * dx + dy * dy)
                closeness_sum += closeness
                push_x += closeness * closeness * dx
                push_y += closeness * closeness * dy
            pushes[0, point], pushes[1, point] = push_x, push_y
            total += closeness_sum - 1
            for other in neighbours[point]:
                dx, dy = x - xs[other], y - ys[other]
                closeness = one / (one + dx * dx + dy * dy)
                pulls[0, point] -= closeness * dx
                pulls[1, point] -= closeness * dy
                pulls[0, other] += closeness * dx
                pulls[1, other] += closeness * dy
        pull, push = 0.5 / neighbours.shape[1], count / (total * exaggeration)
        for axis in range(2):
            for point in range(count):
                speeds[axis, point] *= _MOMENTUM
                speeds[axis, point] += pull * pulls[axis, point] + push * pushes[axis, point]
                places[axis, point] += speeds[axis, point]


@reordered
def _spread(places: Array) -> Array:
    """Nudge apart the points that would hide each other, so that a cluster's area shows its size."""
    xs, ys, gap, zero = places[0], places[1], np.float32(_GAP), np.float32(0)
    for _ in range(_SPREADING_STEPS):
        for point in range(len(xs)):
            x, y, push_x, push_y = xs[point], ys[point], zero, zero
            for other in range(len(xs)):
                dx, dy = x - xs[other], y - ys[other]
                overlap = max(zero, gap / np.sqrt(dx * dx + dy * dy + np.float32(1e-12)) - np.float32(1))
                push_x += overlap * dx
                push_y += overlap * dy
            damping = min(0.5, 0.3 * gap / (np.hypot(push_x, push_y) + 1e-12))
            xs[point], ys[point] = x + damping * push_x, y + damping * push_y
    return places
