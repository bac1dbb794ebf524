"""Logistic fits on a GPU: a thread for each pair of samples.

The samples would overflow shared memory, so each thread keeps them in its own column of a
workspace, where a warp's accesses coalesce. The workspace is sized for the L2 cache and not for
the batch: a thread reuses its column for pair after pair. No thread waits for another.
"""

from __future__ import annotations

import math
from types import NotImplementedType

from ... import newton
from ...arrays import Array, empty
from ...cells import SemipCells
from ..lanes import Plane, constant, finite_or, load, store
from ..logistic import MOST_SAMPLES, fit_pair
from ..semip import Job, plan, score_pixel, stacked
from .target import cuda, kernel, pieces, scalar_like

_THREADS = 128
_WORKSPACE_BYTES = 32 << 20


@kernel(block=(_THREADS, 1))
def _fit_pairs(
    test: Plane, reference: Plane, tau: float, tolerance: float, work: Plane, out: Plane
) -> None:
    lane = cuda.blockIdx.x * _THREADS + cuda.threadIdx.x
    split, missing = reference.shape[1], constant(out, math.nan)
    for pair in range(lane, out.shape[1], work.shape[1]):
        for sample in range(split):
            store(work, sample, lane, finite_or(load(reference, pair, sample), missing))
        for sample in range(test.shape[1]):
            store(work, split + sample, lane, finite_or(load(test, pair, sample), missing))
        fit_pair(work, lane, split, tau, tolerance, out, pair)


@kernel(block=(_THREADS, 1))
def _semip_scores(
    planes: Plane, job: Job, tau: float, tolerance: float, work: Plane, out: Plane
) -> None:
    lane = cuda.blockIdx.x * _THREADS + cuda.threadIdx.x
    for pixel in range(lane, out.size, work.shape[1]):
        row, col = pixel // out.shape[1], pixel % out.shape[1]
        store(out, row, col, score_pixel(planes, job, row, col, tau, tolerance, work, lane))


def _workspace(rows: int, pairs: int, like: Array) -> tuple[int, Plane]:
    """How many blocks to launch, and a column for each of their threads."""
    blocks = min(pieces(pairs, _THREADS), pieces(_WORKSPACE_BYTES, rows * _THREADS * like.itemsize))
    return blocks, empty((rows, blocks * _THREADS), like)


def _settings(like: Array, tau: float) -> tuple[Array, Array]:
    return scalar_like(like, tau), scalar_like(like, newton.tolerance(like))


def fit_pairs(test: Array, reference: Array, tau: float) -> Array | NotImplementedType:
    if max(test.shape[1], reference.shape[1]) > MOST_SAMPLES:
        return NotImplemented
    out = empty((4, test.shape[0]), test)
    blocks, work = _workspace(test.shape[1] + reference.shape[1], test.shape[0], test)
    _fit_pairs(blocks, test, reference, *_settings(test, tau), work, out)
    return out


def semip_scores(
    features: Array, inverse_length: Array, cells: SemipCells, tau: float, wants_chi2: bool
) -> Array:
    job = plan(features, cells, wants_chi2)
    out = empty(tuple(side + 1 - job.outer for side in inverse_length.shape), features)
    blocks, work = _workspace(job.work_rows, out.size, out)
    planes = stacked(features, inverse_length, 0)
    _semip_scores(blocks, planes, job, *_settings(out, tau), work, out)
    return out
