"""How far features are from their nearest references."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..backend import hot_loop
from ..core.arrays import Array, full, namespace

NEIGHBOURS = 5

_PAIRS_AT_ONCE = 1 << 20


def _examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    rng = np.random.default_rng(0)
    yield *(upload(rng.integers(9, size=shape)) for shape in [(2, 11, 150), (2, 40, 11)]), 2.5


@hot_loop("neighbours", _examples)
def nearest_distance(points: Array, references: Array, radius: float) -> Array:
    """Each point's mean distance to its 5 nearest references, or infinity if there are fewer.

    `points` is ``(groups, 2 + features, n)``, `references` is ``(groups, m, 2 + features)``, and
    the result is ``(groups, n)``. The first two numbers are a place. Only references of a point's
    own group count, and only those over `radius` from its place: none at NaN.
    """
    groups = range(points.shape[0])
    found = [_nearest_in_group(points[n, ...], references[n, ...], radius) for n in groups]
    return namespace(points).stack(found)


def _nearest_in_group(points: Array, references: Array, radius: float) -> Array:
    xp = namespace(points)
    count = points.shape[1]
    out = full((count,), math.inf, points)
    if references.shape[0] < NEIGHBOURS:
        return out
    features = references[:, 2:]
    lengths, doubled = xp.vecdot(features, features), -2 * features.T
    step = max(_PAIRS_AT_ONCE // references.shape[0], 1)
    for start in range(0, count, step):
        span = slice(start, min(start + step, count))
        some = points[:, span].T
        down, across = some[:, :1] - references[:, 0], some[:, 1:2] - references[:, 1]
        far = down * down + across * across > radius**2
        ranked = xp.sort(xp.where(far, some[:, 2:] @ doubled + lengths, math.inf), stable=False)
        squares = ranked[:, :NEIGHBOURS] + xp.vecdot(some[:, 2:], some[:, 2:])[:, None]
        out[span] = xp.mean(xp.sqrt(xp.maximum(squares, 0.0)), axis=1)
    return out
