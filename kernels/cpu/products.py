"""Sums of products on the CPU: features for a run of one row, which stay in the nearest cache."""

from __future__ import annotations

from types import NotImplementedType
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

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
from .vectors import Planes, lane_count, scratch

_MOST_LANES = 16  # in one register
_FEATURE_REGISTERS = 4
_RUN = 256
_BAND = 64  # rows summed in the planes' own precision, before float64 takes over


@intrinsic
def _with_registers(typing: Any, plane: Any, registers: Any) -> Any:
    """The same plane, seen through vectors of another width."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    widened = Planes(plane.dtype, plane.ndim, registers.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.nrt.incref(builder, plane, args[0])
        return args[0]

    return widened(plane, registers), generate


@inlined
def _any_gap(gaps: Plane) -> bool:
    total = load(gaps, 0, 0)
    for lane in range(lane_count(gaps), _FEATURE_REGISTERS * lane_count(gaps), lane_count(gaps)):
        total = total + load(gaps, 0, lane)
    store(gaps, 0, 0, total)
    found = False
    for lane in range(lane_count(gaps)):
        found |= gaps[0, lane] != 0
    return found


@inlined
def _add_run(
    sums: Plane, index: int, lines: Plane, blocks: Array, length: int, diagonal: bool, width: int
) -> None:
    first, second = blocks[index, 0], blocks[index, 1]
    block = load_block(sums, index * SIDE * SIDE, 0)
    for at in range(0, length, lane_count(lines)):
        block = add_products(block, lines, first, second, at, diagonal, width)
    store_block(sums, index * SIDE * SIDE, 0, block)


@kernel(registers=_FEATURE_REGISTERS)
def _products(
    values: Plane,
    variance: Plane,
    bounded: Plane,
    order: Order,
    job: Job,
    blocks: Array,
    out: Array,
) -> None:
    """Features take wide vectors, to spread the cost of indexing. Products need the registers."""
    lanes = lane_count(values)
    rows, cols = values.shape[0] - 2 * order.down, values.shape[1] - 2 * order.across
    lines, gaps = scratch(values, job.lines, _RUN), scratch(values, 2, _RUN)
    narrow_lines, narrow_gaps = _with_registers(lines, 1), _with_registers(gaps, 1)
    runs = (cols + _RUN - 1) // _RUN
    for run in range(runs):
        left = run * cols // runs
        length = (run + 1) * cols // runs - left
        for at in range(0, length, lanes):
            clear(lines, job.lines, at)
        for row in range(rows):
            all_gaps = constant(values, 0)
            for start in range(0, length, lanes):
                at = min(start, length - lanes)  # the last vector overlaps the one before it
                col = left + at
                gap = write_features(values, variance, bounded, order, job, row, col, lines, at)
                store(gaps, 1, at, gap)
                all_gaps = all_gaps + gap
            store(gaps, 0, 0, all_gaps)
            if _any_gap(narrow_gaps):
                for start in range(0, length, lanes):
                    at = min(start, length - lanes)
                    clear_gaps(lines, job, at, load(gaps, 1, at))
            sums = _with_registers(out[row // _BAND], 1)
            for index in range(len(blocks)):
                # Each shape is spelled out, so that its loop holds only the products it needs.
                diagonal, slim = blocks[index, 0] == blocks[index, 1], blocks[index, 2] <= 2
                if diagonal and slim:
                    _add_run(sums, index, narrow_lines, blocks, length, True, 2)
                elif diagonal:
                    _add_run(sums, index, narrow_lines, blocks, length, True, SIDE)
                elif slim:
                    _add_run(sums, index, narrow_lines, blocks, length, False, 2)
                else:
                    _add_run(sums, index, narrow_lines, blocks, length, False, SIDE)


def _run(plan: shared.Plan, order: Order, *planes: Array) -> Array | NotImplementedType:
    rows, cols = planes[0].shape
    if cols - 2 * order.across < _FEATURE_REGISTERS * _MOST_LANES:
        return NotImplemented
    out = empty((-(-rows // _BAND), len(plan.blocks) * SIDE**2, _MOST_LANES), planes[0])
    out.fill(0)
    _products(*map(with_dense_rows, planes), order, plan.job, plan.blocks, out)
    return out.sum(axis=0).sum(axis=1, dtype=np.float64)[plan.places]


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
