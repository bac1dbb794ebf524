"""Symmetric stencils and one level of the undecimated wavelet transform: the bodies.

Outputs cover only the pixels that have all their inputs, and NaN spreads to all that it touches.
"""

from __future__ import annotations

from ..arrays import Array
from ..stencil import CENTRE, FIRST_LAG, OFFSET, Order
from .lanes import Lanes, Plane, body, broadcast, constant, load, store


@body
def first_across(order: Order, down: int) -> int:
    """Where a row of lags starts. Of the pixel's own row, only the right half counts."""
    return -order.across if down else 1


@body
def around(plane: Plane, table: Plane, order: Order, row: int, col: int) -> Lanes:
    """A stencil's offset and neighbours, without its centre."""
    total, index = broadcast(table, 0, OFFSET), FIRST_LAG
    for down in range(order.down + 1):
        for across in range(first_across(order, down), order.across + 1):
            pair = load(plane, row + down, col + across) + load(plane, row - down, col - across)
            total = total + broadcast(table, 0, index) * pair
            index += 1
    return total


@body
def stencil_to(out: Plane, plane: Plane, table: Plane, order: Order, row: int, col: int) -> None:
    at_row, at_col = row + order.down, col + order.across
    centre = broadcast(table, 0, CENTRE) * load(plane, at_row, at_col)
    store(out, row, col, centre + around(plane, table, order, at_row, at_col))


@body
def subbands_to(out: Array, plane: Plane, taps: Plane, spacing: int, row: int, col: int) -> None:
    """`taps` has the low-pass filter above the high-pass one."""
    smooth = horizontal = vertical = diagonal = constant(plane, 0)
    for across in range(taps.shape[1]):
        low = high = constant(plane, 0)
        for down in range(taps.shape[1]):
            value = load(plane, row + down * spacing, col + across * spacing)
            low = low + broadcast(taps, 0, down) * value
            high = high + broadcast(taps, 1, down) * value
        low_tap, high_tap = broadcast(taps, 0, across), broadcast(taps, 1, across)
        smooth, horizontal = smooth + low_tap * low, horizontal + low_tap * high
        vertical, diagonal = vertical + high_tap * low, diagonal + high_tap * high
    store(out[0], row, col, smooth)
    store(out[1], row, col, horizontal)
    store(out[2], row, col, vertical)
    store(out[3], row, col, diagonal)
