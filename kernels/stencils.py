"""Symmetric stencils and one level of the undecimated wavelet transform: the bodies.

Outputs cover only the pixels that have all their inputs, and NaN spreads to all that it touches.
"""

from __future__ import annotations

from ..core.arrays import Array
from ..core.stencil import BOUNDED, CENTRE, FIRST_LAG, OFFSET, SQUARE, Order, WaveletLevel
from .lanes import (
    Lanes,
    Plane,
    body,
    broadcast,
    constant,
    finite_or,
    load,
    maximum,
    sqrt,
    store_inside,
)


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
    if form == BOUNDED:
        own = load(plane, row + order.down, col + order.across)
        return own / (total + constant(plane, 0.5) * own)
    return total * total if form == SQUARE else total


@body
def whitened_at(
    plane: Plane, table: Plane, order: Order, floor: float, gap: float, row: int, col: int
) -> Lanes:
    row, col = row + order.down, col + order.across
    variance = maximum(_around(plane, table, order, row, col, True), constant(plane, floor))
    return finite_or(load(plane, row, col) / sqrt(variance), constant(plane, gap))


@body
def _store_band(stack: Array, layer: int, row: int, col: int, value: Lanes) -> None:
    if layer >= 0:
        store_inside(stack[layer], row, col, value)


@body
def subbands_to(
    stack: Array,
    next_plane: Plane,
    plane: Plane,
    taps: Plane,
    spacing: int,
    level: WaveletLevel,
    row: int,
    col: int,
) -> None:
    """Filter `plane` both ways with each of `taps`, whose low-pass filter is above the high-pass.

    The four bands go to their layers of `stack`, and the smooth one also to `next_plane`.
    """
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
    low_start = level.low_start
    high_start = level.high_start
    store_inside(next_plane, row, col, smooth)
    _store_band(stack, level.smooth, row - low_start, col - low_start, smooth)
    _store_band(stack, level.horizontal, row - high_start, col - low_start, horizontal)
    _store_band(stack, level.vertical, row - low_start, col - high_start, vertical)
    _store_band(stack, level.diagonal, row - high_start, col - high_start, diagonal)


def next_plane_shape(plane: Plane, taps: Plane, spacing: int, is_last: bool) -> tuple[int, int]:
    """The shape for a level's smooth band. No level reads the last one's, so that gets no room."""
    lost = (taps.shape[1] - 1) * spacing
    return (1, 1) if is_last else (plane.shape[0] - lost, plane.shape[1] - lost)
