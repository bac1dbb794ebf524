"""Logistic fits on a GPU: a thread for each pair of samples, which it keeps in a `workspace`."""

from __future__ import annotations

from types import NotImplementedType

from ...core import newton
from ...core.arrays import Array, empty
from ..lanes import Plane, load, load_inside, store, store_inside
from ..logistic import MOST_SAMPLES, fit_pair
from .target import cuda, kernel, scalar_like
from .workspace import workspace

_THREADS = 64
_WARP = 32
_TILE_WIDTH = _WARP + 1  # so that a column lies in all the banks


@kernel(block=(_THREADS, 1))
def _fit_pairs(
    test: Plane, reference: Plane, tau: float, tolerance: float, work: Plane, out: Plane
) -> None:
    """Samples lie along rows. They are read that way, and turned in shared memory."""
    tile = cuda.shared.array((_THREADS, _TILE_WIDTH), out.dtype)
    thread, first_lane = cuda.threadIdx.x, cuda.blockIdx.x * _THREADS
    lane, split = first_lane + thread, reference.shape[1]
    for first in range(first_lane, out.shape[1], work.shape[1]):
        for start in range(0, work.shape[0], _WARP):
            sample = start + thread % _WARP
            for row in range(thread // _WARP, _THREADS, _THREADS // _WARP):
                if sample < split:
                    value = load_inside(reference, first + row, sample)
                else:
                    value = load_inside(test, first + row, sample - split)
                store(tile, row, thread % _WARP, value)
            cuda.syncthreads()
            for col in range(_WARP):
                store_inside(work, start + col, lane, load(tile, thread, col))
            cuda.syncthreads()
        fit_pair(work, lane, split, tau, tolerance, out, first + thread)


def fit_pairs(test: Array, reference: Array, tau: float) -> Array | NotImplementedType:
    if max(test.shape[1], reference.shape[1]) > MOST_SAMPLES:
        return NotImplemented
    out = empty((4, test.shape[0]), test)
    blocks, work = workspace(test.shape[1] + reference.shape[1], len(test), _THREADS, test)
    settings = scalar_like(test, tau), scalar_like(test, newton.tolerance(test))
    _fit_pairs(blocks, test, reference, *settings, work, out)
    return out
