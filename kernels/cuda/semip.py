"""Logistic fits on a GPU: a thread for each pair of samples, which it keeps in a `workspace`."""

from __future__ import annotations

from types import NotImplementedType

from ...core import newton
from ...core.arrays import Array, empty
from ...core.cells import SemipCells
from ..lanes import Plane, load, load_inside, store, store_inside
from ..logistic import MOST_SAMPLES, fit_pair
from ..semip import Job, plan, pool_pixel, score_pixel
from .pixels import BLOCK, blocks_for, pixel_of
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


@kernel(block=(_THREADS, 1))
def _semip_scores(
    planes: Plane, inverse: Plane, job: Job, tau: float, tolerance: float, work: Plane, out: Plane
) -> None:
    lane = cuda.blockIdx.x * _THREADS + cuda.threadIdx.x
    for pixel in range(lane, out.size, work.shape[1]):
        row, col = pixel // out.shape[1], pixel % out.shape[1]
        store(
            out, row, col, score_pixel(planes, inverse, job, row, col, tau, tolerance, work, lane)
        )


@kernel(block=BLOCK)
def _pooled(scores: Plane, pooling: float, out: Plane) -> None:
    row, col = pixel_of(out, cuda.blockIdx.x, cuda.threadIdx.x, cuda.threadIdx.y)
    store_inside(out, row, col, pool_pixel(scores, pooling, row, col))


def _settings(like: Array, tau: float) -> tuple[Array, Array]:
    return scalar_like(like, tau), scalar_like(like, newton.tolerance(like))


def fit_pairs(test: Array, reference: Array, tau: float) -> Array | NotImplementedType:
    if max(test.shape[1], reference.shape[1]) > MOST_SAMPLES:
        return NotImplemented
    out = empty((4, test.shape[0]), test)
    blocks, work = workspace(test.shape[1] + reference.shape[1], len(test), _THREADS, test)
    _fit_pairs(blocks, test, reference, *_settings(test, tau), work, out)
    return out


def semip_scores(
    features: Array, inverse_length: Array, cells: SemipCells, tau: float, wants_chi2: bool
) -> Array:
    job = plan(features, cells, wants_chi2)
    out = empty(tuple(side + 1 - job.outer for side in inverse_length.shape), features)
    blocks, work = workspace(job.work_rows, out.size, _THREADS, out)
    planes = features.reshape(-1, features.shape[2])
    _semip_scores(blocks, planes, inverse_length, job, *_settings(out, tau), work, out)
    return out


def pooled(scores: Array, pooling: float) -> Array:
    out = empty((scores.shape[0] - 2, scores.shape[1] - 2), scores)
    _pooled(blocks_for(out), scores, scalar_like(out, pooling), out)
    return out
