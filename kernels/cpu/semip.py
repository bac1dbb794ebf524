"""SemiP scores on the CPU: a vector of pixels at a time, with the samples in the cache."""

from __future__ import annotations

import numpy as np

from ...core import newton
from ...core.arrays import Array, cut, empty
from ...core.cells import SemipCells
from ...core.window import Window
from ..lanes import Plane, constant, store_inside
from ..semip import Job, plan, pool_pixel, score_pixel
from .memory import scratch
from .target import kernel, with_dense_rows
from .vectors import WIDEST_VECTOR, lane_count


@kernel(registers=2)
def _semip_scores(
    planes: Plane,
    inverse: Plane,
    job: Job,
    work_rows: int,
    tau: float,
    tolerance: float,
    out: Plane,
) -> None:
    work = scratch(out, work_rows, lane_count(out))
    floor, limit = constant(out, tau), constant(out, tolerance)
    # Down a column of vectors, so that most of each window is still in the cache.
    for col in range(0, out.shape[1], lane_count(out)):
        for row in range(out.shape[0]):
            score = score_pixel(planes, inverse, job, row, col, floor, limit, work, 0)
            store_inside(out, row, col, score)


@kernel()
def _pooled(scores: Plane, pooling: float, out: Plane) -> None:
    for row in range(out.shape[0]):
        for col in range(0, out.shape[1], lane_count(out)):
            store_inside(out, row, col, pool_pixel(scores, constant(out, pooling), row, col))


def semip_scores(
    features: Array, inverse_length: Array, cells: SemipCells, tau: float, wants_chi2: bool
) -> Array:
    job = plan(features, cells, wants_chi2)
    out = empty(tuple(side + 1 - job.outer for side in inverse_length.shape), features)
    wide = Window(0, 0, job.plane_rows, features.shape[2] + WIDEST_VECTOR)  # so no load is checked
    planes, inverse = (
        cut(x, wide, np.nan).reshape(-1, wide.cols) for x in (features, inverse_length)
    )
    _semip_scores(planes, inverse, job, job.work_rows, float(tau), newton.tolerance(features), out)
    return out


def pooled(scores: Array, pooling: float) -> Array:
    out = empty((scores.shape[0] - 2, scores.shape[1] - 2), scores)
    _pooled(with_dense_rows(scores), float(pooling), out)
    return out
