"""Responses judged against the ring around them: the bodies.

Planes go two at a time. Each has four rows of a line buffer: its column sums over the outer box
and over the inner one, each followed by its groups. Lane 0 is the first ring's left edge.
"""

from __future__ import annotations

from typing import NamedTuple

from ..core.arrays import Array
from ..core.window import Shape, Window
from .lanes import (
    Lanes,
    Plane,
    body,
    constant,
    load,
    load_inside,
    maximum,
    minimum,
    store,
    store_inside,
)
from .windows import sum_across, sum_groups

PAIR = 2
_OUTER, _INNER, _LINES_FOR_A_PLANE = 0, 2, 4
LINES = PAIR * _LINES_FOR_A_PLANE


class Job(NamedTuple):
    top: int  # the response pixel of the first output
    left: int
    outer_rows: int
    outer_cols: int
    inner_rows: int
    inner_cols: int
    signed: int


def plan(region: Window, ring: tuple[Shape, Shape], signed: bool) -> Job:
    return Job(region.top, region.left, *ring[0], *ring[1], int(signed))


@body
def start(pair: Array, job: Job, lines: Plane, lane: int, row: int, col: int) -> None:
    """Sum the columns for the row above. Schedules start afresh often, so drift stays tiny."""
    row, col = job.top + row - 1, job.left + col - job.outer_cols // 2
    for index in range(len(pair)):
        outer = inner = constant(lines, 0)
        for down in range(-(job.outer_rows // 2), job.outer_rows // 2 + 1):
            value = abs(load_inside(pair[index], row + down, col))
            outer = outer + value
            if abs(down) <= job.inner_rows // 2:
                inner = inner + value
        store(lines, index * _LINES_FOR_A_PLANE + _OUTER, lane, outer)
        store(lines, index * _LINES_FOR_A_PLANE + _INNER, lane, inner)


@body
def slide(pair: Array, job: Job, lines: Plane, lane: int, row: int, col: int) -> None:
    """Move the column sums down to `row`."""
    at_row, at_col = job.top + row, job.left + col - job.outer_cols // 2

    def moved(index: int, line: int, reach: int) -> Lanes:
        entering = abs(load_inside(pair[index], at_row + reach, at_col))
        leaving = abs(load_inside(pair[index], at_row - reach - 1, at_col))
        return load(lines, line, lane) + (entering - leaving)

    for index in range(PAIR):
        if index < len(pair):
            outer, inner = index * _LINES_FOR_A_PLANE + _OUTER, index * _LINES_FOR_A_PLANE + _INNER
            sums = (
                moved(index, outer, job.outer_rows // 2),
                moved(index, inner, job.inner_rows // 2),
            )
            store(lines, outer, lane, sums[0])
            store(lines, inner, lane, sums[1])


@body
def group(pair: Array, lines: Plane, lane: int) -> None:
    for index in range(PAIR):
        if index < len(pair):
            sum_groups(lines, index * _LINES_FOR_A_PLANE + _OUTER, lane)
            sum_groups(lines, index * _LINES_FOR_A_PLANE + _INNER, lane)


@body
def energy(
    pair: Array, weight: Plane, floor: Lanes, job: Job, lines: Plane, lane: int, row: int, col: int
) -> Lanes:
    """The pair's share of output (row, col), whose ring starts at `lane`."""
    zero, per_pixel = constant(lines, 0), load_inside(weight, row, col)
    inset = (job.outer_cols - job.inner_cols) // 2

    def ratio(index: int) -> Lanes:
        line = index * _LINES_FOR_A_PLANE
        outer = sum_across(lines, line + _OUTER, lane, job.outer_cols)
        inner = sum_across(lines, line + _INNER, lane + inset, job.inner_cols)
        scale = abs(outer - inner) * per_pixel + floor
        return load_inside(pair[index], job.top + row, job.left + col) / scale

    main, other = ratio(0), ratio(1) if len(pair) == PAIR else zero
    if job.signed:
        main = maximum(main, zero)
        return main * main + minimum(other * other, main * main)
    return main * main + other * other


@body
def add_to(out: Plane, is_first: bool, row: int, col: int, value: Lanes) -> None:
    store_inside(out, row, col, value if is_first else load_inside(out, row, col) + value)
