"""Resampling on a GPU: a thread for each output."""

from __future__ import annotations

from ...arrays import Array, empty
from ..lanes import Plane
from ..resampling import mix_across, mix_down
from .target import cuda, kernel, pieces

_THREADS = 256


@kernel(block=(_THREADS, 1))
def _mix(image: Plane, index: Plane, weight: Plane, axis: int, out: Plane) -> None:
    across = pieces(out.shape[1], _THREADS)
    row, col = cuda.blockIdx.x // across, cuda.blockIdx.x % across * _THREADS + cuda.threadIdx.x
    if axis:
        mix_across(image, index, weight, out, row, col)
    else:
        mix_down(image, index, weight, out, row, col)


def mix_along(image: Array, index: Array, weight: Array, axis: int) -> Array:
    rows, cols = image.shape
    out = empty((rows, index.shape[1]) if axis else (index.shape[1], cols), image)
    _mix(out.shape[0] * pieces(out.shape[1], _THREADS), image, index, weight, axis, out)
    return out
