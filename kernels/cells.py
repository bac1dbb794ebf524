"""Moments in a sliding cell, and distances from them: the bodies. See `gpuanom.ops.cells`."""

from __future__ import annotations

from ..cells import Cell
from .lanes import Lanes, Plane, body, constant, load, load_inside, maximum, sqrt, store

_ROWS_AT_ONCE = 4


@body
def packed(row: int) -> int:
    """Where a row of a lower triangle starts."""
    return row * (row + 1) // 2


@body
def sum_products_down(
    a: Plane, b: Plane, cell: Cell, row: int, col: int, lines: Plane, line: int, lane: int
) -> None:
    """Sum a column of the cell's square: whole into `line`, and without the hole into the next."""
    rim = (cell.outer - cell.inner) // 2
    above = below = middle = constant(a, 0)
    for down in range(row, row + rim):
        mirrored = down + cell.outer - rim
        above = above + load(a, down, col) * load(b, down, col)
        below = below + load(a, mirrored, col) * load(b, mirrored, col)
    for down in range(row + rim, row + cell.outer - rim):
        middle = middle + load(a, down, col) * load(b, down, col)
    store(lines, line, lane, above + below + middle)
    store(lines, line + 1, lane, above + below)


@body
def sum_cell_across(lines: Plane, line: int, lane: int, cell: Cell) -> Lanes:
    rim = (cell.outer - cell.inner) // 2
    left = right = middle = constant(lines, 0)
    for across in range(lane, lane + rim):
        left = left + load(lines, line, across)
        right = right + load(lines, line, across + cell.outer - rim)
    for across in range(lane + rim, lane + cell.outer - rim):
        middle = middle + load(lines, line + 1 if cell.inner else line, across)
    return left + right + middle


@body
def _eliminate(work: Plane, lane: int, first: int, j: int, ridge: Lanes, last: int) -> None:
    """Finish column `j` of the Cholesky factor in four rows, which share each load of row `j`."""
    rows = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
    at = packed(rows[0]), packed(rows[1]), packed(rows[2]), packed(rows[3])
    at_j = packed(j)
    s0 = s1 = s2 = s3 = constant(work, 0)
    for k in range(j):
        shared = load(work, at_j + k, lane)
        s0 = s0 + shared * load(work, at[0] + k, lane)
        s1 = s1 + shared * load(work, at[1] + k, lane)
        s2 = s2 + shared * load(work, at[2] + k, lane)
        s3 = s3 + shared * load(work, at[3] + k, lane)

    def finish(row: int, known: Lanes) -> None:
        if j <= row <= last:
            entry = load(work, packed(row) + j, lane)
            if row > j:
                entry = (entry - known) * load(work, at_j + j, lane)
            elif j:  # rounding must not take a pivot under its true bound
                pivot = maximum(entry - known, entry * constant(work, 1e-6)) + ridge
                entry = constant(work, 1) / sqrt(pivot)
            else:  # the count, which takes no ridge
                entry = constant(work, 1) / sqrt(maximum(entry, constant(work, 1)))
            store(work, packed(row) + j, lane, entry)

    finish(first, s0)
    finish(first + 1, s1)
    finish(first + 2, s2)
    finish(first + 3, s3)


@body
def cell_distance(
    moments: Plane, points: Plane, shrinkage: Lanes, col: int, work: Plane, lane: int
) -> Lanes:
    """Factorise the moments, with the point as one more row, in column `lane` of `work`.

    Eliminating the first column takes out the mean, and the last row becomes the whitened point.
    The diagonal holds reciprocals.
    """
    one, last = constant(work, 1), points.shape[0]
    for entry in range(moments.shape[0]):
        store(work, entry, lane, load_inside(moments, entry, col))
    store(work, packed(last), lane, one)
    for j in range(1, last):
        store(work, packed(last) + j, lane, load_inside(points, j, col))
    gain = maximum(load(work, 0, lane) - one, one) / (one - shrinkage)
    for first in range(0, last + 1, _ROWS_AT_ONCE):
        for j in range(min(first + _ROWS_AT_ONCE, last)):
            _eliminate(work, lane, first, j, gain * shrinkage, last)
    total = constant(work, 0)
    for j in range(1, last):
        whitened = load(work, packed(last) + j, lane)
        total = total + whitened * whitened
    return gain * total
