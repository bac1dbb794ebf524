"""Nearest references on a GPU: a thread for each point. A warp reads each reference together."""

from __future__ import annotations

from ...core.arrays import Array, empty
from ..lanes import Plane, constant, store
from ..neighbours import mean_of_nearest
from .target import cuda, kernel, pieces, scalar_like

_THREADS = 128


@kernel(block=(_THREADS, 1))
def _nearest(points: Plane, references: Plane, radius: float, out: Plane) -> None:
    col = cuda.blockIdx.x * _THREADS + cuda.threadIdx.x
    if col < points.shape[1]:
        store(out, 0, col, mean_of_nearest(points, col, references, constant(points, radius)))


def nearest_distance(points: Array, references: Array, radius: float) -> Array:
    out = empty((1, points.shape[1]), points)
    _nearest(pieces(out.size, _THREADS), points, references, scalar_like(points, radius), out)
    return out[0]
