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
    yield upload(rng.integers(9, size=(6, 150))), upload(rng.integers(9, size=(40, 6))), 2.5


@hot_loop("neighbours", _examples)
def nearest_distance(points: Array, references: Array, radius: float) -> Array:
    """Each point's mean distance to its 5 nearest references, or infinity if there are fewer.

    `points` is ``(2 + features, n)`` and `references` is ``(m, 2 + features)``. The first two
    numbers are a place, and only references over `radius` from a point's place count: none at NaN.
    """
    xp, count = namespace(points), points.shape[1]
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
