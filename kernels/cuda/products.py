"""Sums of products on a GPU.

A thread block walks down a band. For each row, every thread puts one pixel's features in shared
memory; then teams of threads each add to one block of products, which they keep in registers.
"""

from __future__ import annotations

from types import NotImplementedType

import numpy as np

from ...arrays import Array, empty, to_host
from ...stencil import Order
from .. import products as shared
from ..lanes import Plane, constant
from ..products import SIDE, Job, add_products, clear, clear_gaps, store_block, write_features
from .target import cuda, kernel, pieces

_TEAM, _TEAMS = 8, 16
_RUN = _TEAM * _TEAMS
_PADDED = _RUN + 2  # so that the teams of a warp, which read different lines, use different banks
_MOST_LINES = 44  # enough for order (2, 2); float64 has no room for more
_BAND = 64


@kernel(block=(_TEAM, _TEAMS))
def _products(
    values: Plane,
    variance: Plane,
    bounded: Plane,
    order: Order,
    job: Job,
    blocks: Array,
    out: Array,
) -> None:
    lines = cuda.shared.array((_MOST_LINES, _PADDED), values.dtype)
    rows, cols = values.shape[0] - 2 * order.down, values.shape[1] - 2 * order.across
    patch, across = cuda.blockIdx.x % len(out), pieces(cols, _RUN)
    index = cuda.blockIdx.x // len(out) * _TEAMS + cuda.threadIdx.y
    at = cuda.threadIdx.y * _TEAM + cuda.threadIdx.x
    top, col = patch // across * _BAND, patch % across * _RUN + at
    zero = constant(values, 0)
    zeros = zero, zero, zero, zero
    block = zeros, zeros, zeros, zeros

    clear(lines, job.lines, at)
    for row in range(top, min(top + _BAND, rows)):
        if col < cols:
            gap = write_features(values, variance, bounded, order, job, row, col, lines, at)
            if gap != zero:
                clear_gaps(lines, job, at, gap)
        cuda.syncthreads()
        if index < len(blocks):
            first, second = blocks[index, 0], blocks[index, 1]
            for place in range(cuda.threadIdx.x, _RUN, _TEAM):
                block = add_products(block, lines, first, second, place, False, SIDE)
        cuda.syncthreads()
    if index < len(blocks):
        store_block(out[patch], index * SIDE * SIDE, cuda.threadIdx.x, block)


def _run(plan: shared.Plan, order: Order, *planes: Array) -> Array | NotImplementedType:
    if plan.job.lines > _MOST_LINES:
        return NotImplemented
    rows, cols = planes[0].shape
    patches = pieces(rows - 2 * order.down, _BAND) * pieces(cols - 2 * order.across, _RUN)
    out = empty((patches, len(plan.blocks) * SIDE**2, _TEAM), planes[0])
    grid = patches * pieces(len(plan.blocks), _TEAMS)
    _products(grid, *planes, order, plan.job, plan.tables.table(out, np.asarray), out)
    return to_host(out.sum(axis=(0, 2), dtype=np.float64))[plan.places]


def regression_sums(
    values: Array, variance: Array | None, order: Order, half_planes: bool
) -> Array | NotImplementedType:
    kind = shared.HALF_PLANES if half_planes else shared.SYMMETRIC
    plan = shared.plan(kind, order, variance is not None)
    return _run(plan, order, values, values if variance is None else variance, values)


def moment_sums(
    squares: Array, variance: Array, bounded: Array, order: Order
) -> Array | NotImplementedType:
    return _run(shared.plan(shared.MOMENTS, order, True), order, squares, variance, bounded)
