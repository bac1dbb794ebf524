"""Sums of products on a GPU.

A thread block walks down a band. For each row, every thread puts one pixel's features in shared
memory; then teams of threads each add to one block of products, which they keep in registers.
"""

from __future__ import annotations

from functools import partial
from types import NotImplementedType

import numpy as np

from ...core.arrays import Array, empty, to_host
from ...core.stencil import Order, Stencil
from .. import product_plans as plans
from ..lanes import Plane, constant
from ..products import SIDE, Job, add_products, clear, clear_gaps, store_block, write_features
from .target import cuda, kernel, pieces, scalar_like

_TEAM, _TEAMS = 8, 16
_RUN = _TEAM * _TEAMS
_PADDED = _RUN + 2  # so that the teams of a warp, which read different lines, use different banks
_MOST_LINES = 44  # enough for order (2, 2); float64 has no room for more
_BAND = 64


@kernel(block=(_TEAM, _TEAMS))
def _products(
    values: Plane,
    bounded: Plane,
    variance: Plane,
    floor: float,
    order: Order,
    job: Job,
    blocks: Array,
    out: Array,
) -> None:
    lines = cuda.shared.array((_MOST_LINES, _PADDED), values.dtype)
    rows, cols = bounded.shape[0] - 2 * order.down, bounded.shape[1] - 2 * order.across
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
            gap = write_features(values, bounded, variance, floor, order, job, row, col, lines, at)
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


def _launch(
    plan: plans.Plan, values: Array, bounded: Array, variance: Stencil, floor: float
) -> Array | NotImplementedType:
    if plan.job.lines > _MOST_LINES:
        return NotImplemented
    order, (rows, cols) = plan.order, bounded.shape
    patches = pieces(rows - 2 * order.down, _BAND) * pieces(cols - 2 * order.across, _RUN)
    out = empty((patches, len(plan.blocks) * SIDE**2, _TEAM), values)
    given = values, bounded, variance.beside(values), scalar_like(values, floor), order, plan.job
    grid = patches * pieces(len(plan.blocks), _TEAMS)
    _products(grid, *given, plan.tables.table(out, np.asarray), out)
    return to_host(out.sum(axis=(0, 2), dtype=np.float64))[plan.places]


regression_sums = partial(plans.regression_sums, _launch)
moment_sums = partial(plans.moment_sums, _launch)
