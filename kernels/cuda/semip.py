"""SemiP scores on a GPU: a thread for each pixel, which keeps its samples in a `workspace`."""

from __future__ import annotations

from ...core import newton
from ...core.arrays import Array, empty
from ...core.cells import SemipCells
from ..lanes import Plane, store, store_inside
from ..semip import Job, plan, pool_pixel, score_pixel
from .pixels import BLOCK, blocks_for, pixel_of
from .shadows import shadow_gains as shadow_gains
from .target import cuda, kernel, scalar_like
from .wide_targets import with_wide_targets as with_wide_targets
from .workspace import workspace

_THREADS = 64


@kernel(block=(_THREADS, 1))
def _semip_scores(
    planes: Plane, job: Job, tau: float, tolerance: float, work: Plane, out: Plane
) -> None:
    lane = cuda.blockIdx.x * _THREADS + cuda.threadIdx.x
    for pixel in range(lane, out.size, work.shape[1]):
        row, col = pixel // out.shape[1], pixel % out.shape[1]
        store(out, row, col, score_pixel(planes, job, row, col, tau, tolerance, work, lane))


@kernel(block=BLOCK)
def _pooled(scores: Plane, pooling: float, out: Plane) -> None:
    row, col = pixel_of(out, cuda.blockIdx.x, cuda.threadIdx.x, cuda.threadIdx.y)
    store_inside(out, row, col, pool_pixel(scores, pooling, row, col))


def _settings(like: Array, tau: float) -> tuple[Array, Array]:
    return scalar_like(like, tau), scalar_like(like, newton.tolerance(like))


def semip_scores(vectors: Array, cells: SemipCells, tau: float, wants_chi2: bool) -> Array:
    job = plan(vectors, cells, wants_chi2)
    out = empty(tuple(side + 1 - job.outer for side in vectors.shape[1:]), vectors)
    planes = vectors.reshape(-1, vectors.shape[2])
    blocks, work = workspace(job.work_rows, out.size, _THREADS, out)
    _semip_scores(blocks, planes, job, *_settings(out, tau), work, out)
    return out


def pooled(scores: Array, pooling: float) -> Array:
    out = empty((scores.shape[0] - 2, scores.shape[1] - 2), scores)
    _pooled(blocks_for(out), scores, scalar_like(out, pooling), out)
    return out
