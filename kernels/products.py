"""Sums of products of features, for the estimators: the bodies.

A run of pixels puts its features in a line buffer, one feature to a row. A pixel with any feature
that is not finite gets zeros. Then *blocks* of 4x4 products are summed along the lines, in
registers. Only the blocks that the estimator needs are summed.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from ..core.stencil import LARGEST_PULL, LARGEST_RATIO, USUAL_BOUNDED, Order
from .lanes import Lanes, Plane, body, constant, load, maximum, minimum, store, where_less
from .stencils import around, next_lag

SIDE = 4
SYMMETRIC, HALF_PLANES, MOMENTS = range(3)


Quad: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]
Block: TypeAlias = tuple[Quad, Quad, Quad, Quad]
Span: TypeAlias = tuple[int, int]  # a start and a stop


class Job(NamedTuple):
    kind: int
    weighted: int  # whether features are divided by the variance
    lags: int
    half: int  # the line at which the second half-plane starts
    lines: int


@body
def _regression_features(
    values: Plane,
    variance: Plane,
    floor: float,
    order: Order,
    job: Job,
    row: int,
    col: int,
    lines: Plane,
    at: int,
) -> Lanes:
    row, col = row + order.down, col + order.across
    weight = constant(values, 1)
    if job.weighted:
        weight = weight / maximum(
            around(values, variance, order, row, col), constant(values, floor)
        )
    centre = load(values, row, col) * weight
    store(lines, 0, at, weight)
    store(lines, 1, at, centre)
    if job.kind == HALF_PLANES:
        store(lines, job.half, at, weight)
        store(lines, job.half + 1, at, centre)
    total, down, across = centre, 0, 0
    for line in range(2, job.lags + 2):
        down, across = next_lag(order, down, across)
        before = load(values, row - down, col - across) * weight - centre
        after = load(values, row + down, col + across) * weight - centre
        both = before + after
        if job.kind == SYMMETRIC:
            store(lines, line, at, both)
        else:
            store(lines, line, at, before)
            store(lines, job.half + line, at, after)
        total = total + both
    return total


@body
def _moment_features(
    squares: Plane,
    bounded: Plane,
    variance: Plane,
    order: Order,
    job: Job,
    row: int,
    col: int,
    lines: Plane,
    at: int,
) -> Lanes:
    one, largest = constant(squares, 1), constant(squares, LARGEST_RATIO)
    squares = squares[order.down :, order.across :]  # in step with `bounded`
    row, col = row + order.down, col + order.across
    precision = one / around(squares, variance, order, row, col)
    ratio, own = load(squares, row, col) * precision, load(bounded, row, col)
    ratio_slope = where_less(ratio, largest, ratio, constant(squares, 0))
    own_slope = own * (one - constant(squares, 0.5) * own)
    own_line, ratio_line = job.lags + 2, 2 * job.lags + 4
    store(lines, 0, at, one)
    store(lines, 1, at, own - constant(squares, USUAL_BOUNDED))
    store(lines, ratio_line - 1, at, minimum(ratio, largest))
    store(lines, ratio_line, at, ratio_slope * precision)
    store(lines, own_line, at, own_slope * precision)
    total, down, across = own_slope + precision, 0, 0
    for lag in range(1, job.lags + 1):
        down, across = next_lag(order, down, across)
        above, below, left, right = row - down, row + down, col - across, col + across
        near = load(bounded, above, left) + load(bounded, below, right)
        pair = load(squares, above, left) + load(squares, below, right)
        pull = minimum(pair * precision, constant(squares, LARGEST_PULL))
        store(lines, 1 + lag, at, near)
        store(lines, ratio_line + lag, at, ratio_slope * pull)
        store(lines, own_line + lag, at, own_slope * pull)
        total = total + near
    return total


@body
def write_features(
    values: Plane,
    bounded: Plane,
    variance: Plane,
    floor: float,
    order: Order,
    job: Job,
    row: int,
    col: int,
    lines: Plane,
    at: int,
) -> Lanes:
    """Put a pixel's features at `at` of the lines. The result is zero, or NaN if it has a gap."""
    if job.kind == MOMENTS:
        total = _moment_features(values, bounded, variance, order, job, row, col, lines, at)
    else:
        total = _regression_features(values, variance, floor, order, job, row, col, lines, at)
    return total - total


@body
def clear_gaps(lines: Plane, job: Job, at: int, gap: Lanes) -> None:
    zero, one = constant(lines, 0), constant(lines, 1)
    for line in range(job.lines):
        store(lines, line, at, where_less(gap, one, load(lines, line, at), zero))


@body
def clear(lines: Plane, count: int, at: int) -> None:
    for line in range(count):
        store(lines, line, at, constant(lines, 0))


@body
def _quad(plane: Plane, row: int, col: int) -> Quad:
    return (
        load(plane, row, col), load(plane, row + 1, col),
        load(plane, row + 2, col), load(plane, row + 3, col),
    )  # fmt: skip


@body
def load_block(sums: Plane, row: int, col: int) -> Block:
    return (
        _quad(sums, row, col), _quad(sums, row + SIDE, col),
        _quad(sums, row + 2 * SIDE, col), _quad(sums, row + 3 * SIDE, col),
    )  # fmt: skip


@body
def _store_quad(sums: Plane, row: int, col: int, quad: Quad) -> None:
    store(sums, row, col, quad[0])
    store(sums, row + 1, col, quad[1])
    store(sums, row + 2, col, quad[2])
    store(sums, row + 3, col, quad[3])


@body
def store_block(sums: Plane, row: int, col: int, block: Block) -> None:
    _store_quad(sums, row, col, block[0])
    _store_quad(sums, row + SIDE, col, block[1])
    _store_quad(sums, row + 2 * SIDE, col, block[2])
    _store_quad(sums, row + 3 * SIDE, col, block[3])


@body
def _plus_scaled(sums: Quad, factor: Lanes, x: Quad, start: int, stop: int) -> Quad:
    def term(place: int) -> Lanes:
        return sums[place] + factor * x[place] if start <= place < stop else sums[place]

    return term(0), term(1), term(2), term(3)


@body
def add_products(
    block: Block, lines: Plane, first: int, second: int, at: int, diagonal: bool, columns: Span
) -> Block:
    """Add to a span of the block's `columns`, but not to a `diagonal` block's lower triangle."""
    right = _quad(lines, second, at)
    left = right if diagonal else _quad(lines, first, at)

    def line(place: int) -> Quad:
        start = place if diagonal else columns[0]
        return _plus_scaled(block[place], left[place], right, start, columns[1])

    return line(0), line(1), line(2), line(3)
