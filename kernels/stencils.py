"""Symmetric stencils and one level of the undecimated wavelet transform: the bodies.

Outputs cover only the pixels that have all their inputs, and NaN spreads to all that it touches.
"""

from __future__ import annotations

from ..core.arrays import Array
from ..core.stencil import CENTRE, FIRST_LAG, OFFSET, RATIO, SQUARE, Order
from .lanes import Lanes, Plane, body, broadcast, constant, finite_or, load, maximum, sqrt, store


@body
def next_lag(order: Order, down: int, across: int) -> tuple[int, int]:
    """Step through `Order.lags`, from (0, 0). One flat loop unrolls where two nested do not."""
    return (down, across + 1) if across < order.across else (down + 1, -order.across)


@body
def _around(plane: Plane, table: Plane, order: Order, row: int, col: int, square: bool) -> Lanes:
    total, down, across = broadcast(table, 0, OFFSET), 0, 0
    for index in range(order.across + order.down * (2 * order.across + 1)):
        down, across = next_lag(order, down, across)
        after, before = load(plane, row + down, col + across), load(plane, row - down, col - across)
        pair = after * after + before * before if square else after + before
        total = total + broadcast(table, 0, FIRST_LAG + index) * pair
    return total


@body
def around(plane: Plane, table: Plane, order: Order, row: int, col: int) -> Lanes:
    """A stencil's offset and neighbours, without its centre."""
    return _around(plane, table, order, row, col, False)


@body
def stencil_at(plane: Plane, table: Plane, order: Order, row: int, col: int) -> Lanes:
    row, col = row + order.down, col + order.across
    centre = broadcast(table, 0, CENTRE) * load(plane, row, col)
    return centre + around(plane, table, order, row, col)


@body
def in_form(total: Lanes, form: int, plane: Plane, order: Order, row: int, col: int) -> Lanes:
    if form == RATIO:
        return load(plane, row + order.down, col + order.across) / total
    return total * total if form == SQUARE else total


@body
def whitened_at(
    plane: Plane, table: Plane, order: Order, floor: float, gap: float, row: int, col: int
) -> Lanes:
    row, col = row + order.down, col + order.across
    variance = maximum(_around(plane, table, order, row, col, True), constant(plane, floor))
    return finite_or(load(plane, row, col) / sqrt(variance), constant(plane, gap))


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
