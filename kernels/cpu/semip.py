"""SemiP scores on the CPU: a vector of pixels at a time, with the samples in the cache."""

from __future__ import annotations

from types import NotImplementedType
from typing import Any

from ...core import newton
from ...core.arrays import Array, cut, empty
from ...core.cells import SemipCells
from ...core.window import Window
from ..lanes import Plane, constant, store_inside
from ..semip import Job, plan, pool_pixel, score_pixel
from .memory import scratch
from .target import kernel, with_dense_rows
from .vectors import WIDEST_VECTOR, lane_count


@kernel()
def _semip_scores(
    planes: Plane, job: Job, work_rows: int, tau: float, tolerance: float, out: Plane
) -> None:
    lanes = lane_count(out)
    work = scratch(out, work_rows, lanes)
    floor = constant(out, tau)
    limit = constant(out, tolerance)
    last = planes.shape[1] + 1 - job.outer - lanes
    # Down a column of vectors, so that most of each window is still in the cache.
    for start in range(0, out.shape[1], lanes):
        col = min(start, last)  # the last vector overlaps its neighbour, so no load is checked
        for row in range(out.shape[0]):
            store_inside(out, row, col, score_pixel(planes, job, row, col, floor, limit, work, 0))


@kernel()
def _pooled(scores: Plane, pooling: float, out: Plane) -> None:
    for row in range(out.shape[0]):
        for col in range(0, out.shape[1], lane_count(out)):
            store_inside(out, row, col, pool_pixel(scores, constant(out, pooling), row, col))


def semip_scores(vectors: Array, cells: SemipCells, tau: float, wants_chi2: bool) -> Array:
    job = plan(vectors, cells, wants_chi2)
    out = empty(tuple(side + 1 - job.outer for side in vectors.shape[1:]), vectors)
    cols = max(vectors.shape[2], job.outer - 1 + WIDEST_VECTOR)
    planes = with_dense_rows(cut(vectors, Window(0, 0, job.plane_rows, cols)).reshape(-1, cols))
    _semip_scores(planes, job, job.work_rows, float(tau), newton.tolerance(vectors), out)
    return out


def pooled(scores: Array, pooling: float) -> Array:
    out = empty((scores.shape[0] - 2, scores.shape[1] - 2), scores)
    _pooled(with_dense_rows(scores), float(pooling), out)
    return out


def _left_to_numpy(*_: Any) -> NotImplementedType:
    """A few passes over one plane take too little time to be worth compiling."""
    return NotImplemented


shadow_gains = with_wide_targets = _left_to_numpy
