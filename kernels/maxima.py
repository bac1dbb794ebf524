"""Maxima of blocks, and local maxima: the bodies.

Two local maxima cannot share a *cell*, whose sides are one more than the radius. So each cell has
one candidate. A *band* is a row of cells, and the maxima of its columns lead to the candidates.
"""

from __future__ import annotations

import math

import numpy as np

from .lanes import (
    Lanes,
    Plane,
    any_positive,
    body,
    broadcast,
    constant,
    greater,
    load,
    load_inside,
    maximum,
    store_inside,
    where_less,
)


@body
def greatest_down(scores: Plane, top: int, bottom: int, col: int) -> Lanes:
    """The greatest score in those of these rows that exist. It is NaN only if all are."""
    greatest = constant(scores, math.nan)
    for row in range(max(top, 0), min(bottom, scores.shape[0])):
        greatest = greater(greatest, load_inside(scores, row, col))
    return greatest


@body
def summarise_band(
    scores: Plane, down: int, top: int, col: int, summary: Plane, line: int
) -> Lanes:
    """The maximum of a band's column.

    A `line` of `summary` gets it too, and the next line gets the first row that holds it.
    """
    greatest = constant(scores, -math.inf)
    row_of_greatest = row_here = constant(scores, top)
    for row in range(top, min(top + down + 1, scores.shape[0])):
        score = load_inside(scores, row, col)
        row_of_greatest = where_less(greatest, score, row_here, row_of_greatest)
        greatest = where_less(greatest, score, score, greatest)
        row_here = row_here + constant(scores, 1)
    store_inside(summary, line, col, greatest)
    store_inside(summary, line + 1, col, row_of_greatest)
    return greatest


@body
def _at(plane: Plane, row: int, col: int) -> Lanes:
    """One number, on either target. Unsigned indices spare Numba's test for negative ones."""
    return plane[np.uint64(row), np.uint64(col)]


@body
def candidate(summary: Plane, line: int, across: int, left: int) -> int:
    """The column of the greatest score in a cell, or of the first such in reading order."""
    right = min(left + across + 1, summary.shape[1])
    greatest = _at(summary, line, left)
    chosen = left
    ties = 0
    for col in range(left + 1, right):
        score = _at(summary, line, col)
        ties += score == greatest
        chosen = col if score > greatest else chosen
        greatest = score if score > greatest else greatest
    if ties:  # rare, and the loop above is quicker for having no branch
        for col in range(chosen + 1, right):
            is_above = _at(summary, line + 1, col) < _at(summary, line + 1, chosen)
            if is_above and _at(summary, line, col) == greatest:
                chosen = col
    return chosen


@body
def _above_and_below(
    scores: Plane, down: int, row: int, col: int, lanes: int
) -> tuple[Lanes, Lanes]:
    """The greatest known scores in so many rows above one, and below it, or minus infinity."""
    above = below = constant(scores, -math.inf)
    if down <= row < scores.shape[0] - down and col + lanes <= scores.shape[1]:
        for step in range(1, down + 1):  # nearly always, and quicker for having no checks
            above = maximum(above, load(scores, row - step, col))
            below = maximum(below, load(scores, row + step, col))
        return above, below
    for step in range(1, min(down, scores.shape[0]) + 1):
        if row - step >= 0:
            above = maximum(above, load_inside(scores, row - step, col))
        if row + step < scores.shape[0]:
            below = maximum(below, load_inside(scores, row + step, col))
    return above, below


@body
def leads(scores: Plane, down: int, across: int, row: int, col: int, lanes: int) -> bool:
    """Whether a pixel is over all that come before it in its box, and under none after it."""
    score = broadcast(scores, row, col)
    no = constant(scores, 0)
    yes = constant(scores, 1)
    right = min(col + across + 1, scores.shape[1])
    left = max(col - across, 0)
    fails = False
    while left < right:
        above, below = _above_and_below(scores, down, row, left, lanes)
        level = maximum(constant(scores, -math.inf), load_inside(scores, row, left))  # drops NaN
        is_beaten = where_less(score, maximum(level, below), yes, where_less(above, score, no, yes))
        is_matched = where_less(level, score, no, yes)
        fails |= any_positive(is_beaten, right - left) | any_positive(is_matched, col - left)
        left += lanes
    return not fails


@body
def is_flat(scores: Plane, down: int, across: int, row: int, col: int) -> bool:
    """Whether the box around a pixel holds its equal, and nothing lower that is known."""
    score = _at(scores, row, col)
    equal = 0
    for other_row in range(max(row - down, 0), min(row + down + 1, scores.shape[0])):
        for other_col in range(max(col - across, 0), min(col + across + 1, scores.shape[1])):
            other = _at(scores, other_row, other_col)
            if other < score and math.isfinite(other):
                return False
            equal += other == score
    return equal > 1


@body
def judge_cell(
    scores: Plane,
    summary: Plane,
    line: int,
    left: int,
    radius: tuple[int, int],
    enclosed: tuple[int, int, int, int],
    floor: Lanes,
    found: Plane,
    slot: int,
    lanes: int,
) -> bool:
    """Whether a cell has a local maximum. If so, a column of `found` gets its place and score."""
    down, across = radius
    col = candidate(summary, line, across, left)
    score = _at(summary, line, col)
    if score < floor:
        return False
    row = int(_at(summary, line + 1, col))
    # A known score just above a leading pixel is lower, so this seldom needs asking.
    may_be_flat = row == 0 or not math.isfinite(_at(scores, row - 1, col))
    is_enclosed = enclosed[0] <= row < enclosed[1] and enclosed[2] <= col < enclosed[3]
    if may_be_flat and is_enclosed and is_flat(scores, down, across, row, col):
        return False
    # The verdict is as good as random, so nothing here branches on it.
    found[0, slot] = row
    found[1, slot] = col
    found[2, slot] = score
    return leads(scores, down, across, row, col, lanes)


MAX_SIDE = 1 << 24  # float32 holds the numbers of rows and columns exactly up to here


def least_score(floor: float, dtype: np.dtype) -> np.floating:
    """`floor` as a kernel argument. Minus infinity is never a maximum, so it is left below."""
    with np.errstate(over="ignore"):  # rounding the floor lets no maximum slip
        least: np.floating = max(dtype.type(floor), np.finfo(dtype).min)
    return least


def in_reading_order(found: np.ndarray, rows: int) -> np.ndarray:
    """Maxima that were listed cell by cell. Those of one row are in order already."""
    keys = found[0].astype(np.min_scalar_type(rows))  # short integers get a radix sort
    return found.take(np.argsort(keys, kind="stable"), axis=1)
