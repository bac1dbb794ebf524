"""Sums of products on the CPU: features for a run of one row, which stay in the nearest cache."""

from __future__ import annotations

from types import NotImplementedType

import numpy as np

from ...arrays import Array, empty
from ...stencil import Order
from .. import products as shared
from ..lanes import Plane, constant, load, store
from ..products import (
    SIDE,
    Job,
    add_products,
    clear,
    clear_gaps,
    load_block,
    store_block,
    write_features,
)
from .target import inlined, kernel, with_dense_rows
from .vectors import lane_count, scratch

_MOST_LANES = 16
_RUN = 256
_BAND = 64  # rows summed in the planes' own precision, before float64 takes over


@inlined
def _any_gap(gaps: Plane) -> bool:
    total = 0.0
    for lane in range(lane_count(gaps)):
        total += gaps[0, lane]
    return total != 0


@kernel()
def _products(
    values: Plane,
    variance: Plane,
    bounded: Plane,
    order: Order,
    job: Job,
    corners: Array,
    out: Array,
) -> None:
    lanes = lane_count(values)
    rows, cols = values.shape[0] - 2 * order.down, values.shape[1] - 2 * order.across
    lines, gaps = scratch(values, job.lines, _RUN), scratch(values, 2, _RUN)
    runs = (cols + _RUN - 1) // _RUN
    for run in range(runs):
        left = run * cols // runs
        width = (run + 1) * cols // runs - left
        for at in range(0, width, lanes):
            clear(lines, job.lines, at)
        for row in range(rows):
            all_gaps = constant(values, 0)
            for start in range(0, width, lanes):
                at = min(start, width - lanes)  # the last vector overlaps the one before it
                gap = write_features(
                    values, variance, bounded, order, job, row, left + at, lines, at
                )
                store(gaps, 1, at, gap)
                all_gaps = all_gaps + gap
            store(gaps, 0, 0, all_gaps)
            if _any_gap(gaps):
                for start in range(0, width, lanes):
                    at = min(start, width - lanes)
                    clear_gaps(lines, job, at, load(gaps, 1, at))
            sums = out[row // _BAND]
            for index in range(len(corners)):
                first, second = corners[index, 0], corners[index, 1]
                block = load_block(sums, index * SIDE * SIDE, 0)
                for at in range(0, width, lanes):
                    block = add_products(block, lines, first, second, at)
                store_block(sums, index * SIDE * SIDE, 0, block)


def _run(plan: shared.Plan, order: Order, *planes: Array) -> Array | NotImplementedType:
    rows, cols = planes[0].shape
    if cols - 2 * order.across < _MOST_LANES:
        return NotImplemented
    out = empty((-(-rows // _BAND), len(plan.corners) * SIDE**2, _MOST_LANES), planes[0])
    out.fill(0)
    _products(*map(with_dense_rows, planes), order, plan.job, plan.corners, out)
    return plan.assembled(out.sum(axis=0, dtype=np.float64).sum(axis=1))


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
