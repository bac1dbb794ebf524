"""Sums over small squares, of several planes or sizes at once: the bodies.

A row's sums down go into `lines`, and are then summed across. Outside the image there is nothing.
"""

from __future__ import annotations

from ..core.arrays import Array
from .lanes import Plane, body, constant, load, load_inside, store, store_inside, where_less

WIDEST = 129  # these sums cost as much as their side; the array code's cost its logarithm

_TOTAL, _COUNT, _AREA = range(3)
LINES_FOR_A_SQUARE = 3


@body
def window_down(plane: Plane, side: int, row: int, col: int, line: Plane) -> None:
    """`line` begins half a window before the plane."""
    total, top = constant(plane, 0), row - side // 2
    for at in range(max(top, 0), min(top + side, len(plane))):
        total = total + load_inside(plane, at, col)
    store(line, 0, col + side // 2, total)


@body
def window_across(line: Plane, scale: Plane, side: int, row: int, col: int, out: Plane) -> None:
    total = constant(line, 0)
    for at in range(col, col + side):
        total = total + load(line, 0, at)
    store_inside(out, row, col, total * load_inside(scale, row, col))


@body
def fill_down(known: Plane, weight: Plane, reach: int, row: int, col: int, lines: Plane) -> None:
    """The squares nest, so each goes on from the sums of the one before."""
    total, count, radius = load_inside(known, row, col), load_inside(weight, row, col), 0
    for square in range(len(lines) // LINES_FOR_A_SQUARE):
        while radius < min(1 << square, reach):
            radius += 1
            above, below = row - radius, row + radius
            total = total + load_inside(known, above, col) + load_inside(known, below, col)
            count = count + load_inside(weight, above, col) + load_inside(weight, below, col)
        height = min(row + radius + 1, len(known)) - max(row - radius, 0)
        first = square * LINES_FOR_A_SQUARE
        store_inside(lines, first + _TOTAL, col, total)
        store_inside(lines, first + _COUNT, col, count)
        store_inside(lines, first + _AREA, col, constant(known, height))


@body
def fill_across(
    lines: Plane, known: Plane, weight: Plane, reach: int, row: int, col: int, out: Array
) -> None:
    totals = counts = zero = constant(known, 0)
    own = load_inside(weight, row, col)
    for square in range(len(lines) // LINES_FOR_A_SQUARE):
        first, radius = square * LINES_FOR_A_SQUARE, min(1 << square, reach)
        total = count = area = zero
        for at in range(col - radius, col + radius + 1):
            total = total + load_inside(lines, first + _TOTAL, at)
            count = count + load_inside(lines, first + _COUNT, at)
            area = area + load_inside(lines, first + _AREA, at)
        favour = constant(known, 1) / constant(known, radius * radius * radius * radius)
        totals, counts = totals + favour * total, counts + favour * count
        if square + 1 < len(out):
            store_inside(out[square + 1], row, col, own * count / area)
    mean = where_less(zero, counts, totals / counts, zero)
    filled = where_less(zero, own, load_inside(known, row, col), mean)
    store_inside(out[0], row, col, filled)
