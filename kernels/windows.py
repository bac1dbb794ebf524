"""Sums over sliding windows: the bodies. Windows are centred, with zeros outside the image.

Plain sums never subtract, so they cannot drift and a wild value stays inside its own windows.
"""

from __future__ import annotations

from typing import NamedTuple

from ..window import Shape, Window
from .lanes import (
    GROUP,
    Lanes,
    Plane,
    body,
    constant,
    load,
    load_group_sum,
    load_inside,
    maximum,
    minimum,
    store,
    store_inside,
)

# Rows of a ring's line buffer. The row after each holds its groups.
OUTER, INNER = 0, 2


class RingJob(NamedTuple):
    top: int  # the response pixel of the first output
    left: int
    outer_rows: int
    outer_cols: int
    inner_rows: int
    inner_cols: int
    signed_plane: int  # or -1


@body
def sum_down(image: Plane, out: Plane, height: int, first: int, col: int) -> None:
    """Sums of `height` rows, for the `height` outputs from row `first` (van Herk, 1992).

    All those windows cross one line, so each is a sum up from that line plus a sum down from it.
    """
    line = first - height // 2 + height
    above = below = constant(image, 0)
    for step in range(1, height + 1):
        above = above + load_inside(image, line - step, col)
        store_inside(out, first + height - step, col, above)
    for step in range(1, height):
        below = below + load_inside(image, line + step - 1, col)
        store_inside(out, first + step, col, load_inside(out, first + step, col) + below)


@body
def sum_groups(lines: Plane, row: int, col: int) -> None:
    """Put the sum of the `GROUP` values from `col` in the next row, for `sum_across`."""
    store(lines, row + 1, col, load_group_sum(lines, row, col))


@body
def sum_across(lines: Plane, row: int, col: int, width: int) -> Lanes:
    """The sum of `width` values from `col`: whole groups, then what is left."""
    total = constant(lines, 0)
    groups = width // GROUP
    for group in range(groups):
        total = total + load(lines, row + 1, col + group * GROUP)
    for offset in range(groups * GROUP, width):
        total = total + load(lines, row, col + offset)
    return total


@body
def _magnitude(response: Plane, valid: Plane, row: int, col: int) -> Lanes:
    return abs(load_inside(response, row, col)) * load_inside(valid, row, col)


@body
def ring_start(
    response: Plane, valid: Plane, job: RingJob, row: int, col: int
) -> tuple[Lanes, Lanes]:
    """Column sums of the outer and inner box for the row above. Column 0 is the ring's edge."""
    row, col = job.top + row - 1, job.left + col - job.outer_cols // 2
    outer = inner = constant(response, 0)
    for down in range(-(job.outer_rows // 2), job.outer_rows // 2 + 1):
        value = _magnitude(response, valid, row + down, col)
        outer = outer + value
        if abs(down) <= job.inner_rows // 2:
            inner = inner + value
    return outer, inner


@body
def ring_slide(
    response: Plane, valid: Plane, job: RingJob, row: int, col: int, outer: Lanes, inner: Lanes
) -> tuple[Lanes, Lanes]:
    """Move the column sums down to `row`. Schedules restart them often, so drift stays tiny."""
    at_row, at_col = job.top + row, job.left + col - job.outer_cols // 2

    def change(reach: int) -> Lanes:
        entering = _magnitude(response, valid, at_row + reach, at_col)
        return entering - _magnitude(response, valid, at_row - reach - 1, at_col)

    return outer + change(job.outer_rows // 2), inner + change(job.inner_rows // 2)


@body
def ring_ratio(
    response: Plane,
    weight: Plane,
    floor: Lanes,
    lines: Plane,
    lane: int,
    job: RingJob,
    row: int,
    col: int,
) -> Lanes:
    """Output (row, col): its response over the scale of the ring that starts at `lane`."""
    inset = (job.outer_cols - job.inner_cols) // 2
    outer = sum_across(lines, OUTER, lane, job.outer_cols)
    inner = sum_across(lines, INNER, lane + inset, job.inner_cols)
    scale = abs(outer - inner) * load_inside(weight, row, col) + floor
    return load_inside(response, job.top + row, job.left + col) / scale


@body
def add_square(out: Plane, job: RingJob, index: int, row: int, col: int, ratio: Lanes) -> None:
    zero = constant(out, 0)
    others = load_inside(out, row, col) if index else zero
    if index == job.signed_plane:
        ratio = maximum(ratio, zero)
        others = minimum(others, ratio * ratio)
    store_inside(out, row, col, others + ratio * ratio)


def plan_ring(region: Window, ring: tuple[Shape, Shape], planes: int, signed: bool) -> RingJob:
    return RingJob(region.top, region.left, *ring[0], *ring[1], planes - 1 if signed else -1)
